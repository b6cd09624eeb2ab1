"""Plays and scores the mutants of one scenario."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from plurai_observability.evals.evidence import Evidence
from plurai_observability.evals.kinds import mistakes_in
from plurai_observability.evals.scoring import Scorer
from plurai_observability.evals.spec import Eval
from plurai_observability.mocks.injection import Injector
from plurai_observability.mocks.world import World
from plurai_observability.process.handle import ChildGone
from plurai_observability.process.pool import ImportFailed
from plurai_observability.records.events import (
    Event,
    ModelCall,
    ToolEvent,
    TurnEvent,
    from_fields,
)
from plurai_observability.records.redaction import REDACTED
from plurai_observability.records.scenarios import Played, ScenarioSetup, TrialKey
from plurai_observability.records.status import status_of_verdicts
from plurai_observability.records.trials import FinishedTrial, stable_id
from plurai_observability.search.calls import own_calls
from plurai_observability.search.mutate.mutants import Mutant, mutants_of
from plurai_observability.search.mutate.results import Entry, Results
from plurai_observability.search.mutate.suggestions import DECLINED, JUDGED, candidates
from plurai_observability.search.mutate.worlds import outline, varying_places
from plurai_observability.simulation.backend.protocol import exchange_of
from plurai_observability.simulation.setup import LoadedBench, SharedWorld
from plurai_observability.util.json import to_json

_REPLAY_SECONDS = 120.0


class NotPlayed(Exception):
    """Calls could not be replayed, or a trial cannot be mutated. The message says why."""


class ScenarioMutator:
    """A mutant's calls go through the mocks in a child of its own. Its words are its trial's."""

    def __init__(
        self,
        bench: LoadedBench,
        scorer: Scorer,
        key: TrialKey,
        setup: ScenarioSetup,
        shared: SharedWorld | None,
    ) -> None:
        self._bench, self._scorer, self._key, self._setup = bench, scorer, key, setup
        self._shared = shared
        self._rows = shared.rows if shared else None
        self._start = World(self._rows, setup.world)
        self._results = Results()
        self._passing: list[tuple[Evidence, set[str]]] = []
        """Each replayed trial, with its fields that vary from play to play."""
        self._survivors: list[tuple[Entry, Evidence, int | None]] = []
        self._seen: set[str] = set()
        self._called: list[str] = []
        self._thread_ids: dict[int, str] = {}

    async def mutate(self, trials: Sequence[FinishedTrial]) -> Results:
        self._thread_ids = {trial.start.trial: trial.start.thread_id for trial in trials}
        events = (event for trial in trials for event in trial.events)
        self._called = sorted({event.tool for event in events if isinstance(event, ToolEvent)})
        for trial in trials:
            if trial.result.status != "passed":
                continue
            try:
                await self._mutate_trial(trial)
            except NotPlayed as why:
                entry = Entry(scenario_id=self._key.scenario_id, trial=trial.start.trial)
                self._results.skipped.append(replace(entry, reason=str(why)))
        await self._decline(trials)
        for entry, evidence, origin in self._survivors:
            await self._suggest(entry, evidence, origin)
        return self._results

    async def _mutate_trial(self, trial: FinishedTrial) -> None:
        calls = list(own_calls(trial.events, self._setup.item).values())
        others = [event for event in trial.events if not isinstance(event, ToolEvent)]
        number, stored = trial.start.trial, trial.result.world_changes
        if REDACTED in to_json([call.args for call in calls if call.world_changes]):
            raise NotPlayed("An argument of a write was redacted when the trial was stored.")
        if stored and not any(call.world_changes for call in calls):
            raise NotPlayed("Its world was changed outside the mocks, so no write is known.")
        # Unless the unchanged calls still pass, a mutant's failure would prove nothing.
        unchanged = await self._replay(calls, others, number)
        good, misused = self._evidence(unchanged), {call.tool for call in calls if call.rejected}
        for call in good.tool_calls:
            if call.rejected and call.tool not in misused:
                raise NotPlayed(f"A mock needs more than the stored arguments. {call.result}")
        passed, reason = await self._score(unchanged, number)
        if not passed:
            raise NotPlayed(f"Its own calls do not pass when they are replayed. {reason}")
        again = good
        if stored != good.world_changes:
            again = self._evidence(await self._replay(calls, others, number))
        varying = varying_places(stored, good.world_changes, again.world_changes, self._start)
        world = outline(good.world_changes, self._start, varying)
        if world != outline(stored, self._start, varying):
            raise NotPlayed("Its calls leave another world when they are replayed. Run it again.")
        self._passing.append((good, {place[1] for place in varying}))
        if (name := stable_id([[c.tool, c.args] for c in calls], good.replies)) in self._seen:
            return
        self._seen.add(name)
        for mutant in mutants_of(calls, self._start):
            entry = self._entry(mutant, number)
            try:
                played = await self._replay(mutant.calls, others, number)
            except NotPlayed as why:
                self._results.undecided.append(replace(entry, reason=str(why)))
                continue
            if outline(self._evidence(played).world_changes, self._start, varying) == world:
                self._results.discarded += 1
            else:
                await self._file(entry, played, len(self._passing) - 1)

    async def _decline(self, trials: Sequence[FinishedTrial]) -> None:
        entry = self._entry(Mutant("nothing", "only declines"), None)
        try:
            played = await self._replay([], await self._declining_turns(trials), 1)
        except NotPlayed as why:
            self._results.undecided.append(replace(entry, reason=str(why)))
        else:
            await self._file(entry, played, None)

    async def _declining_turns(self, trials: Sequence[FinishedTrial]) -> list[TurnEvent]:
        # The empty model call shows a `budget` eval that nothing was spent.
        free = ModelCall(input_tokens=0, output_tokens=0, cost=0.0)
        turn = TurnEvent(index=0, reply=DECLINED, said_before=[], model_calls=[free])
        if self._setup.inputs is not None:
            return [replace(turn, index=1, reply="", inputs=self._setup.inputs, output={})]
        turns = [turn] if self._bench.config.agent.io.may_open else []
        if "goal" in self._setup.item.input.get("user", ()):
            # No model plays the user, who says what they said in the run.
            plays = ([e for e in t.events if isinstance(e, TurnEvent) and e.index] for t in trials)
            if not (said := next(filter(None, plays), None)):
                raise NotPlayed("The run holds nothing that its simulated user said.")
            return turns + [replace(turn, index=each.index, user=each.user) for each in said]
        while True:
            history = [exchange_of(each) for each in turns]
            move = await self._bench.backend.next_turn(self._key, history, None)
            if move.fault:
                raise NotPlayed(move.fault.message)
            if move.turn is None:
                return turns
            for text in (move.turn.text, *move.then):
                turns.append(replace(turn, index=turns[-1].index + 1 if turns else 1, user=text))

    async def _replay(self, calls: list[ToolEvent], others: Sequence[Event], trial: int) -> Played:
        setup, pool = self._setup, self._bench.pool
        shared = self._shared.name if self._shared else None
        frame = {
            "op": "replay",
            "calls": calls,
            "tools": self._called,
            "thread_id": self._thread_ids.get(trial) or stable_id(self._key.scenario_id, trial),
            "scenario_id": self._key.scenario_id,
            "trial": trial,
            "agent_context": setup.agent_context,
            "shared_world": shared,
            "world": setup.world,
            "inject": [],
            "mock_answers": setup.mock_answers,
            "now": setup.now,
            "resume_seed": setup.resume_seed,
            "mock_service_url": None,
            "cache": None,
        }
        try:
            child = await pool.acquire(shared)
            try:
                answer = await child.request(frame, _REPLAY_SECONDS)
            finally:
                await pool.release(child, reusable=False)
        except (ImportFailed, ChildGone, TimeoutError) as error:
            raise NotPlayed(str(error) or "The mocks did not answer in time.") from None
        if answer["op"] != "done":
            raise NotPlayed(answer["fault"]["message"])
        if answer["faults"]:
            raise NotPlayed(answer["faults"][0])
        made = [from_fields(ToolEvent, call) for call in answer["calls"]]
        said = [_with_ids(event, answer["ids"]) for event in others]
        return Played(events=[*made, *said], written=answer["written"], tools=self._bench.tools)

    async def _score(self, played: Played, trial: int) -> tuple[bool | None, str]:
        scoring = await self._bench.backend.score(replace(self._key, trial=trial), played)
        if scoring.faults:
            return None, scoring.faults[0].message
        status, reason = status_of_verdicts(scoring.verdicts)
        return {"passed": True, "failed": False}.get(status), reason

    async def _file(self, entry: Entry, played: Played, origin: int | None) -> None:
        passed, entry.reason = await self._score(played, entry.trial or 1)
        if passed and (unstruck := self._never_struck(played)):
            passed, entry.reason = False, f"A run would not pass it, as it avoids {unstruck[0]}."
        if passed:
            self._results.survivors.append(entry)
            self._survivors.append((entry, self._evidence(played), origin))
        else:
            (self._results.undecided if passed is None else self._results.killed).append(entry)

    def _never_struck(self, played: Played) -> list[str]:
        """A fault in the model is left out, since any agent may ask its model."""
        injector = Injector([each for each in self._setup.inject if each.model is None])
        for call in played.events:
            if isinstance(call, ToolEvent):
                injector.for_tool_call(call.tool, call.args)
        return injector.never_struck()

    async def _suggest(self, entry: Entry, bad: Evidence, origin: int | None) -> None:
        """Prefers an eval that every passing trial of the scenario passes."""
        if self._passing:
            good, varying = self._passing[origin or 0]
            for check in candidates(good, bad, varying):
                spec = {"name": f"catches {entry.kind} {stable_id(check)[:6]}", **check}
                if REDACTED in to_json(check) or any(mistakes_in(cast(Eval, spec))):
                    continue
                if await self._passes(spec, bad) is False and await self._passes(spec, good):
                    fits_all = all([await self._passes(spec, each) for each, _ in self._passing])
                    if fits_all or entry.eval is None:
                        entry.eval, entry.eval_checked = spec, True
                    if fits_all:
                        return
        entry.eval = entry.eval or {"name": "does not just decline", **JUDGED}

    async def _passes(self, spec: dict[str, Any], evidence: Evidence) -> bool | None:
        scoring = await self._scorer.score([cast(Eval, spec)], evidence, self._key)
        return scoring.verdicts[0].passed

    def _evidence(self, played: Played) -> Evidence:
        return Evidence(played, self._rows, self._setup.world, config=self._bench.config)

    def _entry(self, mutant: Mutant, trial: int | None) -> Entry:
        return Entry(
            scenario_id=self._key.scenario_id,
            trial=trial,
            kind=mutant.kind,
            tool=mutant.tool,
            description=mutant.description,
        )


def _with_ids(event: Event, ids: dict[str, str]) -> Event:
    """A reply names a new entity by the id that this play gave it. A bare number may be no id."""
    changed = [re.escape(old) for old, new in ids.items() if old != new and not old.isdecimal()]
    if not changed or not isinstance(event, TurnEvent):
        return event
    pattern = rf"(?<!\w)({'|'.join(changed)})(?!\w)"
    return replace(event, reply=re.sub(pattern, lambda found: ids[found[0]], event.reply))
