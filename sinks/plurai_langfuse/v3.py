"""Self-hosted v3. The SDK has dropped its routes, and expects fields that it lacks."""

import time
import uuid
from collections.abc import Iterable, Sequence

from plurai_langfuse.config import EXPERIMENT_ENVIRONMENT, LangfuseSinkConfig
from plurai_langfuse.experiments import TrialExperiment, experiment_of, item_id
from plurai_langfuse.rest import Json, Rest, segment
from plurai_langfuse.scores import batches, score_body, score_time, to_review
from plurai_langfuse.server import Server
from plurai_langfuse.writers import HttpWriter
from plurai_observability.bridge import Review, SendError, Trace

_LONGEST_POLL = 2.0


class V3Server(Server):
    links_by_spans = False

    def __init__(self, rest: Rest, config: LangfuseSinkConfig, writer: HttpWriter) -> None:
        super().__init__(rest, config, writer)
        self._safe_to_link_at: dict[str, float] = {}
        """By trace id: when the server will have shown any earlier link. `Trace.state` cannot
        hold this, since it is out of date after a kill."""

    def experiment_url(self, state: Json) -> str:
        return f"{self.project_url}/datasets/{state['dataset_id']}"

    def send_scores(self, traces: Sequence[Trace], settle_seconds: float) -> None:
        unlinked = [trace for trace in traces if trace.experiment and not trace.state.get("linked")]
        for trace in unlinked:
            wait = settle_seconds if trace.maybe_scored else 0.0
            self._safe_to_link_at.setdefault(trace.id, time.monotonic() + wait)
        self._ingest_scores([trace for trace in traces if not trace.state.get("scored")])
        self._link(unlinked, settle_seconds)

    def score_experiment(self, dataset: str, experiment: TrialExperiment, rows: list[Json]) -> None:
        # There is no run if every trial of this number was rejected.
        if run := self._rest.find(f"datasets/{segment(dataset)}/runs/{segment(experiment.name)}"):
            self._ingest(row | {"datasetRunId": run["id"]} for row in rows)

    def span_ids(self, traces: Sequence[Trace]) -> Iterable[str]:
        return [row["id"] for trace in traces for row in self.observations(trace.id)]

    def observations(self, trace_id: str) -> list[Json]:
        trace = self._trace(trace_id)
        # Version 3 keeps the session on the trace alone.
        session = {"sessionId": trace["sessionId"]} if trace.get("sessionId") else {}
        return [session | row for row in trace.get("observations", ())]

    def trace_ids(self, since: str | None, tags: Sequence[str]) -> Iterable[str]:
        query: Json = {"orderBy": "timestamp.desc", "fields": "core", "tags": list(tags)}
        if since:
            query["fromTimestamp"] = since
        rows = self._rest.every_page("traces", **query)
        return (row["id"] for row in rows if row.get("environment") != EXPERIMENT_ENVIRONMENT)

    def scores(self, trace_id: str) -> list[Review]:
        listed = self._trace(trace_id).get("scores", ())
        return [to_review(score, score.get("observationId")) for score in listed]

    def _trace(self, trace_id: str) -> Json:
        return self._rest.find(f"traces/{segment(trace_id)}") or {}

    def _ingest_scores(self, traces: Sequence[Trace]) -> None:
        self._ingest(
            score_body(trace, score, self._config.environment_of(trace))
            | {"timestamp": score_time(trace)}
            for trace in traces
            for score in trace.scores
        )
        for trace in traces:
            trace.state["scored"] = True

    def _ingest(self, scores: Iterable[Json]) -> None:
        """This route, unlike `scores`, takes many at once, and each with its own date."""
        events = (
            {
                "id": str(uuid.uuid4()),
                "type": "score-create",
                "timestamp": score.pop("timestamp"),
                "body": score,
            }
            for score in scores
        )
        for batch in batches(events):
            if errors := self._rest.post("ingestion", {"batch": batch})["errors"]:
                worst = max(errors, key=lambda error: error["status"])
                why = " ".join(str(worst[key]) for key in ("message", "error") if worst.get(key))
                raise SendError.from_status(worst["status"], f"a score was not taken: {why}")

    def _link(self, traces: Sequence[Trace], settle_seconds: float) -> None:
        """Each post adds a row, so one that may have arrived is looked for, and waited for."""
        read_at = time.monotonic()
        shown: dict[str, set[str]] = {}
        waiting = False
        for trace in traces:
            assert trace.experiment and trace.item
            experiment = experiment_of(trace.experiment, trace.trial)
            if trace.maybe_scored and experiment.id not in shown:
                shown[experiment.id] = self._linked_traces(experiment)
            if trace.id not in shown.get(experiment.id, ()):
                if read_at < self._safe_to_link_at[trace.id]:
                    waiting = True
                    continue
                row_id = item_id(trace.experiment, trace.item)
                self._post_link(trace.id, row_id, experiment, settle_seconds)
            trace.state["linked"] = True
            del self._safe_to_link_at[trace.id]
        if waiting:
            raise SendError(
                "waiting to see the dataset run's items stored on the platform",
                "not_ready",
                retry_after=min(settle_seconds / 4, _LONGEST_POLL),
            )

    def _post_link(
        self, trace_id: str, row_id: str, experiment: TrialExperiment, settle_seconds: float
    ) -> None:
        body = {
            "runName": experiment.name,
            "runDescription": experiment.description,
            "metadata": experiment.metadata,
            "datasetItemId": row_id,
            "traceId": trace_id,
        }
        self._safe_to_link_at[trace_id] = time.monotonic() + settle_seconds
        try:
            self._rest.post("dataset-run-items", body)
        except SendError as error:
            self._safe_to_link_at[trace_id] = time.monotonic() + settle_seconds * error.maybe_stored
            if error.status == 404 and "dataset item" in str(error).lower():
                raise SendError(f"{error}. Was it deleted or archived?", "refused") from error
            raise

    def _linked_traces(self, experiment: TrialExperiment) -> set[str]:
        query = {"datasetId": experiment.dataset_id, "runName": experiment.name}
        return {row["traceId"] for row in self._rest.every_page("dataset-run-items", **query)}
