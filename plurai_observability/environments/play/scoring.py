"""Scores an episode that has just ended or was stored: its Task's evals, then its Verifiers.

For evals, the world has one entity for each App, whose fields are those of its State.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plurai_observability.environments.outline import TaskOutline
from plurai_observability.environments.policy import SCORED_STOPS
from plurai_observability.evals.verdict import undecided
from plurai_observability.mocks.world import TYPE
from plurai_observability.models.roles import Roles
from plurai_observability.records.events import Event, FaultEvent, TurnEvent
from plurai_observability.records.scenarios import (
    KnownTool,
    ModelUse,
    Played,
    Rows,
    Scoring,
    TrialKey,
)
from plurai_observability.records.status import deciding_fault, status_of_verdicts
from plurai_observability.records.trials import Status, Verdict
from plurai_observability.util.errors import UsageError
from plurai_observability.util.wording import suggest

if TYPE_CHECKING:
    from plurai_observability.evals.evidence import Evidence
    from plurai_observability.evals.modules import EvalModules
    from plurai_observability.evals.scoring import Scorer
    from plurai_observability.settings.settings import Settings

UNKNOWN_START = "The State that this trial started from cannot be rebuilt. Run it again."


@dataclass(kw_only=True)
class EndedEpisode:
    events: list[Event]
    """Its tool calls, its one turn, and the faults that ended it."""
    stop_reason: str
    changes: dict[str, Any]
    start: Rows | None
    """Each App's State after `reset`. None where it is unknown, or no eval reads it."""
    unstruck: list[str]
    """Describes each injected fault that is not optional and never struck."""
    stored: bool = False
    """It comes from a run folder, so its values may have been redacted."""

    @property
    def faults(self) -> list[FaultEvent]:
        return [event for event in self.events if isinstance(event, FaultEvent)]

    def is_scored_by(self, task: TaskOutline) -> bool:
        """An episode that broke is not scored, unless an eval may expect the Harness's error."""
        if self.stop_reason == "agent_error":
            is_own = all(fault.owner == "agent" for fault in self.faults)
            return is_own and any("raises" in spec for spec in task.evals)
        return self.stop_reason in SCORED_STOPS

    def status(self, scoring: Scoring) -> tuple[Status, str]:
        """The trial's status, and the reason for any but a pass."""
        if faults := [*([] if scoring.exception_expected else self.faults), *scoring.faults]:
            status, fault = deciding_fault(faults)
            return "timed_out" if self.stop_reason == "timed_out" else status, fault.message
        if not scoring.verdicts:
            return "not_measured", "The Task has no eval, and no Verifier with a score. Add one."
        return status_of_verdicts(scoring.verdicts)


