"""Holds a run to `--max-cost`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from plurai_observability.records.events import ModelCall
from plurai_observability.store.reader import RunStore
from plurai_observability.store.usage import usage_by_role

# Ten costs of $0.10 must reach $1, which their sum as floats does not.
_ROUNDING = 1e-9


@dataclass(eq=False)
class Reservation:
    """What one trial has cost so far, while it is played."""

    scenario_id: str
    spent: float = 0.0


class CostBudget:
    """Reserves a trial's likely cost before it starts: that of the dearest trial so far.

    A trial starts only while what is spent and reserved is below the limit, so the run ends over it
    by one trial at most, unless trials turn out dearer than any before them. To keep that rare, no
    more trials play at once than have finished. A trial that has begun is played to its end, so
    that nothing paid for is thrown away.
    """

    def __init__(self, limit: float | None, store: RunStore, note: Callable[[str], None]) -> None:
        self._limit = limit
        self._note = note
        self._spent = self._dearest = 0.0
        self._finished = 0
        self._playing: set[Reservation] = set()
        self._uncounted: set[tuple[str, str | None]] = set()
        if limit is not None:
            self._spent = sum(usage.cost or 0.0 for usage in usage_by_role(store).values())

    @property
    def has_limit(self) -> bool:
        return self._limit is not None

    def is_used_up(self) -> bool:
        return self._limit is not None and self._spent >= self._limit - _ROUNDING

    def has_room(self) -> bool:
        """Whether a trial may start now. If not, it may once another has ended."""
        if self._limit is None or not self._playing:
            return True
        if len(self._playing) >= self._finished:
            return False
        reserved = sum(self._dearest - trial.spent for trial in self._playing)
        return self._spent + reserved < self._limit - _ROUNDING

    def reserve(self, scenario_id: str) -> Reservation:
        self._playing.add(reservation := Reservation(scenario_id))
        return reservation

    def count(self, reservation: Reservation, calls: Iterable[ModelCall]) -> None:
        for call in calls if self._limit is not None else ():
            if call.replayed or call.injected:
                continue
            if call.cost is not None:
                self._spent += call.cost
                reservation.spent += call.cost
                self._dearest = max(self._dearest, reservation.spent)
            elif call.model and not call.error:
                self._warn(call)

    def release(self, reservation: Reservation, *, ran_to_its_end: bool) -> None:
        """A trial that ended early says little of what the next one will cost."""
        self._playing.remove(reservation)
        if ran_to_its_end and self._limit is not None:
            self._finished += 1

    def explain(self, unplayed: int) -> str:
        return (
            f"The run has cost ${self._spent:.4g}, which reaches --max-cost {self._limit:g}, and "
            f"left {unplayed:,} of its trials unplayed. Continue with --resume and a higher "
            "--max-cost."
        )

    def _warn(self, call: ModelCall) -> None:
        if (call.role, call.model) not in self._uncounted:
            self._uncounted.add((call.role, call.model))
            why = "it reports no tokens" if call.input_tokens is None else "its price is unknown"
            self._note(f"--max-cost does not count the {call.role}'s model {call.model}: {why}.")
