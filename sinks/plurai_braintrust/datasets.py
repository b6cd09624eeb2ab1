"""A scenario set as a dataset, and a run as an experiment on it."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from plurai_braintrust.rows import Container, Json
from plurai_observability.bridge import Experiment, Item, send_in_parts, stable_id

if TYPE_CHECKING:
    from plurai_braintrust.account import Account

_ROWS_PER_INSERT = 100
_ROWS_PER_FETCH = 1000


def sync_experiment(account: "Account", experiment: Experiment) -> Json:
    """Returns Braintrust's record of the experiment."""
    state, project_id = experiment.state, account.project["id"]
    dataset = account.api.datasets.post_dataset(
        body={"project_id": project_id, "name": experiment.dataset}
    )
    # The last sync of a long run must not undo what a newer run has edited since the first.
    digest = stable_id(dataset["id"], experiment.items)
    if state.get("digest") != digest:
        versions = _upsert(account, dataset["id"], experiment.items)
        state |= {"dataset": dataset["id"], "item_versions": versions, "digest": digest}

    name = experiment.name
    if experiment.dataset != experiment.set_id:
        name += f" on {experiment.dataset}"
    link = {"dataset_id": dataset["id"]}
    if len(versions := state["item_versions"]) == len(experiment.items):
        link["dataset_version"] = max((row["_xact_id"] for row in versions.values()), key=int)
    body = {"project_id": project_id, "name": name, "metadata": experiment.metadata}
    record: Json = account.api.experiments.post_experiment(body=body | link)
    # One that exists comes back unchanged.
    if any(record.get(key) != value for key, value in link.items()):
        account.api.experiments.patch_experiment_id(record["id"], body=link)
    state["experiment"] = record["id"]
    return record


def _upsert(account: "Account", dataset_id: str, items: Sequence[Item]) -> dict[str, Json]:
    """The version of each item that the dataset shows. An unchanged item gets no new one."""
    stored = _fetch(account, dataset_id)
    changed = [_row(item, stored.get(item.id, {})) for item in items if not _is_in(stored, item)]
    insert = partial(account.insert, Container("dataset", dataset_id))
    send_in_parts(changed, insert, most=_ROWS_PER_INSERT)
    if changed:
        stored = _fetch(account, dataset_id)
    return {
        item.id: {key: stored[item.id][key] for key in ("_xact_id", "created")}
        for item in items
        if _is_in(stored, item)
    }


def _row(item: Item, stored: Json) -> Json:
    return {
        "id": item.id,
        "input": item.input,
        "expected": item.expected,
        "tags": item.tags,
        "metadata": (stored.get("metadata") or {}) | item.metadata,
    }


def _is_in(stored: dict[str, Json], item: Item) -> bool:
    found = stored.get(item.id, {})
    return all((found.get(key) or None) == (v or None) for key, v in _row(item, found).items())


def _fetch(account: "Account", dataset_id: str) -> dict[str, Json]:
    rows: dict[str, Json] = {}
    query: Json = {"limit": _ROWS_PER_FETCH}
    while True:
        page = account.api.datasets.post_dataset_id_fetch(dataset_id, body=query)
        for row in page["events"]:
            # A later page may repeat a row in an older version.
            rows.setdefault(row["id"], row)
        if not (page["events"] and page.get("cursor")):
            return rows
        query["cursor"] = page["cursor"]
