"""Scores as feedback on a trace's root run."""

from collections.abc import Iterator, Sequence

from plurai_langsmith.api import Api, Json, raise_listed_errors
from plurai_langsmith.runs import RunTree, as_uuid
from plurai_observability.bridge import Score, SendError, Trace, stable_id

# LangSmith keeps a score as a decimal of nine digits, four of them after the point.
_LARGEST_SCORE = 99_999.9999
_INGESTION_SECONDS = 2.0
# Their ids travel in a query string, which proxies cut off at a few thousand characters.
_RUNS_PER_LISTING = 50
OUR_SOURCE = {"type": "api", "metadata": {"scored_by": "plurai"}}
"""Tells the scores of a run's evals from those that an application or a reviewer gave."""


def to_feedback(score: Score, trace: Trace, tree: RunTree) -> Json:
    root_id = tree.stored_root_id
    feedback: Json = {
        "id": as_uuid(stable_id(root_id, score.name)),
        "run_id": root_id,
        "trace_id": root_id,
        "session_id": tree.session.id,
        "start_time": trace.state.get("start_time"),
        "key": score.name,
        "score": round(score.value, 4),
        "value": score.label,
        "comment": score.comment or None,
        "feedback_source": {"type": "api"} if trace.live else OUR_SOURCE,
    }
    if abs(score.value) > _LARGEST_SCORE:
        feedback["score"], feedback["value"] = None, score.value
    return {key: value for key, value in feedback.items() if value is not None}


def feedback_on(api: Api, run_ids: Sequence[str]) -> Iterator[Json]:
    for first in range(0, len(run_ids), _RUNS_PER_LISTING):
        yield from api.every_page("/feedback", run=run_ids[first : first + _RUNS_PER_LISTING])


def post_together(api: Api, rows: Sequence[Json]) -> None:
    """One request, which always extends the traces' retention."""
    if not rows:
        return
    parts = ((f"feedback.{row['id']}", row) for row in rows)
    try:
        raise_listed_errors(api.send_parts("POST", "/runs/multipart", parts, expect=202))
    except SendError as error:
        if error.kind != "duplicate":
            raise
        post_each(api, rows, extend_retention=True)


def post_each(api: Api, rows: Sequence[Json], *, extend_retention: bool) -> None:
    for row in rows:
        try:
            api.send("POST", "/feedback", row | {"extend_trace_retention": extend_retention})
        except SendError as error:
            if error.status == 404:
                reason = "waiting for LangSmith to take in the run before scoring it"
                raise SendError(reason, "not_ready", retry_after=_INGESTION_SECONDS) from None
            if error.kind != "duplicate":
                raise
