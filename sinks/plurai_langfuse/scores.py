"""Scores as Langfuse takes them."""

import json
from collections.abc import Iterable, Iterator

from plurai_langfuse.rest import Json
from plurai_observability.bridge import Score, Trace

# The server takes 1 MB of scores in a request.
_BATCH_BYTES = 900_000


def score_body(trace: Trace, score: Score, environment: str) -> Json:
    """Always numeric: the experiment view then averages `passed` into a pass rate."""
    body: Json = {
        "id": score.id,
        "traceId": trace.id,
        "name": score.name,
        "value": score.value,
        "dataType": "NUMERIC",
        "environment": environment,
    }
    if score.comment:
        body["comment"] = score.comment
    if score.label:
        body["metadata"] = {"label": score.label}
    return body


def score_time(trace: Trace) -> str:
    """A repeat replaces a score only if it has the same date, so this must never be "now"."""
    return trace.root.ended_at.isoformat(timespec="microseconds").replace("+00:00", "Z")


def batches(rows: Iterable[Json]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    size = 0
    for row in rows:
        row_size = len(json.dumps(row))
        if batch and size + row_size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += row_size
    if batch:
        yield batch