class EpisodeScorer:
    """One for a run, so that the judge is tested once. Nothing loads until a Task has evals."""

    def __init__(self, folder: Path, settings: "Settings", redact: list[str]) -> None:
        self._folder = folder
        self._roles = Roles(folder, settings, redact)

    @cached_property
    def _modules(self) -> "EvalModules":
        from plurai_observability.evals.modules import EvalModules

        return EvalModules(self._folder)

    @cached_property
    def _scorer(self) -> "Scorer":
        from plurai_observability.evals.scoring import Scorer

        return Scorer(self._roles, self._modules)

    def load_python_evals(self, tasks: Iterable[TaskOutline]) -> dict[str, str]:
        """Returns a digest of each module that they import. Raises UsageError."""
        specs = [(task, spec) for task in tasks for spec in task.evals if "python" in spec]
        for task, spec in specs:
            if why := self._modules.mistake(spec["python"], [*spec.get("args", ())]):
                raise UsageError(f"The eval {spec['name']!r} of the Task {task.id!r}: {why}")
        return self._modules.digests() if specs else {}

    def require_judge(self, tasks: Iterable[TaskOutline], use: ModelUse) -> None:
        """Raises UsageError if a Task has a `judge` and no model can play it."""
        for task in tasks:
            for spec in task.evals:
                if "judge" in spec:
                    need = f"The eval {spec['name']!r} of the Task {task.id!r}"
                    return self._roles.require({"judge": need}, use)
        return None

    async def score(
        self,
        task: TaskOutline,
        episode: EndedEpisode,
        key: TrialKey,
        run_verifier: Callable[[str], Awaitable[Verdict]],
    ) -> Scoring:
        """The Verifiers' verdicts come first, then those of the evals."""
        if not episode.is_scored_by(task):
            return Scoring(verdicts=[])
        scoring = await self._evals(task, episode, key) if task.evals else Scoring(verdicts=[])
        if episode.faults and not scoring.exception_expected:
            return Scoring(verdicts=[])
        if episode.unstruck:
            why = (
                "An injected fault never struck, so the trial did not test it: "
                f"{'; '.join(episode.unstruck)}. Correct it, or make it optional."
            )
            scoring.verdicts[:0] = [undecided(name, why) for name in task.scorers]
        else:
            scoring.verdicts[:0] = [await run_verifier(name) for name in task.scorers]
        # A judge's outage must not excuse, or win a replay for, a trial that has already failed.
        if any(verdict.passed is False for verdict in scoring.verdicts):
            scoring.faults.clear()
        return scoring

    async def aclose(self) -> None:
        await self._roles.aclose()

    async def _evals(self, task: TaskOutline, episode: EndedEpisode, key: TrialKey) -> Scoring:
        from plurai_observability.evals.kinds import kind_of

        start = episode.start
        final = {app: state | episode.changes.get(app, {}) for app, state in (start or {}).items()}
        world = None if start is None else (_typed(start), _typed(final))
        together = [spec for spec in task.evals if "rows" not in spec]
        scoring = await self._scorer.score(together, _evidence(task, episode, world), key)
        verdicts = {verdict.name: verdict for verdict in scoring.verdicts}
        for spec in task.evals:
            if kind_of(spec).reads_world and start is None:
                verdicts[spec["name"]] = undecided(spec["name"], UNKNOWN_START)
            elif "rows" in spec:
                try:
                    rows = _rows(spec["rows"], start or {}), _rows(spec["rows"], final)
                except LookupError as error:
                    verdicts[spec["name"]] = undecided(spec["name"], error)
                    continue
                # Rows are a world of their own, or each would also be a change to its App.
                evidence = _evidence(task, episode, rows)
                evidence.exception = None
                (verdicts[spec["name"]],) = (
                    await self._scorer.score([spec], evidence, key)
                ).verdicts
        scoring.verdicts = [verdicts[spec["name"]] for spec in task.evals]
        return scoring


def needs_start(evals: Sequence[Any]) -> bool:
    """Whether any of these evals may read the State. A judge is shown only the changes."""
    if not evals:
        return False
    from plurai_observability.evals.kinds import kind_of

    return any(kind_of(spec).reads_world or "python" in spec for spec in evals)


def _evidence(
    task: TaskOutline, episode: EndedEpisode, world: tuple[Rows, Rows] | None
) -> "Evidence":
    from plurai_observability.evals.evidence import Evidence

    played = Played(
        events=[_as_seen(e) if isinstance(e, TurnEvent) else e for e in episode.events],
        written=None if world is None else dict.fromkeys(world[0]) | world[1],
        tools={name: KnownTool(parameters=types) for name, types in task.tools.items()},
        unstruck=episode.unstruck,
    )
    evidence = (
        Evidence(played, world[0]) if world else Evidence.with_changes(played, episode.changes)
    )
    evidence.stored = episode.stored
    return evidence


def _as_seen(turn: TurnEvent) -> TurnEvent:
    """Nobody reads what the model writes between steps, and the first observation is the Apps'."""
    state = {name: each for name, each in turn.agent_state.items() if name != "first_observation"}
    return replace(turn, said_before=[], agent_state=state)


def _typed(states: Rows) -> Rows:
    """With a type on each entity, a check of a field that it cannot have is undecided."""
    return {app: {TYPE: app} | state for app, state in states.items()}


def _rows(name: str, states: Rows) -> Rows:
    """The items of the list or dict in the field `name`, or `app.name`. Raises LookupError."""
    fields = {(app, field): held for app, state in states.items() for field, held in state.items()}
    found = [held for (app, field), held in fields.items() if name in (field, f"{app}.{field}")]
    if not found:
        known = [field for _, field in fields]
        raise LookupError(f"No State has a field {name!r}. {suggest(name, known)}")
    if len(found) > 1:
        raise LookupError(f"Several Apps have a field {name!r}. Write it as app.{name}.")
    if not isinstance(held := found[0], list | dict | None):
        raise LookupError(f"The field {name!r} is no list or dict. Check it with `world`.")
    items = held.items() if isinstance(held, dict) else enumerate(held or ())
    return {
        str(key): (item if isinstance(item, dict) else {"value": item}) | {TYPE: name}
        for key, item in items
    }
