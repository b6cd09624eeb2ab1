"""Holds a run to `--max-cost`."""

from collections.abc import Callable, Iterable

from plurai_observability.records.events import ModelCall
from plurai_observability.store.reader import RunStore
from plurai_observability.store.usage import usage_by_role


class CostBudget:
    """A trial that has begun is played to its end, so that nothing paid for is thrown away."""

    def __init__(self, limit: float | None, store: RunStore, note: Callable[[str], None]) -> None:
        self._limit = limit
        self._note = note
        self._spent = sum(usage.cost or 0.0 for usage in usage_by_role(store).values())
        self._held_back = 0
        self._uncounted: set[tuple[str, str | None]] = set()

    def count(self, calls: Iterable[ModelCall]) -> None:
        for call in calls:
            if call.cost is not None:
                self._spent += call.cost
            elif self._limit is not None and call.model:
                self._warn(call)

    def admits_trial(self) -> bool:
        reached = self._limit is not None and self._spent >= self._limit
        self._held_back += reached
        return not reached

    def stopped_by(self) -> str | None:
        if not self._held_back:
            return None
        return (
            f"The run has cost ${self._spent:.4g}, which reaches --max-cost {self._limit:g}, and "
            f"left {self._held_back:,} of its trials unplayed. Continue with --resume, and a "
            "higher --max-cost or none."
        )

    def _warn(self, call: ModelCall) -> None:
        if (call.role, call.model) not in self._uncounted:
            self._uncounted.add((call.role, call.model))
            why = "it reports no tokens" if call.input_tokens is None else "its price is unknown"
            self._note(f"--max-cost does not count the {call.role}'s model {call.model}: {why}.")
