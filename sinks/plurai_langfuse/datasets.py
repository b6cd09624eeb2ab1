"""A scenario set as a dataset.

Each item costs a request, the cloud allows as few as 100 a minute, and each write makes a new
version of the dataset. So only new and edited items are written, and progress is kept in the
experiment's state, from which a sync that was stopped goes on.
"""

import json
from typing import Any

from plurai_langfuse.rest import PAGE_SIZE, Rest
from plurai_langfuse.server import Server
from plurai_observability.bridge import Experiment, SendError, stable_id

_PROGRESS = ("digests", "next_page", "pages")


def sync_dataset(server: Server, rest: Rest, experiment: Experiment) -> None:
    state = experiment.state
    if "digests" not in state:
        state |= {
            "dataset_id": server.upsert_dataset(experiment.dataset),
            "project_id": server.project.id,
            "name": experiment.name,
            "metadata": experiment.metadata,
            "digests": {},
            "next_page": 1,
            "pages": 1,
        }
    try:
        _read_items(rest, experiment)
        for item in experiment.items:
            digest = _digest(item.input, item.expected, item.metadata)
            if state["digests"].get(item.id) != digest:
                server.upsert_item(experiment.dataset, item)
                state["digests"][item.id] = digest
    except SendError as error:
        if error.status == 404:
            # Someone deleted the dataset. The next try makes it anew.
            for key in _PROGRESS:
                del state[key]
        raise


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
        state["pages"] = page["meta"]["totalPages"]
        state["next_page"] += 1


def _digest(*values: Any) -> str:
    """The same after a stay on the server, which reorders keys and turns 1.0 into 1."""
    return stable_id(json.loads(json.dumps(values, sort_keys=True), parse_int=float))[:16]
