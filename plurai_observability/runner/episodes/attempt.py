"""Plays one attempt at a Task, from two waiting children to a result."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from plurai_observability.environments.limits import TRUNCATIONS, StopReason
from plurai_observability.environments.native import paragraphs
from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.environments.policy import grant
from plurai_observability.harness.channel import Frame
from plurai_observability.models import Caller
from plurai_observability.records.events import Event, FaultEvent, TurnEvent
from plurai_observability.records.trials import Status, TrialResult, Verdict
from plurai_observability.records.values import to_text
from plurai_observability.runner.attempt import Rules
from plurai_observability.runner.children.pool import ChildPool, ImportFailed
from plurai_observability.runner.episodes.contest import Contest
from plurai_observability.runner.episodes.ending import Stopped
from plurai_observability.runner.episodes.host import Host
from plurai_observability.runner.episodes.offer import Offer
from plurai_observability.runner.episodes.referee import TURN, Referee
from plurai_observability.runner.episodes.seating import Seating
from plurai_observability.runner.statuses import deciding_fault, status_of_verdicts


@dataclass(kw_only=True)
class Arena:
    """What the trials of a run share."""

    agent: AgentOutline
    pool: ChildPool
    seating: Seating
    rules: Rules


class EpisodeAttempt:
    def __init__(
        self,
        arena: Arena,
        task: TaskOutline,
        caller: Caller | None,
        on_event: Callable[[Event], None],
    ) -> None:
        self.printed: list[str] = []
        self._arena = arena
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
            child = await self._arena.pool.acquire(None)
        except ImportFailed as failed:
            self._stop(Stopped("runtime_error", failed.fault))
        else:
            try:
                await self._play_with(Host(child, self._arena.rules.turn_timeout))
                self.printed.insert(0, child.take_log())
            finally:
                await child.close()
        self._turn.ended_at = self._turn.ended_at or time.time()
        self._turn.model_calls = self._caller.calls if self._caller else []
        self._on_event(self._turn)
        for fault in self._faults:
            self._on_event(fault)
        return self._result()

    async def _play_with(self, host: Host) -> None:
        try:
            opened = await host.open(self._task.id)
            self._turn.user = paragraphs(self._task.instructions, opened["observation"])
            if opened["observation"]:
                self._turn.agent_state["first_observation"] = opened["observation"]
            if not opened["terminated"]:
                await self._run_harness(host, opened)
        except Stopped as stopped:
            self._stop(stopped)
        except ImportFailed as failed:
            self._stop(Stopped("runtime_error", failed.fault))
        try:
            self._changes = await host.changes()
        except Stopped as stopped:
            self._stop(stopped)
        for name in () if self._faults else self._task.scorers:
            self._verdicts.append(await host.score(name, self._turn.reply, self._stop_reason))
        await host.disconnect_apps()

    async def _run_harness(self, host: Host, opened: Frame) -> None:
        task, agent, rules = self._task, self._arena.agent, self._arena.rules
        offer = Offer(opened["actions"], agent.tools, self._removals)
        turns = min(filter(None, (task.limits.max_turns, rules.max_turns)), default=None)
        play = {
            "op": "play",
            "task": {
                "id": task.id,
                "instructions": task.instructions,
                "observation": opened["observation"],
            },
            "agent": {
                "name": agent.name,
                "model": agent.endpoint["model"],
                "instructions": agent.instructions,
            },
            "offer": offer.for_harness(),
        }
        async with self._arena.seating.seat(task.runtime, self.printed) as child:
            limits = replace(task.limits, max_turns=turns)
            referee = Referee(host, offer, limits, self._caller, self._on_event)
            self._turn.started_at = time.time()
            result: Frame = {}
            try:
                result = await Contest(
                    child, referee, rules, trusted=not task.runtime.isolated
                ).run(play)
            finally:
                referee.record_unfinished()
                self._turn.ended_at = time.time()
                self._turn.reply = referee.response or to_text(result.get("response") or "")
        self._stop_reason = referee.stop_reason or "replied"
        if metadata := result.get("metadata"):
            self._turn.agent_state["metadata"] = metadata

    def _stop(self, stopped: Stopped) -> None:
        self._stop_reason = stopped.reason
        if fault := stopped.fault:
            self._faults.append(replace(fault, turn=TURN, at=fault.at or time.time()))

    def _result(self) -> TrialResult:
        status, reason = self._status()
        agent, runtime = self._arena.agent, self._task.runtime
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
