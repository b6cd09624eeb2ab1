"""Plays one attempt at a bench's trial, from a waiting child to a result."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, cast, overload

from plurai_observability.mocks.world import World, WorldWriteError
from plurai_observability.process.frames import (
    Finish,
    Finished,
    Frame,
    Notice,
    Start,
    Started,
    ToolPlayed,
    Turn,
    TurnPlayed,
)
from plurai_observability.process.handle import ChildGone, ChildHandle
from plurai_observability.process.pool import ImportFailed
from plurai_observability.records.events import Event, FaultEvent, ModelCall, Owner, TurnEvent
from plurai_observability.records.scenarios import (
    Changes,
    Exchange,
    Played,
    ScenarioSetup,
    Scoring,
    ToolRequest,
    TrialKey,
    UserMove,
    UserTurn,
)
from plurai_observability.records.status import deciding_fault, status_of_verdicts
from plurai_observability.records.trials import (
    OUT_OF_TURNS,
    Status,
    TrialResult,
    TrialStart,
    stable_id,
)
from plurai_observability.runner.options import TrialLimits
from plurai_observability.runner.player import HookFailure
from plurai_observability.simulation.backend.protocol import Backend, exchange_of
from plurai_observability.simulation.recordings import TrialRecording
from plurai_observability.simulation.setup import LoadedBench, SharedWorld
from plurai_observability.simulation.turn_log import TurnLog
from plurai_observability.watcher.blame import failure_fault, last_failure, waiting_fault

# Beyond this the turn's clock runs on, so that an agent which loops on a tool still times out.
_UNTIMED_CALLS_PER_TURN = 50


class ToolRelay:
    """Passes one attempt's calls to model-played tools on to the backend.

    The time that our model takes is not the agent's, so the turn's clock is stopped meanwhile.
    """

    def __init__(self, backend: Backend, key: TrialKey, calls: list[ModelCall]) -> None:
        self._backend = backend
        self._key = key
        self._calls = calls
        self._repeats: Counter[str] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        self._calls_in_turn = 0
        self._seconds_in_turn = 0.0

    def take(self, child: ChildHandle, frame: Frame) -> None:
        task = asyncio.create_task(self._answer(child, ToolRequest(**frame["request"])))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def end_turn(self) -> float:
        """The seconds of the turn that were not the agent's."""
        seconds, self._seconds_in_turn, self._calls_in_turn = self._seconds_in_turn, 0.0, 0
        return seconds

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _answer(self, child: ChildHandle, request: ToolRequest) -> None:
        self._repeats[name := stable_id(request)] += 1
        request.repeat = self._repeats[name]
        self._calls_in_turn += 1
        untimed = self._calls_in_turn <= _UNTIMED_CALLS_PER_TURN
        started = time.monotonic()
        try:
            with child.clock_stopped() if untimed else nullcontext():
                play = await self._backend.play_tool(self._key, request)
        except Exception as error:
            # The backend's failure stops the run, as it does between turns.
            child.fail(error)
            return
        self._seconds_in_turn += (time.monotonic() - started) * untimed
        self._calls += play.model_calls
        child.send(ToolPlayed(op="tool_played", play=replace(play, model_calls=[])))


