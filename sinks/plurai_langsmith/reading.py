"""Reads runs, feedback and examples back."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from plurai_langsmith.api import PAGE_SIZE, Api, Json
from plurai_langsmith.datasets import PROJECT_KEY
from plurai_langsmith.feedback import OUR_SOURCE, feedback_on
from plurai_langsmith.runs import uuids_in
from plurai_observability.bridge import DatasetRow, Review, SendError, to_text

_RUNS_PER_PAGE = 1000
_LONGEST_RETENTION = timedelta(days=400)
_WHOLE_RUN = (
    *("ID", "TRACE_ID", "PROJECT_ID", "THREAD_ID", "PARENT_RUN_IDS", "IS_ROOT", "DOTTED_ORDER"),
    *("NAME", "RUN_TYPE", "STATUS", "START_TIME", "END_TIME", "INPUTS", "OUTPUTS", "ERROR"),
    *("EXTRA", "METADATA", "TAGS", "EVENTS", "REFERENCE_EXAMPLE_ID", "FEEDBACK_STATS"),
    *("PROMPT_TOKENS", "COMPLETION_TOKENS", "TOTAL_TOKENS", "TOTAL_COST"),
)
_PLACE = ("ID", "DOTTED_ORDER")
_OLD_NAMES = {"ids": "id", "trace_id": "trace"}
_BY_HUMAN = {"app": True, "model": False, "auto_eval": False}


def stored_runs(api: Api, session_id: str, run_ids: Sequence[str], since: datetime) -> list[Json]:
    """The `id` and `dotted_order` of those that the session has."""
    return [
        run
        for first in range(0, len(run_ids), _RUNS_PER_PAGE)
        for run in _query(
            api, [session_id], since, _PLACE, ids=run_ids[first : first + _RUNS_PER_PAGE]
        )
    ]


def runs_of_trace(api: Api, session_id: str, root_id: str, since: datetime) -> list[Json]:
    return list(_query(api, [session_id], since, _PLACE, trace_id=root_id))


def fetch_trace(
    api: Api, project: str, wanted: str, fields: Sequence[str] = _WHOLE_RUN
) -> list[Json]:
    """`wanted` is the id of any run of the trace, or the `trace_id` of a transcript."""
    sessions = api.get("/sessions", name=project, limit=1)
    sessions += api.get("/sessions", metadata=json.dumps({PROJECT_KEY: project}), limit=PAGE_SIZE)
    if not (session_ids := [session["id"] for session in sessions]):
        return []
    since = datetime.now(UTC) - _LONGEST_RETENTION
    ours = f'and(eq(metadata_key, "transcript_trace_id"), eq(metadata_value, {json.dumps(wanted)}))'
    searches: list[Json] = [{"ids": [run_id]} for run_id in uuids_in([wanted])]
    for where in (*searches, {"filter": ours, "is_root": True}):
        for run in _query(api, session_ids, since, ["TRACE_ID", "PROJECT_ID"], **where):
            session_id = run.get("project_id") or run["session_id"]
            runs = _query(api, [session_id], since, fields, trace_id=run["trace_id"])
            return sorted(runs, key=lambda run: str(run.get("dotted_order")))
    return []


def search_traces(
    api: Api, project: str, since: float | None, tags: Sequence[str], limit: int
) -> list[str]:
    if not (session := api.named("/sessions", project)):
        return []
    where: Json = {"is_root": True}
    if tests := [f"has(tags, {json.dumps(tag, ensure_ascii=False)})" for tag in tags]:
        where["filter"] = tests[0] if len(tests) == 1 else f"and({', '.join(tests)})"
    oldest = datetime.now(UTC) - _LONGEST_RETENTION
    start = oldest if since is None else max(oldest, datetime.fromtimestamp(since, UTC))
    return [
        run["id"] for run in islice(_query(api, [session["id"]], start, ["ID"], **where), limit)
    ]


def fetch_reviews(api: Api, project: str, wanted: str) -> list[Review]:
    run_ids = [run["id"] for run in fetch_trace(api, project, wanted, _PLACE)]
    return [_review(feedback) for feedback in feedback_on(api, run_ids)]


def fetch_dataset(api: Api, name: str) -> list[DatasetRow] | None:
    if not (dataset := api.named("/datasets", name)):
        return None
    # A row that is added during the listing moves the pages, and can repeat another.
    examples = {each["id"]: each for each in api.every_page("/examples", dataset=dataset["id"])}
    return [
        DatasetRow.of(each["id"], each.get("inputs"), each.get("outputs"), each.get("metadata"))
        for each in sorted(examples.values(), key=lambda each: each.get("created_at") or "")
    ]


def _review(feedback: Json) -> Review:
    source = feedback.get("feedback_source") or {}
    is_ours = source.get("metadata") == OUR_SOURCE["metadata"]
    remarks = [feedback.get("comment")]
    if correction := feedback.get("correction"):
        remarks.append(f"Correction: {to_text(correction)}")
    return Review.of(
        feedback["key"],
        feedback.get("score"),
        feedback.get("value"),
        comment="\n".join(filter(None, remarks)) or None,
        span_id=feedback.get("run_id"),
        by_human=False if is_ours else _BY_HUMAN.get(source.get("type", "")),
    )


def _query(
    api: Api, session_ids: list[str], since: datetime, fields: Sequence[str], **where: Any
) -> Iterator[Json]:
    """The matching runs, newest first."""
    query = where | {
        "project_ids": session_ids,
        # Unasked, LangSmith gives only ids, and only from the past day.
        "selects": fields,
        "min_start_time": since.isoformat(),
        "page_size": _RUNS_PER_PAGE,
    }
    while True:
        try:
            page = api.send("POST", "/api/v2/runs/query", query)
        except SendError as error:
            if error.status not in (404, 405, 501) or "cursor" in query:
                raise
            yield from _query_the_old_way(api, session_ids, since, where)
            return
        yield from page.get("items") or ()
        if not (cursor := page.get("next_cursor")):
            return
        query["cursor"] = cursor


def _query_the_old_way(
    api: Api, session_ids: list[str], since: datetime, where: Json
) -> Iterator[Json]:
    """For a self-hosted server before 0.16."""
    query = {_OLD_NAMES.get(name, name): value for name, value in where.items()}
    query |= {"session": session_ids, "start_time": since.isoformat()}
    while True:
        page = api.send("POST", "/runs/query", query)
        yield from page["runs"]
        if not (cursor := page["cursors"].get("next")):
            return
        query["cursor"] = cursor
