"""Self-hosted v3. The SDK has dropped its routes, and expects fields that it lacks."""

import time
import uuid
from collections.abc import Iterable, Sequence
from itertools import count
from urllib.parse import quote

from plurai_langfuse.experiments import TrialExperiment, experiment_of
from plurai_langfuse.rest import PAGE_SIZE, Json, Rest
from plurai_langfuse.scores import batches, score_body, score_time
from plurai_langfuse.server import Project, Server
from plurai_observability.bridge import Item, SendError, Trace

_LONGEST_POLL = 2.0


class V3Server(Server):
    links_by_spans = False

    def __init__(self, rest: Rest, environment: str) -> None:
        super().__init__(rest, environment)
        project = rest.get("projects")["data"][0]
        self.project = Project(project["id"], project["name"])
        self._safe_to_link_at: dict[str, float] = {}
        """By trace id: when the server will have shown any earlier link. `Trace.state` cannot
        hold this, since it is out of date after a kill."""

    def experiment_url(self, state: Json) -> str:
        return f"{self.project_url}/datasets/{state['dataset_id']}"

    def upsert_dataset(self, name: str) -> str:
        return str(self._rest.post("v2/datasets", {"name": name})["id"])

    def upsert_item(self, dataset: str, item: Item) -> None:
        body = {
            "datasetName": dataset,
            "id": item.id,
            "input": item.input,
            "expectedOutput": item.expected,
            "metadata": item.metadata,
            "status": "ACTIVE",
        }
        self._rest.post("dataset-items", body)

    def send_scores(self, traces: Sequence[Trace], settle_seconds: float) -> None:
        unlinked = [trace for trace in traces if trace.experiment and not trace.state.get("linked")]
        for trace in unlinked:
            wait = settle_seconds if trace.maybe_scored else 0.0
            self._safe_to_link_at.setdefault(trace.id, time.monotonic() + wait)
        self._ingest_scores([trace for trace in traces if not trace.state.get("scored")])
        self._link(unlinked, settle_seconds)

    def span_ids(self, traces: Sequence[Trace]) -> Iterable[str]:
        return [row["id"] for trace in traces for row in self.observations(trace.id)]

    def observations(self, trace_id: str) -> list[Json]:
        # A bare `..` would be taken for a step up the path.
        trace = self._rest.find(f"traces/{quote(trace_id, safe='').replace('.', '%2E')}")
        return list(trace["observations"]) if trace else []

    def _ingest_scores(self, traces: Sequence[Trace]) -> None:
        """This route, unlike `scores`, takes many at once, and each with its own date."""
        events = (
            {
                "id": str(uuid.uuid4()),
                "type": "score-create",
                "timestamp": score_time(trace),
                "body": score_body(trace, score, self._environment),
            }
            for trace in traces
            for score in trace.scores
        )
        for batch in batches(events):
            if errors := self._rest.post("ingestion", {"batch": batch})["errors"]:
                worst = max(errors, key=lambda error: error["status"])
                why = " ".join(str(worst[key]) for key in ("message", "error") if worst.get(key))
                raise SendError.from_status(worst["status"], f"a score was not taken: {why}")
        for trace in traces:
            trace.state["scored"] = True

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
                self._post_link(trace.id, trace.item.id, experiment, settle_seconds)
            trace.state["linked"] = True
            del self._safe_to_link_at[trace.id]
        if waiting:
            raise SendError(
                "waiting to see the dataset run's items stored on the platform",
                "not_ready",
                retry_after=min(settle_seconds / 4, _LONGEST_POLL),
            )

    def _post_link(
        self, trace_id: str, item_id: str, experiment: TrialExperiment, settle_seconds: float
    ) -> None:
        body = {
            "runName": experiment.name,
            "runDescription": experiment.description,
            "metadata": experiment.metadata,
            "datasetItemId": item_id,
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
        query = {"datasetId": experiment.dataset_id, "runName": experiment.name, "limit": PAGE_SIZE}
        linked: set[str] = set()
        for number in count(1):
            page = self._rest.find("dataset-run-items", page=number, **query)
            linked.update(row["traceId"] for row in (page["data"] if page else ()))
            if not page or number >= page["meta"]["totalPages"]:
                break
        return linked
