"""Decides when a trial may start, and when the run must stop starting any."""

import asyncio

from plurai_observability.records.trials import FinishedTrial
from plurai_observability.runner.budget import CostBudget, Reservation
from plurai_observability.util.wording import shortened

# This many provider failures in a row are an outage, unless one or two scenarios explain them.
_OUTAGE_TRIALS, _OUTAGE_SCENARIOS = 10, 3


class Admission:
    """Trials start in the order in which they ask. Each `admit` that succeeds needs a `leave`.

    A trial waits while too many are playing, or while the budget has no room for it. Under a cost
    limit it also waits for its scenario's first trial, which shows what that scenario costs. It is
    turned away for good once the budget is used up or the provider is down.
    """

    def __init__(self, budget: CostBudget, most_at_once: int, scenarios: int) -> None:
        self.budget = budget
        self._free = most_at_once
        self._outage_scenarios = min(scenarios, _OUTAGE_SCENARIOS)
        self._queue = asyncio.Lock()
        self._trial_left = asyncio.Event()
        self._first_trials: dict[str, asyncio.Event] = {}
        self._failed_in_a_row: list[str] = []
        self._outage: str | None = None
        self._turned_away = 0

    async def admit(self, scenario_id: str) -> Reservation | None:
        if first := self._first_trials.get(scenario_id):
            await first.wait()
        elif self.budget.has_limit:
            self._first_trials[scenario_id] = asyncio.Event()
        async with self._queue:
            while not (self._outage or self.budget.is_used_up()):
                if self._free and self.budget.has_room():
                    self._free -= 1
                    return self.budget.reserve(scenario_id)
                self._trial_left.clear()
                await self._trial_left.wait()
        self._turned_away += 1
        self._end_first_trial(scenario_id)
        return None

    def leave(self, reservation: Reservation, trial: FinishedTrial) -> None:
        result, failed = trial.result, self._failed_in_a_row
        self._free += 1
        self.budget.release(reservation, ran_to_its_end=result.ended_early_cause is None)
        self._trial_left.set()
        self._end_first_trial(reservation.scenario_id)
        if result.status != "provider_failed":
            failed.clear()
            return
        failed.append(reservation.scenario_id)
        if len(failed) >= _OUTAGE_TRIALS and len(set(failed)) >= self._outage_scenarios:
            self._outage = (
                f"The run stopped early, because the provider failed {len(failed)} trials in a "
                f"row. The last failure: {shortened(result.reason, 300)}\n"
                "Once it works again, --resume plays those trials and the rest."
            )

    def stopped_by(self) -> str | None:
        """Why trials were left unplayed, if any were."""
        if not self._turned_away:
            return None
        return self._outage or self.budget.explain(self._turned_away)

    def _end_first_trial(self, scenario_id: str) -> None:
        if first := self._first_trials.get(scenario_id):
            first.set()
