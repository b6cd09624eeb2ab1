"""Plays one attempt at a Task, from starting its two processes to its result."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from plurai_observability.environments.agent.harnesses import paragraphs
from plurai_observability.environments.frames import (
    ChangesRead,
    EpisodeOpened,
    HarnessReturned,
    RunHarness,
)
from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.environments.play.app_process import AppProcess
from plurai_observability.environments.play.benchmark import InspectedBenchmark
from plurai_observability.environments.play.errors import EpisodeStopped
from plurai_observability.environments.play.harness_process import HarnessProcess
from plurai_observability.environments.play.launch import HarnessLauncher
from plurai_observability.environments.play.offered_tools import OfferedTools
from plurai_observability.environments.play.requests import TURN, RequestHandler
from plurai_observability.environments.play.scoring import EndedEpisode, needs_start
from plurai_observability.environments.policy import TRUNCATIONS, StopReason, grant
from plurai_observability.mocks.injection import Injector
from plurai_observability.models import Caller
from plurai_observability.process.pool import ImportFailed
from plurai_observability.records.events import Event, FaultEvent, TurnEvent
from plurai_observability.records.scenarios import CacheMode, Injection, Scoring, TrialKey
from plurai_observability.records.trials import TrialResult, TrialStart, Verdict
from plurai_observability.runner.options import TrialLimits
from plurai_observability.util.json import to_text

OVER_AT_ONCE = (
    "An App's terminated() was true before the Agent's first move, so the Task measures nothing. "
    "Check the keys and values of its initial_state."
)


@dataclass(kw_only=True)
class BenchmarkSetup:
    """What the trials of a run share."""

    benchmark: InspectedBenchmark
    agent: AgentOutline
    launcher: HarnessLauncher
    limits: TrialLimits
    cache: CacheMode


class EpisodeAttempt:
    def __init__(
        self,
        setup: BenchmarkSetup,
        task: TaskOutline,
        start: TrialStart,
        caller: Caller | None,
        on_event: Callable[[Event], None],
    ) -> None:
        self.printed: list[str] = []
        self._setup = setup
        self._task = task
        self._key = TrialKey(
            set_id=start.set_id, scenario_id=start.scenario_id, trial=start.trial, cache=setup.cache
        )
        self._caller = caller
        self._on_event = on_event
        self._injector = Injector(_injections(task, start))
        self._removals = task.policy.removals(task.runtime)
        self._turn = TurnEvent(index=TURN, user=task.instructions, started_at=time.time())
        self._stop_reason: StopReason = "terminated"
        self._events: list[Event] = []
        self._faults: list[FaultEvent] = []
        self._state = ChangesRead(changes={}, digest=None)

    async def play(self) -> TrialResult:
        try:
            child = await self._setup.benchmark.pool.acquire(None)
        except ImportFailed as failed:
            self._stop(EpisodeStopped("runtime_error", failed.fault))
            return self._result(self._end(), Scoring(verdicts=[]))
        try:
            apps = AppProcess(child, self._setup.limits.turn_timeout)
            await self._play_with(apps)
            episode = self._end()
            scoring = await self._score(episode, apps)
            await apps.disconnect_apps()
            self.printed.insert(0, child.take_log())
        finally:
            await child.close()
        return self._result(episode, scoring)

    async def _play_with(self, apps: AppProcess) -> None:
        try:
            opened = await apps.open(self._task.id, self._setup.benchmark.run_cache)
            self._turn.user = paragraphs(self._task.instructions, opened["observation"])
            if opened["observation"]:
                self._turn.agent_state["first_observation"] = opened["observation"]
            if opened["terminated"]:
                raise EpisodeStopped("app_error", FaultEvent(owner="harness", message=OVER_AT_ONCE))
            await self._run_harness(apps, opened)
        except EpisodeStopped as stopped:
            self._stop(stopped)
        except ImportFailed as failed:
            self._stop(EpisodeStopped("runtime_error", failed.fault))
        try:
            self._state = await apps.changes(with_start=needs_start(self._task.evals))
        except EpisodeStopped as stopped:
            self._stop(stopped)

    async def _run_harness(self, apps: AppProcess, opened: EpisodeOpened) -> None:
        task, agent, trial_limits = self._task, self._setup.agent, self._setup.limits
        tools = OfferedTools(opened["actions"], agent.tools, self._removals)
        turns = min(filter(None, (task.limits.max_turns, trial_limits.max_turns)), default=None)
        frame = RunHarness(
            op="run_harness",
            task={
                "id": task.id,
                "instructions": task.instructions,
                "observation": opened["observation"],
            },
            agent={
                "name": agent.name,
                "model": agent.endpoint["model"],
                "instructions": agent.instructions,
            },
            tools=tools.listing(),
        )
        async with self._setup.launcher.launch(task.runtime, self.printed) as child:
            limits = replace(task.limits, max_turns=turns)
            handler = RequestHandler(
                apps, tools, limits, self._caller, self._record, self._injector
            )
            self._turn.started_at = time.time()
            result = HarnessReturned(response=None, metadata=None)
            try:
                result = await HarnessProcess(
                    child, handler, trial_limits, trusted=not task.runtime.isolated
                ).run(frame)
            finally:
                handler.record_unfinished()
                self._turn.ended_at = time.time()
                self._turn.reply = handler.response or to_text(result["response"] or "")
        self._stop_reason = handler.stop_reason or "replied"
        if metadata := result["metadata"]:
            self._turn.agent_state["metadata"] = metadata

    def _record(self, event: Event) -> None:
        self._events.append(event)
        self._on_event(event)

    def _end(self) -> EndedEpisode:
        """Records the turn, and after it the faults."""
        self._turn.ended_at = self._turn.ended_at or time.time()
        self._turn.model_calls = self._caller.calls if self._caller else []
        self._record(self._turn)
        for fault in self._faults:
            self._record(fault)
        return EndedEpisode(
            events=self._events,
            stop_reason=self._stop_reason,
            changes=self._state["changes"],
            start=self._state.get("start"),
            unstruck=self._injector.never_struck(),
        )

    async def _score(self, episode: EndedEpisode, apps: AppProcess) -> Scoring:
        async def run_verifier(name: str) -> Verdict:
            verdict, _ = await apps.score(name, self._turn.reply, self._stop_reason)
            return verdict

        scorer = self._setup.benchmark.scorer
        scoring = await scorer.score(self._task, episode, self._key, run_verifier)
        for fault in scoring.faults:
            self._on_event(fault)
        return scoring

    def _stop(self, stopped: EpisodeStopped) -> None:
        self._stop_reason = stopped.reason
        if fault := stopped.fault:
            self._faults.append(replace(fault, turn=TURN, at=fault.at or time.time()))

    def _result(self, episode: EndedEpisode, scoring: Scoring) -> TrialResult:
        status, reason = episode.status(scoring)
        agent, runtime = self._setup.agent, self._task.runtime
        cut_short = (
            self._faults and not scoring.exception_expected
        ) or self._stop_reason in TRUNCATIONS
        return TrialResult(
            status=status,
            reason=reason,
            ended_at=time.time(),
            verdicts=scoring.verdicts,
            world_changes=episode.changes,
            world_digest=self._state["digest"],
            support_calls=scoring.model_calls,
            unstruck=episode.unstruck,
            ended_early_cause=self._stop_reason if cut_short else None,
            stop_reason=self._stop_reason,
            receipt=grant(agent.capabilities, self._removals)
            | {
                "harness": agent.harness,
                "content_hash": agent.content_hash,
                "runtime": vars(runtime) | {"isolated": runtime.isolated},
            },
        )


def _injections(task: TaskOutline, start: TrialStart) -> list[Injection]:
    """The Task's own faults, and those that a variant of it adds."""
    own = [Injection(**fault, replaces_result="result" in fault) for fault in task.inject]
    return own + [Injection(**fields) for fields in start.extra_inject]
