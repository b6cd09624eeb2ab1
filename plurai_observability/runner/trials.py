"""`play_trial`: the one way in which a trial is played, by a run, `Orchestrator` or `check`."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from plurai_observability.models.prices import cost_of
from plurai_observability.records.events import Event, ModelCall, TurnEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import DatasetItem, FinishedTrial, TrialResult, TrialStart
from plurai_observability.runner.options import TrialLimits
from plurai_observability.runner.player import PlayedAttempt, Player


@dataclass(frozen=True)
class TrialSpec:
    """One trial to play."""

    item: DatasetItem
    trial: int = 1
    inject: Sequence[dict[str, object]] = ()
    """The fields of each `Injection` to add to the scenario's own."""
    variant: str | None = None
    """Names what `inject` changes. The trial is then recorded under a scenario of its own."""
    attempts_made: int = 0
    """Those that an interrupted run has already played."""
    fault_evals: list[dict[str, Any]] | None = None
    """For a variant that may miss its goal: these replace the evals that are not `always`."""

    def __post_init__(self) -> None:
        if self.inject and not self.variant:
            raise ValueError("A trial with extra faults needs a variant label to be stored under.")

    def recorded_item(self) -> DatasetItem:
        """The scenario as the store and the platform show it."""
        if self.variant is None:
            return self.item
        expected = self.item.expected
        if self.fault_evals is not None:
            kept = [spec for spec in expected.get("evals", ()) if spec.get("always")]
            expected = {"evals": kept + self.fault_evals}
        return replace(
            self.item,
            expected=expected,
            scenario_id=f"{self.item.scenario_id}~{self.variant}",
            input=self.item.input | {"extra_inject": list(self.inject)},
        )


class AttemptLog(Protocol):
    """Takes what happens in one attempt."""

    def record(self, event: Event) -> None: ...
    async def finish(self, played: PlayedAttempt) -> FinishedTrial:
        """Returns the attempt as it is kept, which is redacted."""


class MemoryLog:
    """The `AttemptLog` of a caller that has no run folder."""

    def __init__(self, start: TrialStart, redactor: Redactor) -> None:
        self._start = start
        self._redactor = redactor
        self._events: list[Event] = []

    def record(self, event: Event) -> None:
        self._events.append(event)

    async def finish(self, played: PlayedAttempt) -> FinishedTrial:
        trial = FinishedTrial(self._start, self._events, played.result)
        return await self._redactor.off_loop(lambda: self._redactor.copy(trial))


@dataclass
class PlayedTrial:
    attempts: list[FinishedTrial]
    """The last one counts. A redrive has replaced any before it."""
    last: PlayedAttempt
    """What the Player said of the last attempt. It is not redacted."""


async def play_trial(
    player: Player,
    spec: TrialSpec,
    *,
    run_id: str,
    agent_version: str | None = None,
    open_log: Callable[[TrialStart], AttemptLog],
) -> PlayedTrial:
    """Plays the trial, prices its model calls, and plays it once more if a redrive is due."""
    item = spec.recorded_item()
    attempts: list[FinishedTrial] = []
    while True:
        start = TrialStart(
            run_id=run_id,
            set_id=item.set_id,
            scenario_id=item.scenario_id,
            trial=spec.trial,
            attempt=spec.attempts_made + len(attempts) + 1,
            started_at=time.time(),
            tags=item.tags,
            agent_version=agent_version,
            variant_of=spec.item.scenario_id if spec.variant else None,
            extra_inject=list(spec.inject),
            fault_evals=spec.fault_evals,
            item=item,
        )
        log = open_log(start)
        played = await player.play(start, _pricing(log.record))
        _price(played.result.support_calls)
        # Attempts come in pairs, a try and its redrive. `--resume` after an outage adds a pair.
        is_first_try = start.attempt % 2 == 1
        played.result.superseded = is_first_try and _is_redriven(played.result, player.limits)
        attempts.append(await log.finish(played))
        if not played.result.superseded:
            return PlayedTrial(attempts, played)


def _is_redriven(result: TrialResult, limits: TrialLimits) -> bool:
    if result.status == "timed_out" and result.ended_early_cause == "turn_timeout":
        return limits.redrive and limits.redrive_after_turn_timeout
    return limits.redrive and result.status == "provider_failed"


def _pricing(record: Callable[[Event], None]) -> Callable[[Event], None]:
    def price_and_record(event: Event) -> None:
        if isinstance(event, TurnEvent):
            _price(event.model_calls)
        record(event)

    return price_and_record


def _price(calls: Iterable[ModelCall]) -> None:
    for call in calls:
        if call.cost is None:
            call.cost = cost_of(call)
