"""Phoenix: spans over OTLP, and everything else through its own client."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from phoenix.otel import PROJECT_NAME

from plurai_arize import phoenix_reading
from plurai_arize.config import ArizeSinkConfig
from plurai_arize.openinference import to_otlp
from plurai_arize.phoenix_api import PhoenixApi, score_fields
from plurai_arize.phoenix_experiments import JOINED, PhoenixExperiments
from plurai_observability.bridge import (
    DatasetRow,
    Experiment,
    HttpClient,
    Review,
    SendError,
    Span,
    Trace,
    send_otlp,
)


class Phoenix:
    def __init__(self, config: ArizeSinkConfig, http: HttpClient) -> None:
        self._url, self._project, self._http = config.endpoint, config.project, http
        self._headers = config.phoenix_headers()
        self._api = PhoenixApi(http, self._url, self._headers)
        chose_project = "project" in config.sources()
        self._experiments = PhoenixExperiments(
            self._api, self._project, chose_project=chose_project
        )

    def send_spans(self, spans: Sequence[Span]) -> None:
        by_project: dict[str, list[Span]] = defaultdict(list)
        for span in spans:
            by_project[self._project_of(span.trace)].append(span)
        for project, own in by_project.items():
            self._post(project, own)

    def stored_span_ids(self, traces: Sequence[Trace]) -> list[str]:
        by_project: dict[str, list[str]] = defaultdict(list)
        for trace in traces:
            by_project[self._project_of(trace)].append(trace.id)
        spans = [s for project, ids in by_project.items() for s in self._api.spans(project, ids)]
        # A program may have sent a trace to the configured project before it had an experiment.
        seen = {span["context"]["trace_id"] for span in spans}
        elsewhere = (ids for project, ids in by_project.items() if project != self._project)
        if missing := [each for ids in elsewhere for each in ids if each not in seen]:
            spans += self._api.spans(self._project, missing)
        return [span["context"]["span_id"] for span in spans]

    def send_scores(self, traces: Sequence[Trace]) -> None:
        if scored := [trace for trace in traces if trace.scores]:
            self._annotate(scored)
        for trace in traces:
            self._experiments.add_run(trace)

    def trace_url(self, trace: Trace) -> str:
        return f"{self._url}/redirects/traces/{trace.id}"

    def sync_experiment(self, experiment: Experiment) -> str:
        found = self._experiments.sync(experiment)
        return f"{self._url}/datasets/{found['dataset_id']}/compare?experimentId={found['id']}"

    def fetch_trace(self, trace_id: str) -> list[dict[str, Any]]:
        return phoenix_reading.fetch_trace(self._api, self._project, trace_id)

    def search_traces(self, since: float | None, tags: Sequence[str], limit: int) -> list[str]:
        return phoenix_reading.search_traces(self._api, self._project, since, tags, limit)

    def fetch_reviews(self, trace_id: str) -> list[Review]:
        return phoenix_reading.fetch_reviews(self._api, self._project, trace_id)

    def fetch_dataset(self, name: str) -> list[DatasetRow] | None:
        return phoenix_reading.fetch_dataset(self._api, name)

    def probe(self) -> None:
        self._api.project_id(self._project)
        self._api.require_a_recent_server()
        self._post(self._project, [])

    def _project_of(self, trace: Trace) -> str:
        return str((trace.experiment or {}).get("project") or self._project)

    def _post(self, project: str, spans: Sequence[Span]) -> None:
        # The exporters of arize-phoenix-otel report neither the status nor rejected spans.
        send_otlp(
            self._http,
            f"{self._url}/v1/traces",
            map(to_otlp, spans),
            resource={PROJECT_NAME: project},
            headers=self._headers,
        )

    def _annotate(self, traces: Sequence[Trace]) -> None:
        annotations: list[Any] = [
            {
                "span_id": trace.root.id,
                # Phoenix keeps that name for people's notes.
                "name": "note (eval)" if score.name == "note" else score.name,
                "annotator_kind": "CODE",
                "result": score_fields(score),
            }
            for trace in traces
            for score in trace.scores
        ]
        try:
            self._api.client.spans.log_span_annotations(span_annotations=annotations, sync=True)
        except SendError as error:
            if error.status != 404:
                raise
            # They were read back, so one has been deleted since, or the database is a new one.
            stored = set(self.stored_span_ids(traces))
            for trace in (trace for trace in traces if trace.root.id not in stored):
                trace.state.pop(JOINED, None)
                self.send_spans(trace.spans)
            reason = "Phoenix no longer has a trace, so it was sent again"
            raise SendError(reason, "not_ready", retry_after=2) from error
