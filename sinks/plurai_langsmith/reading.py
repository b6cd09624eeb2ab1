"""Reads runs back."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from uuid import UUID

from plurai_langsmith.api import PAGE_SIZE, Api, Json
from plurai_langsmith.datasets import PROJECT_KEY
from plurai_langsmith.runs import root_run_id
from plurai_observability.bridge import SendError

_RUNS_PER_PAGE = 1000
_LONGEST_RETENTION = timedelta(days=400)
_WHOLE_RUN = (
    *("ID", "TRACE_ID", "PROJECT_ID", "THREAD_ID", "PARENT_RUN_IDS", "IS_ROOT", "DOTTED_ORDER"),
    *("NAME", "RUN_TYPE", "STATUS", "START_TIME", "END_TIME", "INPUTS", "OUTPUTS", "ERROR"),
    *("EXTRA", "METADATA", "TAGS", "EVENTS", "REFERENCE_EXAMPLE_ID", "FEEDBACK_STATS"),
    *("PROMPT_TOKENS", "COMPLETION_TOKENS", "TOTAL_TOKENS", "TOTAL_COST"),
)


def stored_dotted_orders(
    api: Api, session_id: str, run_ids: Sequence[str], since: datetime
) -> dict[str, str]:
    """By run id. It only saves requests, so a server or a key that cannot query finds nothing."""
    orders: dict[str, str] = {}
    try:
        for first in range(0, len(run_ids), _RUNS_PER_PAGE):
            ids = run_ids[first : first + _RUNS_PER_PAGE]
            for run in _query(api, [session_id], since, ["ID", "DOTTED_ORDER"], ids=ids):
                orders[run["id"]] = run["dotted_order"]
    except SendError as error:
        if error.status not in (400, 403, 404, 405, 422, 501):
            raise
    return orders


def fetch_trace(api: Api, project: str, wanted: str) -> list[Json]:
    """`wanted` is the id of any run of the trace, or the `trace_id` of a transcript."""
    sessions = api.get("/sessions", name=project, limit=1)
    sessions += api.get("/sessions", metadata=json.dumps({PROJECT_KEY: project}), limit=PAGE_SIZE)
    if not (session_ids := [session["id"] for session in sessions]):
        return []
    ids = [*_uuid_in(wanted), *(root_run_id(session, wanted) for session in session_ids)]
    try:
        runs = _read_trace(api, session_ids, ids)
    except SendError as error:
        if error.status not in (404, 405):
            raise
        runs = _read_trace_the_old_way(api, session_ids, ids)
    return sorted(runs, key=lambda run: str(run.get("dotted_order")))


def _read_trace(api: Api, session_ids: list[str], ids: list[str]) -> list[Json]:
    since = datetime.now(UTC) - _LONGEST_RETENTION
    for run in _query(api, session_ids, since, ["TRACE_ID", "PROJECT_ID"], ids=ids):
        return list(_query(api, [run["project_id"]], since, _WHOLE_RUN, trace_id=run["trace_id"]))
    return []


def _read_trace_the_old_way(api: Api, session_ids: list[str], ids: list[str]) -> list[Json]:
    """For a self-hosted server before 0.16."""
    found = api.send("POST", "/runs/query", {"session": session_ids, "id": ids})["runs"]
    if not found:
        return []
    runs: list[Json] = []
    query = {"session": [found[0]["session_id"]], "trace": found[0]["trace_id"]}
    while True:
        page = api.send("POST", "/runs/query", query)
        runs += page["runs"]
        if not (cursor := page["cursors"].get("next")):
            return runs
        query["cursor"] = cursor


def _query(
    api: Api, session_ids: list[str], since: datetime, fields: Sequence[str], **where: object
) -> Iterator[Json]:
    query = where | {
        "project_ids": session_ids,
        # Unasked, LangSmith gives only ids, and only from the past day.
        "selects": fields,
        "min_start_time": since.isoformat(),
        "page_size": _RUNS_PER_PAGE,
    }
    while True:
        page = api.send("POST", "/api/v2/runs/query", query)
        yield from page.get("items") or ()
        if not (cursor := page.get("next_cursor")):
            return
        query["cursor"] = cursor


def _uuid_in(text: str) -> list[str]:
    try:
        return [str(UUID(text))]
    except ValueError:
        return []
