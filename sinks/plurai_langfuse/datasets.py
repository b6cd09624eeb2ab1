"""A scenario set as a dataset.

Each item costs a request, the cloud allows as few as 100 a minute, and each write makes a new
version of the dataset. So only new and edited items are written, and progress is kept in the
experiment's state, from which a sync that was stopped goes on.
"""

import json
from typing import Any

from plurai_langfuse.rest import PAGE_SIZE, Rest, segment
from plurai_langfuse.server import Server
from plurai_observability.bridge import (
    AGENT_CLOCK,
    DatasetRow,
    Experiment,
    Item,
    SendError,
    stable_id,
)

_PROGRESS = ("digests", "next_page", "pages", "sources")


def sync_dataset(server: Server, rest: Rest, experiment: Experiment) -> None:
    state = experiment.state
    if "digests" not in state:
        state |= {
            "dataset_id": server.writer.upsert_dataset(experiment.dataset),
            "project_id": server.project.id,
            "name": experiment.name,
            "metadata": experiment.metadata,
            "digests": {},
            "next_page": 1,
            "pages": 1,
        }
    if experiment.id_scheme > 1:
        state[AGENT_CLOCK] = True
    versions = state.setdefault("versions", {})
    try:
        _read_items(rest, experiment)
        for item in experiment.items:
            if _links_to_its_source(rest, item, state):
                continue
            digest = _digest(item.input, item.expected, item.metadata)
            if state["digests"].get(item.id) != digest:
                versions[item.id] = server.writer.upsert_item(experiment.dataset, item)
                state["digests"][item.id] = digest
    except SendError as error:
        if error.status == 404:
            # Someone deleted the dataset. The next try makes it anew.
            for key in _PROGRESS:
                state.pop(key, None)
        raise


def fetch_dataset(rest: Rest, name: str) -> list[DatasetRow] | None:
    if rest.find(f"v2/datasets/{segment(name)}") is None:
        return None
    rows = {row["id"]: row for row in rest.every_page("dataset-items", datasetName=name)}
    # The server lists the newest first.
    oldest_first = list(reversed(rows.values()))
    oldest_first.sort(key=lambda row: row["createdAt"])
    return [
        DatasetRow.of(row["id"], row["input"], row["expectedOutput"], row["metadata"])
        for row in oldest_first
        if row["status"] == "ACTIVE"
    ]


def _links_to_its_source(rest: Rest, item: Item, state: dict[str, Any]) -> bool:
    """If the row that the item was pulled from still exists, notes it under `sources`."""
    if not (row_id := item.source_row):
        return False
    sources = state.setdefault("sources", {})
    listed_all = state["next_page"] > state["pages"]
    if row_id not in state["digests"] and item.id not in sources and not listed_all:
        row = rest.find(f"dataset-items/{segment(row_id)}")
        if row and (row["datasetId"], row["status"]) == (state["dataset_id"], "ACTIVE"):
            sources[item.id], state["versions"][row_id] = row_id, row.get("version")
    if row_id in state["digests"]:
        sources[item.id] = row_id
    return item.id in sources


def _read_items(rest: Rest, experiment: Experiment) -> None:
    """Gives up on a dataset so large that writing this run's items takes fewer requests."""
    state = experiment.state
    while 0 <= state["pages"] - state["next_page"] < len(experiment.items):
        page = rest.get(
            "dataset-items",
            datasetName=experiment.dataset,
            page=state["next_page"],
            limit=PAGE_SIZE,
        )
        for row in page["data"]:
            if row["status"] == "ACTIVE":
                digest = _digest(row["input"], row["expectedOutput"], row["metadata"])
                state["digests"][row["id"]] = digest
                state["versions"][row["id"]] = row.get("version")
        state["pages"] = page["meta"]["totalPages"]
        state["next_page"] += 1


def _digest(*values: Any) -> str:
    """The same after a stay on the server, which reorders keys and turns 1.0 into 1."""
    return stable_id(json.loads(json.dumps(values, sort_keys=True), parse_int=float))[:16]
