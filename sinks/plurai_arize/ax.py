"""Arize AX: spans and their scores over OTLP, and the rest through its REST API."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from phoenix.otel import PROJECT_NAME, SpanAttributes

from plurai_arize.ax_api import AxApi, Row
from plurai_arize.ax_experiments import AxExperiments, eval_columns, eval_names
from plurai_arize.config import ArizeSinkConfig
from plurai_arize.openinference import tagged_traces, to_otlp
from plurai_observability.bridge import (
    DatasetRow,
    Experiment,
    HttpClient,
    OtlpSpan,
    Review,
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
            resource={PROJECT_NAME: self._config.project},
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
            # The search is a beta route, which an account may lack or a key may not use.
            if error.status not in (403, 404):
                raise
            raise SendError(f"spans cannot be searched: {error}", "refused") from error

    def fetch_trace(self, trace_id: str) -> list[dict[str, Any]]:
        if not _TRACE_ID.fullmatch(trace_id):
            return []
        return list(self._spans([trace_id], datetime.now(UTC) - _FETCH_WINDOW))

    def search_traces(self, since: float | None, tags: Sequence[str], limit: int) -> list[str]:
        """AX lists spans from the newest, and its filter has no test for an item of a list."""
        if not (project_id := self._project_id()):
            return []
        now = datetime.now(UTC)
        start = now - _FETCH_WINDOW if since is None else datetime.fromtimestamp(since, UTC)
        search = {
            "project_id": project_id,
            "start_time": start.isoformat(),
            "end_time": now.isoformat(),
            "included_columns": [f"attributes.{SpanAttributes.TAG_TAGS}"],
        }
        return tagged_traces(self._api.rows("spans", "spans", search, limit=500), tags, limit)

    def fetch_reviews(self, trace_id: str) -> list[Review]:
        reviews: list[Review] = []
        for span in self.fetch_trace(trace_id):
            span_id = span["context"]["span_id"]
            reviews += [_review(each, span_id, True) for each in span.get("annotations") or ()]
            reviews += [_review(each, span_id, False) for each in span.get("evaluations") or ()]
            of_trace = (_review(each, None, True) for each in span.get("trace_annotations") or ())
            reviews += [review for review in of_trace if review not in reviews]
        return reviews

    def fetch_dataset(self, name: str) -> list[DatasetRow] | None:
        return self._experiments.rows(name)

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
        """The collector and the REST API each check the key, so both are asked."""
        self._api.call("GET", "datasets", space_id=self._space_id, limit=1)
        self.send_spans([])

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


def _review(found: Row, span_id: str | None, by_human: bool) -> Review:
    return Review.of(
        found.get("name") or "comment",
        found.get("score"),
        found.get("label"),
        comment=found.get("text") or found.get("explanation"),
        span_id=span_id,
        by_human=by_human,
    )


def _segment(identifier: str) -> str:
    return quote(identifier, safe="=")
