"""Reads traces with BTQL. A query goes as a tree, in which no value is mistaken for syntax."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from plurai_braintrust.account import Account
from plurai_braintrust.rows import Container, Json
from plurai_observability.bridge import Review

_ROWS_PER_PAGE = 1000
_EXPERIMENTS_SEARCHED = 100


def fetch_trace(account: Account, wanted: str) -> list[Json]:
    """`wanted` is a trace's `root_span_id`, or the `id` of one of its rows, as links give it."""
    if not (project := account.existing_project()):
        return []
    if rows := _read(account, "project_logs", [project["id"]], wanted):
        return rows
    listed = account.call("get_experiment", project_id=project["id"], limit=_EXPERIMENTS_SEARCHED)
    experiments = [experiment["id"] for experiment in listed["objects"]]
    return _read(account, "experiment", experiments, wanted) if experiments else []


def stored_row_ids(account: Account, container: Container, root_ids: Sequence[str]) -> set[str]:
    wanted = {"op": "or", "children": [_equals("root_span_id", each) for each in root_ids]}
    rows = _select(account, container.type, [container.id], wanted, ["id"])
    return {row["id"] for row in rows}


def search_traces(
    account: Account, since: float | None, tags: Sequence[str], limit: int
) -> list[str]:
    if not (project := account.existing_project()):
        return []
    tests = [_equals("is_root", True)]
    tests += [{"op": "includes", "haystack": _name("tags"), "needle": _literal(t)} for t in tags]
    if since is not None:
        start = _literal(datetime.fromtimestamp(since, UTC).isoformat())
        tests.append({"op": "ge", "left": _name("created"), "right": start})
    query = _query(
        "project_logs", [project["id"]], {"op": "and", "children": tests}, ["root_span_id"]
    )
    query |= {"sort": [{"expr": _name("created"), "dir": "desc"}], "limit": limit}
    rows = account.post("/btql", {"query": query, "brainstore_realtime": True})["data"]
    return list(dict.fromkeys(row["root_span_id"] for row in rows))


def reviews_in(rows: Sequence[Json]) -> Iterator[Review]:
    """A person's edit shows in a row's audit entries, as a change that came from the app."""
    reasons = {
        row["span_attributes"].get("name"): row.get("metadata") or {}
        for row in rows
        if _is_scorer(row)
    }
    for row in rows:
        span_id = row.get("span_id")
        edited = any(entry.get("source") == "app" for entry in row.get("audit_data") or ())
        for name, value in (row.get("scores") or {}).items():
            if value is None:
                continue
            reason = reasons.get(name, {})
            is_computed = name in reasons or _is_scorer(row)
            yield Review.of(
                name,
                value,
                reason.get("label"),
                comment=reason.get("comment"),
                span_id=span_id,
                by_human=False if is_computed else edited or None,
            )
        for entry in row.get("comments") or ():
            said = entry.get("comment") or entry
            text = said.get("text") if isinstance(said, dict) else said
            by_human = entry.get("source") == "app" or None
            yield Review("comment", comment=text, span_id=span_id, by_human=by_human)


def _is_scorer(row: Json) -> bool:
    return bool((row.get("span_attributes") or {}).get("type") == "score")


def _read(account: Account, kind: str, ids: list[str], wanted: str) -> list[Json]:
    either = [_equals("root_span_id", wanted), _equals("id", wanted)]
    rows = _select(account, kind, ids, {"op": "or", "children": either})
    if rows and (root := rows[0]["root_span_id"]) != wanted:
        rows = _select(account, kind, ids, _equals("root_span_id", root))
    return sorted(rows, key=_start_order)


def _start_order(row: Json) -> tuple[float, bool]:
    """The root comes before a span that begins with it."""
    return (row.get("metrics") or {}).get("start") or 0, bool(row.get("span_parents"))


def _select(
    account: Account, kind: str, ids: list[str], condition: Json, fields: Sequence[str] = ()
) -> list[Json]:
    rows: dict[str, Json] = {}
    query, cursor = _query(kind, ids, condition, fields), None
    while True:
        paged = query | {"limit": _ROWS_PER_PAGE, "cursor": cursor}
        page = account.post("/btql", {"query": paged, "brainstore_realtime": True})
        for row in page["data"]:
            rows.setdefault(row["id"], row)
        if not (page["data"] and (cursor := page.get("cursor"))):
            return list(rows.values())


def _query(kind: str, ids: list[str], condition: Json, fields: Sequence[str]) -> Json:
    """With no `fields`, it selects them all."""
    return {
        "select": [{"expr": _name(each), "alias": each} for each in fields] or [{"op": "star"}],
        "from": {"op": "function", "name": _name(kind), "args": [_literal(each) for each in ids]},
        "filter": condition,
    }


def _equals(field: str, value: str | bool) -> Json:
    return {"op": "eq", "left": _name(field), "right": _literal(value)}


def _name(name: str) -> Json:
    return {"op": "ident", "name": [name]}


def _literal(value: str | bool) -> Json:
    return {"op": "literal", "value": value}
