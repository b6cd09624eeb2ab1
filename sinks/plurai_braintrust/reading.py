"""Reads a trace with BTQL."""

from typing import TYPE_CHECKING

from plurai_braintrust.rows import Json

if TYPE_CHECKING:
    from plurai_braintrust.account import Account

_ROWS_PER_PAGE = 1000
_EXPERIMENTS_SEARCHED = 100


def fetch_trace(account: "Account", wanted: str) -> list[Json]:
    """`wanted` is a trace's `root_span_id`, or the `id` of one of its rows, as links give it."""
    if not (project := account.existing_project()):
        return []
    if rows := _read(account, "project_logs", [project["id"]], wanted):
        return rows
    listed = account.api.experiments.get_experiment(
        project_id=project["id"], limit=_EXPERIMENTS_SEARCHED
    )
    experiments = [experiment["id"] for experiment in listed["objects"]]
    return _read(account, "experiment", experiments, wanted) if experiments else []


def _read(account: "Account", kind: str, ids: list[str], wanted: str) -> list[Json]:
    source = {"op": "function", "name": _name(kind), "args": [_literal(each) for each in ids]}
    either = [_equals("root_span_id", wanted), _equals("id", wanted)]
    rows = _select(account, source, {"op": "or", "children": either})
    if rows and (root := rows[0]["root_span_id"]) != wanted:
        rows = _select(account, source, _equals("root_span_id", root))
    return sorted(rows, key=lambda row: (row.get("metrics") or {}).get("start") or 0)


def _select(account: "Account", source: Json, condition: Json) -> list[Json]:
    """The query goes as a tree, in which an id cannot be mistaken for syntax."""
    rows: dict[str, Json] = {}
    query = {"select": [{"op": "star"}], "from": source, "filter": condition}
    cursor = None
    while True:
        paged = query | {"limit": _ROWS_PER_PAGE, "cursor": cursor}
        page = account.post("/btql", {"query": paged, "brainstore_realtime": True})
        for row in page["data"]:
            rows.setdefault(row["id"], row)
        if not (page["data"] and (cursor := page.get("cursor"))):
            return list(rows.values())


def _equals(field: str, value: str) -> Json:
    return {"op": "eq", "left": _name(field), "right": _literal(value)}


def _name(name: str) -> Json:
    return {"op": "ident", "name": [name]}


def _literal(value: str) -> Json:
    return {"op": "literal", "value": value}
