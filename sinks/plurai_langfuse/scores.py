"""Scores as Langfuse takes them."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from plurai_langfuse.config import EXPERIMENT_ENVIRONMENT
from plurai_langfuse.rest import Json
from plurai_observability.bridge import Experiment, Review, Score, Trace, stable_id

# The server takes 1 MB of scores in a request.
_BATCH_BYTES = 900_000
_BY_HUMAN = {"ANNOTATION": True, "EVAL": False}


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
    return iso_time(trace.root.ended_at)


def iso_time(at: datetime) -> str:
    return at.isoformat(timespec="microseconds").replace("+00:00", "Z")


def result_scores(experiment: Experiment, owner_id: str, environment: str) -> list[Json]:
    """The whole run's pass rate and pass^k, for one of its trials' experiments."""
    return [
        {
            "id": stable_id(owner_id, name),
            "name": name,
            "value": value,
            "dataType": "NUMERIC",
            "environment": environment,
            "comment": "Over all the trials of the run.",
            "timestamp": iso_time(datetime.fromtimestamp(experiment.started_at, UTC)),
        }
        for name, value in experiment.results.items()
    ]


def to_review(score: Json, span_id: str | None) -> Review:
    is_ours = score.get("environment") == EXPERIMENT_ENVIRONMENT and score.get("source") == "API"
    # An early server gives a category a number as well, which is 0 where nobody chose one.
    is_category = score.get("dataType") == "CATEGORICAL" and not score.get("configId")
    value = None if is_category and score.get("stringValue") else score.get("value")
    label = None if score.get("dataType") == "BOOLEAN" else score.get("stringValue")
    return Review.of(
        score["name"],
        value,
        label,
        comment=score.get("comment"),
        span_id=span_id,
        by_human=False if is_ours else _BY_HUMAN.get(score.get("source", "")),
    )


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
