"""What sinks read back from a platform besides spans: reviews, and the rows of a dataset."""

from dataclasses import dataclass, field
from typing import Any, Self

SCORE_OF = "score-of:"
"""Starts the tag of a trace that only carries a late score. The scored trace's id follows."""


@dataclass
class Review:
    """A score, a label or a comment that someone left on a trace or on one of its spans."""

    name: str
    """`comment` for a comment that belongs to no score."""
    score: float | None = None
    label: str | None = None
    comment: str | None = None
    span_id: str | None = None
    by_human: bool | None = None
    """None where the platform does not say."""

    @classmethod
    def of(cls, name: str, *values: object, **fields: Any) -> Self:
        """Takes the first number or boolean in `values` as the score, and text as the label."""
        score = next((float(value) for value in values if isinstance(value, int | float)), None)
        label = next((value for value in values if isinstance(value, str) and value), None)
        return cls(name, score, label, **fields)


@dataclass
class DatasetRow:
    """A row of a platform's dataset, whoever made it."""

    id: str
    input: Any
    expected: Any
    metadata: dict[str, Any] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    scenario_id: str | None = None
    """Set, as is `set_id`, for a row that a sync wrote."""
    set_id: str | None = None

    @classmethod
    def of(
        cls, row_id: str, given: Any, expected: Any, metadata: Any, tags: list[str] | None = None
    ) -> Self:
        """Undoes what `Mapper` adds to a scenario. Pass `tags` if the platform's rows have them."""
        metadata = metadata if isinstance(metadata, dict) else {}
        if tags is None:
            listed = metadata.get("tags")
            tags = [str(tag) for tag in listed] if isinstance(listed, list) else []
        scenario_id, set_id = metadata.get("scenario_id"), metadata.get("set_id")
        if not (
            isinstance(given, dict) and isinstance(scenario_id, str) and isinstance(set_id, str)
        ):
            return cls(row_id, given, expected, metadata, tags)
        given = {key: value for key, value in given.items() if key != "scenario_id"}
        expected = {} if expected is None else expected
        return cls(row_id, given, expected, metadata, tags, scenario_id, set_id)
