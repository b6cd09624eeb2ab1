"""A scenario set as a dataset of examples, and a run as an experiment on it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from plurai_langsmith.api import Api, Json, Method
from plurai_langsmith.runs import as_uuid, uuids_in
from plurai_observability.bridge import AGENT_CLOCK, Experiment, Item, SendError, stable_id

PROJECT_KEY = "plurai_project"
"""In an experiment's metadata. Experiments belong to a dataset, and to no tracing project."""
TIMED_IDS = "plurai_timed_ids"
"""In an experiment's metadata and state. One that release 0.1 made lacks it, and keeps its ids."""
# Their ids travel in a query string, which proxies cut off at a few thousand characters.
_EXAMPLES_PER_REQUEST = 50
_MOST_DELETIONS = 100


def sync_experiment(api: Api, experiment: Experiment, project: str) -> None:
    state = experiment.state
    dataset = api.named_or_new("/datasets", {"name": experiment.dataset, "data_type": "kv"})
    digest = experiment.digest(dataset["id"])
    if state.get("digest") != digest:
        examples = _Examples(api, dataset["id"]).upsert(experiment.items)
        state["examples"] = {item: example["id"] for item, example in examples.items()}
        state["version"] = max(map(_modified_at, examples.values())).isoformat()
        state["digest"] = digest
    session = _open_experiment(api, experiment, project, dataset["id"])
    state |= {"dataset": dataset["id"], "session": session["id"], "tenant": session["tenant_id"]}
    if ((session.get("extra") or {}).get("metadata") or {}).get(TIMED_IDS):
        state[TIMED_IDS] = state[AGENT_CLOCK] = True


def _open_experiment(api: Api, experiment: Experiment, project: str, dataset_id: str) -> Json:
    # Names are unique in a workspace, and a run may be sent to several projects and datasets.
    name = f"{project}: {experiment.name}"
    if experiment.dataset != experiment.set_id:
        name += f" on {experiment.dataset}"
    metadata: Json = (
        experiment.metadata
        | experiment.results
        | {
            PROJECT_KEY: project,
            "dataset_version": experiment.state["version"],
            "num_repetitions": experiment.trials,
        }
    )
    if version := metadata.get("agent_version"):
        metadata["revision_id"] = version
    session = api.named_or_new(
        "/sessions",
        {
            "name": name,
            "reference_dataset_id": dataset_id,
            "start_time": datetime.fromtimestamp(experiment.started_at, UTC).isoformat(),
            "num_examples": len(experiment.items),
            "num_repetitions": experiment.trials,
            "extra": {"metadata": metadata | {TIMED_IDS: experiment.id_scheme > 1}},
        },
    )
    if session.get("reference_dataset_id") != dataset_id:
        reason = f"LangSmith has a project named {name!r} that is no experiment on this dataset"
        raise SendError(f"{reason}. Rename it, or change LANGSMITH__PROJECT", "refused")
    extra = session.get("extra") or {}
    changes: Json = {}
    if (merged := (extra.get("metadata") or {}) | metadata) != extra.get("metadata"):
        changes["extra"] = extra | {"metadata": merged}
    # The first end time marks the experiment complete, which starts its summaries and alerts.
    if experiment.final and not session.get("end_time"):
        changes["end_time"] = datetime.now(UTC).isoformat()
    if changes:
        api.send("PATCH", f"/sessions/{session['id']}", changes)
    return session


class _Examples:
    def __init__(self, api: Api, dataset_id: str) -> None:
        self._api = api
        self._dataset_id = dataset_id
        self._path = api.platform_path(f"/datasets/{dataset_id}/examples")

    def upsert(self, items: Sequence[Item]) -> dict[str, Json]:
        """Each item's example, by item id. An unchanged one is not written, so no version is."""
        examples: dict[str, Json] = {}
        for first in range(0, len(items), _EXAMPLES_PER_REQUEST):
            part = items[first : first + _EXAMPLES_PER_REQUEST]
            examples |= self._sources(part)
            if own := [item for item in part if item.id not in examples]:
                examples |= self._upsert(own)
        return examples

    def _sources(self, items: Sequence[Item]) -> dict[str, Json]:
        """The examples that these items were pulled from, where they still exist."""
        ids = list(uuids_in([item.source_row for item in items if item.source_row]))
        stored = self._read(ids) if ids else {}
        return {item.id: stored[item.source_row] for item in items if item.source_row in stored}

    def _upsert(self, items: Sequence[Item], deletions: int = 0) -> dict[str, Json]:
        """The id of a deleted example stays taken, so its item moves on to the next id."""
        wanted = {as_uuid(stable_id(self._dataset_id, i.id, deletions)): i for i in items}
        stored = self._read(list(wanted))
        examples = {i: _example(i, item, stored.get(i, {})) for i, item in wanted.items()}
        self._write("PATCH", [examples[i] for i in stored if _differs(examples[i], stored[i])])
        taken = self._write("POST", [examples[i] for i in wanted if i not in stored])
        found = {item.id: examples[i] for i, item in wanted.items()}
        if not taken:
            return found
        # Another run may have made them a moment ago.
        stored = self._read(taken)
        found |= {wanted[i].id: example for i, example in stored.items()}
        if deleted := [wanted[i] for i in taken if i not in stored]:
            if deletions == _MOST_DELETIONS:
                reason = f"every id for scenario {deleted[0].scenario_id!r} is taken (HTTP 409)"
                raise SendError(reason, "refused")
            found |= self._upsert(deleted, deletions + 1)
        return found

    def _read(self, ids: list[str]) -> dict[str, Json]:
        listed = self._api.get("/examples", dataset=self._dataset_id, id=ids, limit=len(ids))
        return {example["id"]: example for example in listed}

    def _write(self, method: Method, examples: list[Json]) -> list[str]:
        """Stamps the examples with their new version. Returns the ids that were taken."""
        if not examples:
            return []
        try:
            answer = self._api.send_parts(method, self._path, _parts(examples), expect=None)
        except SendError as error:
            if error.kind in ("duplicate", "too_large") and (half := len(examples) // 2):
                return self._write(method, examples[:half]) + self._write(method, examples[half:])
            if error.kind == "duplicate" and method == "POST":
                return [examples[0]["id"]]
            raise
        for example in examples:
            example["modified_at"] = answer.get("as_of")
        return []


def _example(example_id: str, item: Item, stored: Json) -> Json:
    return {
        "id": example_id,
        "inputs": item.input,
        "outputs": item.expected,
        # The splits that a user has chosen are kept there.
        "metadata": (stored.get("metadata") or {}) | item.metadata,
        "modified_at": stored.get("modified_at") or stored.get("created_at"),
    }


def _differs(example: Json, stored: Json) -> bool:
    return any(example[key] != (stored.get(key) or {}) for key in ("inputs", "outputs", "metadata"))


def _parts(examples: list[Json]) -> Iterator[tuple[str, Any]]:
    for example in examples:
        yield example["id"], {"metadata": example["metadata"]}
        yield f"{example['id']}.inputs", example["inputs"]
        yield f"{example['id']}.outputs", example["outputs"]


def _modified_at(example: Json) -> datetime:
    if not (text := example.get("modified_at") or example.get("created_at")):
        return datetime.now(UTC)
    at = datetime.fromisoformat(text)
    return at.replace(tzinfo=at.tzinfo or UTC)
