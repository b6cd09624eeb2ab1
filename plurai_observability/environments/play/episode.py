"""Plays one attempt at a Task, from starting its two processes to its result."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from plurai_observability.environments.agent.harnesses import paragraphs
from plurai_observability.environments.frames import EpisodeOpened, HarnessReturned, RunHarness
from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.environments.play.app_process import AppProcess
from plurai_observability.environments.play.errors import EpisodeStopped
from plurai_observability.environments.play.harness_process import HarnessProcess
from plurai_observability.environments.play.launch import HarnessLauncher
from plurai_observability.environments.play.offered_tools import OfferedTools
from plurai_observability.environments.play.requests import TURN, RequestHandler
from plurai_observability.environments.policy import TRUNCATIONS, StopReason, grant
from plurai_observability.models import Caller
from plurai_observability.process.pool import ChildPool, ImportFailed
from plurai_observability.records.events import Event, FaultEvent, TurnEvent
from plurai_observability.records.status import deciding_fault, status_of_verdicts
from plurai_observability.records.trials import Status, TrialResult, Verdict
from plurai_observability.runner.options import TrialLimits
from plurai_observability.util.json import to_text

_OVER_AT_ONCE = (
    "An App's terminated() was true before the Agent's first move, so the Task measures nothing. "
    "Check the keys and values of its initial_state."
)


@dataclass(kw_only=True)
class BenchmarkSetup:
    """What the trials of a run share."""

    agent: AgentOutline
    pool: ChildPool
    launcher: HarnessLauncher
    limits: TrialLimits
    run_cache: str
    """The folder of `run_cache.py`."""


class EpisodeAttempt:
    def __init__(
        self,
        setup: BenchmarkSetup,
        task: TaskOutline,
        caller: Caller | None,
        on_event: Callable[[Event], None],
    ) -> None:
        self.printed: list[str] = []
        self._setup = setup
        self._task = task
        self._caller = caller
        self._on_event = on_event
        self._removals = task.policy.removals(task.runtime)
        self._turn = TurnEvent(index=TURN, user=task.instructions, started_at=time.time())
        self._stop_reason: StopReason = "terminated"
        self._faults: list[FaultEvent] = []
        self._verdicts: list[Verdict] = []
        self._changes: dict[str, Any] = {}

    async def play(self) -> TrialResult:
        try:
            child = await self._setup.pool.acquire(None)
        except ImportFailed as failed:
            self._stop(EpisodeStopped("runtime_error", failed.fault))
        else:
            try:
                await self._play_with(AppProcess(child, self._setup.limits.turn_timeout))
                self.printed.insert(0, child.take_log())
            finally:
                await child.close()
        self._turn.ended_at = self._turn.ended_at or time.time()
        self._turn.model_calls = self._caller.calls if self._caller else []
        self._on_event(self._turn)
        for fault in self._faults:
            self._on_event(fault)
        return self._result()

    async def _play_with(self, apps: AppProcess) -> None:
        try:
            opened = await apps.open(self._task.id, self._setup.run_cache)
            self._turn.user = paragraphs(self._task.instructions, opened["observation"])
            if opened["observation"]:
                self._turn.agent_state["first_observation"] = opened["observation"]
            if opened["terminated"]:
                raise EpisodeStopped(
                    "app_error", FaultEvent(owner="harness", message=_OVER_AT_ONCE)
                )
            await self._run_harness(apps, opened)
        except EpisodeStopped as stopped:
            self._stop(stopped)
        except ImportFailed as failed:
            self._stop(EpisodeStopped("runtime_error", failed.fault))
        try:
            self._changes = await apps.changes()
        except EpisodeStopped as stopped:
            self._stop(stopped)
        for name in () if self._faults else self._task.scorers:
            self._verdicts.append(await apps.score(name, self._turn.reply, self._stop_reason))
        await apps.disconnect_apps()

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
            handler = RequestHandler(apps, tools, limits, self._caller, self._on_event)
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

    def _stop(self, stopped: EpisodeStopped) -> None:
        self._stop_reason = stopped.reason
        if fault := stopped.fault:
            self._faults.append(replace(fault, turn=TURN, at=fault.at or time.time()))

    def _result(self) -> TrialResult:
        status, reason = self._status()
        agent, runtime = self._setup.agent, self._task.runtime
        cut_short = self._faults or self._stop_reason in TRUNCATIONS
        return TrialResult(
            status=status,
            reason=reason,
            ended_at=time.time(),
            verdicts=self._verdicts,
            world_changes=self._changes,
            ended_early_cause=self._stop_reason if cut_short else None,
            stop_reason=self._stop_reason,
            receipt=grant(agent.capabilities, self._removals)
            | {
                "harness": agent.harness,
                "content_hash": agent.content_hash,
                "runtime": vars(runtime) | {"isolated": runtime.isolated},
            },
        )

    def _status(self) -> tuple[Status, str]:
        if self._faults:
            status, fault = deciding_fault(self._faults)
            return "timed_out" if self._stop_reason == "timed_out" else status, fault.message
        if not self._verdicts:
            return "not_measured", "The Task has no Verifier with a score. Add one."
        return status_of_verdicts(self._verdicts)
