"""Langfuse Cloud and self-hosted v4."""

import json
from collections.abc import Iterable, Sequence
from datetime import timedelta

from plurai_langfuse.config import EXPERIMENT_ENVIRONMENT
from plurai_langfuse.experiments import TrialExperiment, experiment_of
from plurai_langfuse.rest import PAGE_SIZE, Json
from plurai_langfuse.scores import batches, score_body, score_time, to_review
from plurai_langfuse.server import Server
from plurai_observability.bridge import Review, Trace

_OBSERVATIONS_PER_PAGE = 1000
_ALL_FIELDS = "core,basic,time,io,metadata,model,usage,prompt,metrics,trace_context"
_METADATA_CUT = 200
# The server keeps times less finely than we do.
_MARGIN = timedelta(seconds=1)


class V4Server(Server):
    links_by_spans = True

    def experiment_url(self, state: Json) -> str:
        return f"{self.project_url}/experiments/results?baseline={experiment_of(state, 1).id}"

    def send_scores(self, traces: Sequence[Trace], settle_seconds: float) -> None:
        scores = (
            score | {"timestamp": score_time(trace)}
            for trace in traces
            for score in self._scores(trace)
        )
        for batch in batches(scores):
            self.writer.post_scores(batch)

    def score_experiment(self, dataset: str, experiment: TrialExperiment, rows: list[Json]) -> None:
        self.writer.post_scores([row | {"datasetRunId": experiment.id} for row in rows])

    def trace_ids(self, since: str | None, tags: Sequence[str]) -> Iterable[str]:
        conditions: list[tuple[str, str, str, object]] = [
            ("boolean", "isRootObservation", "=", True),
            ("stringOptions", "environment", "none of", [EXPERIMENT_ENVIRONMENT]),
        ]
        if since:
            conditions.append(("datetime", "startTime", ">=", since))
        if tags:
            conditions.append(("arrayOptions", "traceTags", "all of", list(tags)))
        rows = self._rest.follow_cursor(
            "v2/observations", limit=PAGE_SIZE, fields="core", filter=_filter(conditions)
        )
        return (row["traceId"] for row in rows)

    def scores(self, trace_id: str) -> list[Review]:
        rows = self._rest.follow_cursor(
            "v3/scores", traceId=trace_id, fields="details,subject", limit=PAGE_SIZE
        )
        return [
            to_review(row, subject["id"] if subject.get("kind") == "observation" else None)
            for row in rows
            for subject in [row.get("subject") or {}]
        ]

    def span_ids(self, traces: Sequence[Trace]) -> Iterable[str]:
        """One query for all of them, since the cloud allows as few as 30 reads a minute."""
        first = min(trace.root.started_at for trace in traces) - _MARGIN
        last = max(trace.root.ended_at for trace in traces) + _MARGIN
        conditions = [
            ("stringOptions", "traceId", "any of", [trace.id for trace in traces]),
            ("datetime", "startTime", ">=", f"{first:%Y-%m-%dT%H:%M:%SZ}"),
            ("datetime", "startTime", "<=", f"{last:%Y-%m-%dT%H:%M:%SZ}"),
        ]
        return [row["id"] for row in self._read(fields="core", filter=_filter(conditions))]

    def observations(self, trace_id: str) -> list[Json]:
        rows = self._read(fields=_ALL_FIELDS, traceId=trace_id)
        cut = {
            key
            for row in rows
            if isinstance(row.get("metadata"), dict)
            for key, value in row["metadata"].items()
            if len(json.dumps(value)) >= _METADATA_CUT
        }
        if not cut:
            return rows
        return self._read(
            fields=_ALL_FIELDS, traceId=trace_id, expandMetadata=",".join(sorted(cut))
        )

    def _read(self, **query: str) -> list[Json]:
        """Plain JSON: the SDK's models would rewrite it, and take longer than the request."""
        return list(
            self._rest.follow_cursor("v2/observations", limit=_OBSERVATIONS_PER_PAGE, **query)
        )

    def _scores(self, trace: Trace) -> list[Json]:
        """On the root observation, where the experiment view looks for them."""
        environment = self._config.environment_of(trace)
        return [
            score_body(trace, score, environment) | {"observationId": trace.root.id}
            for score in trace.scores
        ]


class EarlyV4Server(V4Server):
    """Before 4.59, a server may take only one score in a request, which it dates on arrival."""

    def send_scores(self, traces: Sequence[Trace], settle_seconds: float) -> None:
        stored: set[str] = set()
        # A repeat on another day would be a second score.
        if doubtful := ",".join(trace.id for trace in traces if trace.maybe_scored):
            rows = self._rest.follow_cursor("v3/scores", traceId=doubtful, limit=PAGE_SIZE)
            stored = {row["id"] for row in rows}
        for trace in traces:
            for score in self._scores(trace):
                if score["id"] not in stored:
                    self._rest.post("scores", score)

    def score_experiment(self, dataset: str, experiment: TrialExperiment, rows: list[Json]) -> None:
        for row in rows:
            undated = {key: value for key, value in row.items() if key != "timestamp"}
            self._rest.post("scores", undated | {"datasetRunId": experiment.id})


def _filter(conditions: Iterable[tuple[str, str, str, object]]) -> str:
    keys = ("type", "column", "operator", "value")
    return json.dumps([dict(zip(keys, each, strict=True)) for each in conditions])
