"""A scenario's `mock_answers`."""

from collections.abc import Mapping, Sequence
from typing import Any

from plurai_observability.records.values import clean
from plurai_observability.world.handlers import ToolCall
from plurai_observability.world.responses import Response, failure, success


class RecordedAnswers:
    """Answers that match one call are given in order, and the last of them repeats."""

    def __init__(self, answers: Sequence[Mapping[str, Any]] = ()) -> None:
        self._answers = list(answers)

    def answer(self, call: ToolCall) -> Response | None:
        """An answer matches when the call has each of its `args`."""
        args = clean(call.args).items()
        matching = [
            answer
            for answer in self._answers
            if answer["tool"] == call.tool and answer.get("args", {}).items() <= args
        ]
        if not matching:
            return None
        first = matching[0]
        if any(later.get("args") == first.get("args") for later in matching[1:]):
            self._answers.remove(first)
        return failure(first["error"]) if "error" in first else success(clean(first.get("result")))
