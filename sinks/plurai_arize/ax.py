"""Arize AX: spans and their scores over OTLP, and the rest through its REST API."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from plurai_arize.ax_api import AxApi, Row
from plurai_arize.ax_experiments import AxExperiments, eval_columns, eval_names
from plurai_arize.config import ArizeSinkConfig
from plurai_arize.openinference import to_otlp
from plurai_observability.bridge import (
    Experiment,
    HttpClient,
    OtlpSpan,
    SendError,
    Span,
    Trace,
    send_otlp,
)

# It is written into a filter expression.
_TRACE_ID = re.compile(r"[\w-]+", re.ASCII)
_MARGIN = timedelta(hours=1)
_FETCH_WINDOW = timedelta(days=365)


class Ax:
    def __init__(self, config: ArizeSinkConfig, http: HttpClient) -> None:
        self._config, self._http = config, http
        self._space_id = config.space_id or ""
        self._key = config.api_key.get_secret_value() if config.api_key else ""
        self._api = AxApi(http, config.ax_url("api"), self._key)
        self._experiments = AxExperiments(self._api, self._space_id, config.project)
        self._known_project_id: str | None = None

    def send_spans(self, spans: Sequence[Span]) -> None:
        send_otlp(
            self._http,
            f"{self._config.ax_url('otlp')}/v1/traces",
            map(_with_scores, spans),
            resource={"openinference.project.name": self._config.project},
            headers={
                "authorization": self._key,
                "api_key": self._key,
                "arize-space-id": self._space_id,
                "space_id": self._space_id,
                "arize-interface": "otel",
            },
        )

    def stored_span_ids(self, traces: Sequence[Trace]) -> list[str]:
        since = min(trace.root.started_at for trace in traces)
        try:
            spans = self._spans([trace.id for trace in traces], since, truncate_string_length=1)
            return [span["context"]["span_id"] for span in spans]
        except SendError as error:
            if error.kind != "refused":
                raise
            # The search is a beta route. A repeat is better than a trial that waits for ever.
            return []

    def fetch_trace(self, trace_id: str) -> list[dict[str, Any]]:
        if not _TRACE_ID.fullmatch(trace_id):
            return []
        return list(self._spans([trace_id], datetime.now(UTC) - _FETCH_WINDOW))

    def send_scores(self, traces: Sequence[Trace]) -> None:
        self._experiments.add_runs(traces)

    def trace_url(self, trace: Trace) -> str | None:
        if not (space := self._space_url()):
            return None
        # A new project appears only once AX has worked through its first spans.
        if not (project_id := self._project_id()):
            return space
        start, end = (
            round(at.timestamp() * 1000)
            for at in (trace.root.started_at - _MARGIN, trace.root.ended_at + _MARGIN)
        )
        query = f"selectedTraceId={trace.id}&startA={start}&endA={end}"
        return f"{space}/projects/{_segment(project_id)}?{query}"

    def sync_experiment(self, experiment: Experiment) -> str | None:
        dataset_id = self._experiments.sync(experiment)
        return (space := self._space_url()) and f"{space}/datasets/{_segment(dataset_id)}"

    def probe(self) -> None:
        """The collector and the REST API check the key apart."""
        self._api.call("GET", "datasets", space_id=self._space_id, limit=1)
        self.send_spans([])

    def close(self) -> None:
        """The sink owns the only connections."""

    def _spans(self, trace_ids: list[str], since: datetime, **options: Any) -> Iterator[Row]:
        if not (project_id := self._project_id()):
            return iter(())
        search = {
            "project_id": project_id,
            "start_time": (since - _MARGIN).isoformat(),
            # AX files a span under the time it arrived, so the window reaches to the present.
            "end_time": max(since, datetime.now(UTC)).isoformat(),
            "filter": " OR ".join(f"context.trace_id = '{each}'" for each in trace_ids),
        }
        return self._api.rows("spans", "spans", search | options, limit=500)

    def _project_id(self) -> str | None:
        self._known_project_id = self._known_project_id or self._api.id_of(
            "projects", self._config.project, space_id=self._space_id
        )
        return self._known_project_id

    def _space_url(self) -> str | None:
        if not (organization := self._config.organization_id):
            return None
        path = f"organizations/{_segment(organization)}/spaces/{_segment(self._space_id)}"
        return f"{self._config.ax_url('app')}/{path}"


def _with_scores(span: Span) -> OtlpSpan:
    mapped = to_otlp(span)
    if span.kind == "trial":
        mapped.attributes = found = {**mapped.attributes, **eval_columns(span.trace)}
        if renamed := {new: old for old, new in eval_names(span.trace).items() if new != old}:
            found["metadata"] |= {"eval_names": renamed}
    return mapped


def _segment(identifier: str) -> str:
    return quote(identifier, safe="=")
