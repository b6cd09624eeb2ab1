"""A scenario set as a dataset, and a run as an experiment on it."""

from collections.abc import Sequence
from functools import partial

from plurai_braintrust.account import Account
from plurai_braintrust.repository import repo_info
from plurai_braintrust.rows import Container, Json
from plurai_observability.bridge import AGENT_CLOCK, DatasetRow, Experiment, Item, send_in_parts

_ROWS_PER_INSERT = 100
_ROWS_PER_FETCH = 1000


def sync_experiment(account: Account, experiment: Experiment, *, is_playing: bool) -> Json:
    """Returns Braintrust's record of the experiment. `is_playing`: this process plays the run."""
    state, project_id = experiment.state, account.project["id"]
    dataset = account.call(
        "post_dataset", body={"project_id": project_id, "name": experiment.dataset}
    )
    if experiment.id_scheme > 1:
        state[AGENT_CLOCK] = True
    digest = experiment.digest(dataset["id"])
    if state.get("digest") != digest:
        versions = _upsert(account, dataset["id"], experiment.items)
        state |= {"dataset": dataset["id"], "item_versions": versions, "digest": digest}

    name = experiment.name
    if experiment.dataset != experiment.set_id:
        name += f" on {experiment.dataset}"
    link: Json = {"dataset_id": dataset["id"]}
    if len(versions := state["item_versions"]) == len(experiment.items):
        link["dataset_version"] = max((row["_xact_id"] for row in versions.values()), key=int)
    body = {"project_id": project_id, "name": name, "metadata": experiment.metadata}
    # A later sync may be on another commit, or in another repository.
    if is_playing and "experiment" not in state and (repository := repo_info()):
        body["repo_info"] = repository
    record = account.call("post_experiment", body=body | link)
    # One that exists comes back unchanged.
    link["metadata"] = (record.get("metadata") or {}) | experiment.results
    if any(record.get(key) != value for key, value in link.items()):
        account.call("patch_experiment_id", record["id"], body=link)
    state["experiment"] = record["id"]
    return record


def fetch_dataset(account: Account, name: str) -> list[DatasetRow] | None:
    if not (project := account.existing_project()):
        return None
    listed = account.call("get_dataset", project_id=project["id"], dataset_name=name, limit=1)
    if not listed["objects"]:
        return None
    newest_first = list(_fetch(account, listed["objects"][0]["id"]).values())
    oldest_first = newest_first[::-1]
    oldest_first.sort(key=lambda row: row["created"])
    return [
        DatasetRow.of(
            row["id"],
            row.get("input"),
            row.get("expected"),
            row.get("metadata"),
            row.get("tags") or [],
        )
        for row in oldest_first
    ]


def _upsert(account: Account, dataset_id: str, items: Sequence[Item]) -> dict[str, Json]:
    """The id and version of each item's row, if it shows yet. An unchanged item gets no new one."""
    stored = _fetch(account, dataset_id)
    pulled = {item.id: stored[item.source_row] for item in items if item.source_row in stored}
    own = [item for item in items if item.id not in pulled]
    changed = [_row(item, stored.get(item.id, {})) for item in own if not _is_in(stored, item)]
    insert = partial(account.insert, Container("dataset", dataset_id))
    send_in_parts(changed, insert, most=_ROWS_PER_INSERT)
    if changed:
        stored = _fetch(account, dataset_id)
    rows = pulled | {item.id: stored[item.id] for item in own if _is_in(stored, item)}
    return {
        item_id: {key: row[key] for key in ("id", "_xact_id", "created")}
        for item_id, row in rows.items()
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


def _fetch(account: Account, dataset_id: str) -> dict[str, Json]:
    rows: dict[str, Json] = {}
    query: Json = {"limit": _ROWS_PER_FETCH}
    while True:
        page = account.call("post_dataset_id_fetch", dataset_id, body=query)
        for row in page["events"]:
            # A later page may repeat a row in an older version.
            rows.setdefault(row["id"], row)
        if not (page["events"] and page.get("cursor")):
            return rows
        query["cursor"] = page["cursor"]