class Conversation:
    """One attempt at a trial: set-up, the user's turns, the final world, and scoring.

    The first fault ends the conversation, which is then not scored. The one exception is an
    exception of the agent's that a `raises` eval may expect.
    """

    _setup: ScenarioSetup

    def __init__(
        self,
        bench: LoadedBench,
        start: TrialStart,
        limits: TrialLimits,
        on_event: Callable[[Event], None],
    ) -> None:
        self.start = start
        self.log = TurnLog(on_event)
        self.printed = ""
        self.failure: HookFailure | None = None
        self.scoring: Scoring | None = None
        self._bench = bench
        self._limits = limits
        self._key = TrialKey(
            set_id=start.set_id,
            scenario_id=start.variant_of or start.scenario_id,
            trial=start.trial,
            eval_set_id=limits.eval_set_id,
            cache=limits.cache,
        )
        self._history: list[Exchange] = []
        self._support_calls: list[ModelCall] = []
        self._tools = ToolRelay(bench.backend, self._key, self._support_calls)
        self._agent_seconds = 0.0
        self._last_move = UserMove()
        self._unstruck: list[str] = []
        self._dropped: dict[str, Any] | None = None
        self._written: Changes | None = None
        self._shared: SharedWorld | None = None
        self._is_child_reusable = False
        self._recording = bench.recordings and TrialRecording(
            bench.recordings, start, bench.redactor
        )

    async def play(self) -> TrialResult:
        """Raises only what the backend raises."""
        self._setup = await self._bench.backend.setup(self._key)
        if self._setup.has_shared_world:
            self._shared = await self._bench.shared_world(self.start.set_id)
        try:
            child = await self._bench.pool.acquire(self._shared.name if self._shared else None)
        except ImportFailed as failed:
            failed.fault.message = f"The harness could not be imported again. {failed}"
            self._fail(failed.fault, "raised", during_setup=True)
            self.printed = failed.log
        else:
            try:
                await self._play_in(child)
                self.printed = child.take_log()
            finally:
                self._tools.close()
                await self._bench.pool.release(child, reusable=self._is_child_reusable)
        if self._recording:
            self._recording.save(spoilt=any(each.owner != "agent" for each in self.log.faults))
        return await self._result()

    async def _play_in(self, child: ChildHandle) -> None:
        child.listener = lambda frame: self._hear(child, cast(Notice, frame))
        child.on_tool_request = self._tools.take
        started = await self._ask(child, self._start_frame(), "reset or seed_state")
        if started is not None:
            self._dropped = started["resume_state_dropped"]
            await self._converse(child)
        if not self.log.faults:
            finished = await self._ask(child, Finish(op="finish"), "world_snapshot")
            self._take_final_world(finished or {})
        elif child.idle:
            # Only for what it leaves behind, so a further fault changes nothing.
            child.listener = lambda frame: None
            with contextlib.suppress(ChildGone, TimeoutError):
                answer = await child.request(Finish(op="finish"), self._limits.turn_timeout)
                self._take_final_world(answer)

    def _take_final_world(self, answer: Frame) -> None:
        self._written, self._unstruck = answer.get("written"), answer.get("unstruck", [])
        # After a failure, nothing has waited for the work that the agent left running.
        self._is_child_reusable = answer.get("reusable", False) and self.failure is None

    def _hear(self, child: ChildHandle, notice: Notice) -> None:
        if notice["op"] == "winding_up":
            child.allow(notice["seconds"] + self._limits.turn_timeout)
        elif notice["op"] == "cache_used" and self._recording:
            self._recording.take(notice)
        elif notice["op"] == "cache_missed" and self._recording:
            self.log.add_fault(self._recording.miss(notice))
        else:
            self.log.take(notice)

    async def _converse(self, child: ChildHandle) -> None:
        if self.log.faults:
            return
        if self._setup.inputs is not None:
            await self._turns(child, 1, [None])
            return
        if self._bench.config.agent.io.may_open:
            await self._turns(child, 0, [None])
        while not self.log.faults:
            backend, max_turns = self._bench.backend, self._limits.max_turns
            move = await backend.next_turn(self._key, self._history, max_turns)
            self._support_calls += move.model_calls
            if move.fault:
                self.log.add_fault(move.fault)
            if move.turn is None:
                self._last_move = move
                return
            # The time budget is checked between turns, so under one the child never runs ahead.
            then = move.then if self._limits.time_budget is None else []
            first = self._history[-1].index + 1 if self._history else 1
            await self._turns(child, first, [move.turn, *(UserTurn(text=line) for line in then)])

    async def _turns(
        self, child: ChildHandle, first: int, users: Sequence[UserTurn | None]
    ) -> None:
        """Sends the turns together, so that neither process has to wake for each.

        The child stops early at a fault or an interrupt, and the rest is then asked for again.
        """
        frames: list[Turn] = [
            {"op": "turn", "index": index, "user": user, "inputs": self._setup.inputs}
            for index, user in enumerate(users, first)
        ]
        frames[0]["then"] = frames[1:]
        began = time.time()
        for frame in frames:
            self.log.begin_turn(frame["index"], frame["user"], frame["inputs"], began)
            began = (await self._turn(child, frame)).ended_at
            if not child.goes_on:
                return

    async def _turn(self, child: ChildHandle, frame: Turn) -> TurnEvent:
        turn = self.log.end_turn(await self._ask(child, frame, None))
        self._agent_seconds += turn.ended_at - turn.started_at - self._tools.end_turn()
        self._history.append(exchange_of(turn))
        return turn

    @overload
    async def _ask(self, child: ChildHandle, frame: Start, hook: str) -> Started | None: ...
    @overload
    async def _ask(self, child: ChildHandle, frame: Turn, hook: None) -> TurnPlayed | None: ...
    @overload
    async def _ask(self, child: ChildHandle, frame: Finish, hook: str) -> Finished | None: ...
    async def _ask(self, child: ChildHandle, frame: Frame, hook: str | None) -> Frame | None:
        """The child's answer, or None after a failure. `hook` is None for a turn."""
        timeout, cause = self._limits.turn_timeout, "turn_timeout"
        budget = self._limits.time_budget
        if hook is None and budget is not None and budget - self._agent_seconds < timeout:
            timeout, cause = budget - self._agent_seconds, "scenario_time_budget"
        counted = False
        try:
            answer = await child.request(frame, timeout)
        except TimeoutError:
            fault = self._timeout_fault(hook, cause, timeout)
        except ChildGone as gone:
            fault, cause = self._death_fault(gone), "process_died"
        else:
            if answer["op"] == "done":
                return answer
            fault, counted = FaultEvent(**answer["fault"]), answer["counted"]
            last = last_failure(self.log.model_calls())
            if fault.owner == "provider" and last and last.injected:
                fault.owner = "agent"
            cause = "recursion_limit" if answer["step_limit"] else "raised"
        self._fail(fault, cause, during_setup=frame["op"] == "start", counted=counted)
        return None

    def _fail(
        self, fault: FaultEvent, cause: str, *, during_setup: bool, counted: bool = False
    ) -> None:
        self.failure = HookFailure(
            fault=fault,
            cause=cause,
            during_setup=during_setup,
            called_a_mock=self.log.called_a_mock(),
        )
        if not counted:
            self.log.add_fault(fault)

    def _timeout_fault(self, hook: str | None, cause: str, waited: float) -> FaultEvent:
        owner: Owner = "harness"
        # An agent that loops is nearly always inside some mock, but never inside one for long.
        stuck_mock = self.log.running_mock(since=time.time() - self._limits.turn_timeout / 2)
        limit = self._limits.time_budget if cause == "scenario_time_budget" else None
        if hook is not None:
            message = f"{hook} did not return in {waited:g} seconds (--turn-timeout)."
        elif stuck_mock:
            message = f"The mock of {stuck_mock} was still running when the turn timed out."
        elif providers := waiting_fault(self.log.model_calls(), time.time(), limit or waited):
            return providers
        elif cause == "turn_timeout":
            owner, message = "agent", f"No answer in {waited:g} seconds (--turn-timeout)."
        else:
            seconds = f"{self._limits.time_budget:g} seconds"
            owner, message = "agent", f"The turns took over {seconds} (--scenario-time-budget)."
        return FaultEvent(owner=owner, message=message, error_type="TimeoutError")

    def _death_fault(self, gone: ChildGone) -> FaultEvent:
        if tool := self.log.running_mock(since=time.time()):
            return FaultEvent(owner="harness", message=f"{gone} The mock of {tool} was running.")
        if not gone.ours and (providers := failure_fault(self.log.model_calls())):
            return providers
        return FaultEvent(owner="harness" if gone.ours else "agent", message=str(gone))

    def _start_frame(self) -> Start:
        setup = self._setup
        own = setup.inject
        if self.start.fault_evals is not None:
            # An added fault may keep the agent from the call that the scenario's own waits for.
            own = [replace(injection, optional=True) for injection in own]
        return {
            "op": "start",
            "thread_id": self.start.thread_id,
            "scenario_id": self._key.scenario_id,
            "trial": self.start.trial,
            "agent_context": setup.agent_context,
            "shared_world": self._shared.name if self._shared else None,
            "world": setup.world,
            "inject": [*own, *self.start.extra_inject],
            "mock_answers": setup.mock_answers,
            "now": setup.now,
            "resume_seed": setup.resume_seed,
            "mock_service_url": self._limits.mock_service_url,
            "cache": self._recording.for_child() if self._recording else None,
        }

    async def _result(self) -> TrialResult:
        last = self._last_move
        if not (self.log.faults or last.cut_short) or self._may_have_raised_on_purpose():
            await self._score()
        status, reason = self._status()
        ended_early = self.failure.cause if self.failure else None
        if self.scoring is None and ended_early is None:
            ended_early = "max_turns" if last.cut_short else f"{self.log.faults[0].owner}_fault"
        return TrialResult(
            status=status,
            reason=reason,
            ended_at=time.time(),
            verdicts=self.scoring.verdicts if self.scoring else [],
            world_changes=self.scoring.world_changes if self.scoring else self._world_changes(),
            world_digest=self.scoring.world_digest if self.scoring else None,
            ended_early_cause=ended_early,
            stop_reason=OUT_OF_TURNS if last.out_of_turns else None,
            default_turn_limit=last.default_turn_limit,
            unstruck=self._unstruck,
            known_tools=list(self._bench.tools),
            tool_parameters=self._bench.checked_parameters,
            resume_seed=self._setup.resume_seed,
            resume_state_dropped=self._dropped,
            support_calls=self._support_calls,
        )

    def _may_have_raised_on_purpose(self) -> bool:
        failure = self.failure
        if not self._setup.expects_exception or failure is None or failure.during_setup:
            return False
        # A timeout or a crash is no exception that the agent raised.
        raised = failure.fault.turn is not None and failure.cause in ("raised", "recursion_limit")
        return raised and all(fault.owner == "agent" for fault in self.log.faults)

    async def _score(self) -> None:
        played = Played(
            events=self.log.events,
            written=self._written,
            tools=self._bench.tools,
            unstruck=self._unstruck,
            default_turn_limit=self._last_move.default_turn_limit,
            fault_evals=self.start.fault_evals,
        )
        scoring = await self._bench.backend.score(self._key, played)
        self._support_calls += scoring.model_calls
        if self.failure is None or scoring.exception_expected:
            self.scoring, self.failure = scoring, None
            for fault in scoring.faults:
                self.log.add_fault(fault)

    def _status(self) -> tuple[Status, str]:
        if faults := self.scoring.faults if self.scoring else self.log.faults:
            status, fault = deciding_fault(faults)
            cause = self.failure.cause if self.failure and fault.owner == "agent" else None
            if cause in ("turn_timeout", "scenario_time_budget"):
                return "timed_out", fault.message
            # Looping on an injected fault is a failure to cope, however low the limit is.
            was_struck = any(getattr(event, "injected", False) for event in self.log.events)
            has_spoken = any(turn.reply for turn in self._history)
            if cause == "recursion_limit" and not (has_spoken or was_struck):
                return "not_measured", f"The agent had not spoken yet. {fault.message}"
            return status, fault.message
        if self.scoring is None:
            turns = sum(exchange.index > 0 for exchange in self._history)
            return "not_measured", f"The script was cut short after {turns} turns."
        return status_of_verdicts(self.scoring.verdicts)

    def _world_changes(self) -> Changes:
        """For an unscored conversation. If the child died, only its calls' writes are known."""
        world = World(self._shared.rows if self._shared else None, self._setup.world)
        if self._written is not None:
            world.replace(self._written)
            return world.changes()
        for event in self.log.events:
            # A call may have changed a row that no call made, of which nothing is known.
            with contextlib.suppress(WorldWriteError):
                world.apply(getattr(event, "world_changes", {}))
        return world.changes()
