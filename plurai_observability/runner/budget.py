"""Holds a run to `--max-cost`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from plurai_observability.models.prices import cost_of, has_price_list, is_local
from plurai_observability.records.events import ModelCall
from plurai_observability.store.reader import RunStore
from plurai_observability.store.usage import usage_by_role
from plurai_observability.util.errors import missing_extra

# Ten costs of $0.10 must reach $1, which their sum as floats does not.
_ROUNDING = 1e-9

_Use = tuple[str, str | None]
"""A role and its model. The simulator may report tokens for a model where the agent does not."""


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

    The limit cannot hold while a model is called whose cost is never known, so no trial starts
    after that either. Where only some calls to a model have no cost, as with a stream that the
    agent left early, each counts as much as the dearest of the others. A model on the user's own
    machine is taken to be free.
    """

    def __init__(
        self,
        limit: float | None,
        store: RunStore,
        note: Callable[[str], None],
        agent_price: tuple[float, float] | None = None,
    ) -> None:
        self._agent_price = agent_price
        self._limit = limit
        self._note = note
        self._spent = self._dearest = 0.0
        self._finished = 0
        self._playing: set[Reservation] = set()
        self._dearest_call: dict[_Use, float] = {}
        self._uncounted: dict[_Use, str] = {}
        """Why some call to each of these models had no cost, and the remedy."""
        self._cannot_hold: str | None = None
        if limit is not None:
            self._spent = sum(usage.cost or 0.0 for usage in usage_by_role(store).values())

    @property
    def has_limit(self) -> bool:
        return self._limit is not None

    def is_used_up(self) -> bool:
        if self._cannot_hold:
            return True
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
        """Also gives the agent's price to each of its calls that has no cost yet."""
        for call in calls:
            if call.cost is None and call.role == "agent" and self._agent_price:
                call.cost = cost_of(call, self._agent_price)
            if self._limit is None or call.replayed or call.injected:
                continue
            use, cost = (call.role, call.model), call.cost
            if cost is not None:
                self._dearest_call[use] = max(cost, self._dearest_call.get(use, 0.0))
            elif _may_have_cost(call):
                self._note_uncounted(call)
                cost = self._dearest_call.get(use)
            self._spent += cost or 0.0
            reservation.spent += cost or 0.0
            self._dearest = max(self._dearest, reservation.spent)

    def release(self, reservation: Reservation, *, ran_to_its_end: bool) -> None:
        """A trial that ended early says little of what the next one will cost."""
        self._playing.remove(reservation)
        for use in self._uncounted.keys() - self._dearest_call.keys():
            self._cannot_hold = self._uncounted[use]
        if ran_to_its_end and self._limit is not None:
            self._finished += 1

    def explain(self, unplayed: int) -> str:
        if self._cannot_hold:
            return (
                f"The run stopped with {unplayed:,} of its trials unplayed, because its cost is "
                f"not known. {self._cannot_hold}\nThen continue with --resume."
            )
        return (
            f"The run has cost ${self._spent:.4g}, which reaches --max-cost {self._limit:g}, and "
            f"left {unplayed:,} of its trials unplayed. Continue with --resume and a higher "
            "--max-cost."
        )

    def _note_uncounted(self, call: ModelCall) -> None:
        if (use := (call.role, call.model)) not in self._uncounted:
            model = call.model or "(unnamed)"
            problem = f"--max-cost cannot count a call to the {call.role}'s model {model}"
            self._uncounted[use] = f"{problem}: {_cause_and_remedy(call)}"
            self._note(self._uncounted[use])


def _may_have_cost(call: ModelCall) -> bool:
    """A reply with neither a model nor tokens may have come from plain code."""
    used_a_model = call.model or call.input_tokens or call.output_tokens
    return bool(used_a_model) and not call.error and not is_local(call.model or "", call.provider)


def _cause_and_remedy(call: ModelCall) -> str:
    settings = {"agent": "PLURAI__AGENT_PRICE", "judge": "JUDGE__PRICE"}
    setting = settings.get(call.role, "SIMULATOR__PRICE")
    if call.input_tokens is None and call.output_tokens is None:
        return (
            "it reports no tokens. For a stream from OpenAI's API, ask for them with "
            f'stream_options={{"include_usage": True}}. If the model is free, set {setting}=0,0.'
        )
    remedy = (
        f"its price is unknown. Set {setting} to US dollars per million input and output tokens, "
        "such as 0.15,0.60, or 0,0 if it is free."
    )
    return (
        remedy if has_price_list() else f"{remedy} {missing_extra('A published price', 'models')}"
    )
