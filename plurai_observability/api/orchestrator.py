"""`Orchestrator`, which plays one scenario at a time for a program that does its own scheduling."""

import asyncio
import builtins
import contextlib
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast

from plurai_observability.bridge.protocol import NoOpSink, ObservabilitySink
from plurai_observability.mocks.errors import AgentFault
from plurai_observability.mocks.session import HarnessFault
from plurai_observability.records.events import FaultEvent, Message, ToolEvent, TurnEvent
from plurai_observability.records.scenarios import Selection, Shape
from plurai_observability.records.trials import FinishedTrial, Status, TrialResult
from plurai_observability.runner.options import TrialLimits, new_run_id, require_above_zero
from plurai_observability.runner.player import HookFailure, PlayedAttempt
from plurai_observability.runner.progress import RunObserver
from plurai_observability.runner.trials import MemoryLog, TrialSpec, play_trial
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.backend.embedded import EmbeddedBackend
from plurai_observability.simulation.backend.protocol import Backend
from plurai_observability.simulation.player import BenchPlayer
from plurai_observability.simulation.setup import (
    HarnessRefused,
    LoadedBench,
    find_harness,
    open_backend,
    open_bench,
)
from plurai_observability.store.transcripts import transcript
from plurai_observability.util.json import to_jsonable

_DEFAULT_MAX_TURNS = 5


@dataclass
class ThreadResult:
    """The outcome of one scenario, redacted."""

    trial: FinishedTrial
    """The attempt that counts."""
    superseded: list[FinishedTrial] = field(default_factory=list)
    """The attempt that a redrive replaced, if any."""

    @property
    def thread_id(self) -> str:
        return self.trial.start.thread_id

    @property
    def status(self) -> Status:
        return self.trial.result.status

    @property
    def finalize(self) -> TrialResult:
        """The scoring: `status`, `verdicts`, `world_changes` and the `reason` for a failure."""
        return self.trial.result

    @property
    def turns(self) -> int:
        return len(self._turns)

    @property
    def user_messages(self) -> list[str]:
        return [turn.user for turn in self._turns if turn.index and turn.inputs is None]

    @property
    def chatbot_messages(self) -> list[str]:
        return [turn.reply for turn in self._turns if turn.inputs is None]

    @property
    def tool_events(self) -> list[ToolEvent]:
        return [event for event in self.trial.events if isinstance(event, ToolEvent)]

    @property
    def transcript_turns(self) -> list[dict[str, Any]]:
        """The `turns` of a `transcript.json`."""
        return [
            turn | {"model_calls": to_jsonable(turn["model_calls"])}
            for turn in transcript(self.trial)["turns"]
        ]

    @property
    def ended_early(self) -> bool:
        return self.ended_early_cause is not None

    @property
    def ended_early_cause(self) -> str | None:
        return self.trial.result.ended_early_cause

    @property
    def resume_seed(self) -> list[Message] | None:
        return self.trial.result.resume_seed

    def summary(self) -> str:
        counts = f"{self.turns} turns, {len(self.tool_events)} tool calls"
        text = f"{self.trial.start.scenario_id}: {self.status} ({counts}). {self.finalize.reason}"
        return text.strip()

    @property
    def _turns(self) -> list[TurnEvent]:
        return [event for event in self.trial.events if isinstance(event, TurnEvent)]


class OrchestratorAdapterError(RuntimeError):
    """A hook was misused, raised, hung or took its process down.

    `raised_at` is "init" before the first turn, and "finalize" from then on. `result` is the
    recorded trial, or None if the harness was refused before one began.
    """

    def __init__(
        self,
        message: str,
        *,
        child_exc_class: str | None = None,
        timed_out: bool = False,
        raised_at: Literal["init", "finalize"] = "init",
        result: ThreadResult | None = None,
    ) -> None:
        super().__init__(message)
        self.child_exc_class = child_exc_class
        self.timed_out = timed_out
        self.raised_at = raised_at
        self.result = result
        self.thread_id = result.thread_id if result else None


class GraphRecursionWrap(OrchestratorAdapterError):
    """A LangGraph agent hit its recursion limit.

    `cause_class` guesses what fed the loop: "remote_mock" if that turn called mocks, else
    "local_seed" if `seed_state` sets up state of its own, else "unknown".
    """

    cause_class: Literal["local_seed", "remote_mock", "unknown"] = "unknown"
    turn_idx: int | None = None


def rebuilt_exception(fault: FaultEvent) -> BaseException:
    """The child's exception, as near as this process can make it: same name, text and traceback."""
    ours = {"HarnessFault": HarnessFault, "AgentFault": AgentFault}
    kind: Any = ours.get(fault.error_type) or getattr(builtins, fault.error_type, None)
    if not (isinstance(kind, type) and issubclass(kind, Exception)) or kind is ExceptionGroup:
        kind = type(fault.error_type or "ChildProcessError", (Exception,), {})
    # Past `__init__`, whose arguments are unknown, and which would count a HarnessFault again.
    error: BaseException = cast(Any, kind).__new__(kind)
    error.args = (fault.message.removeprefix(f"{fault.error_type}: "),)
    if fault.traceback:
        error.add_note(f"In the child:\n{fault.traceback}")
    return error


_child_log = logging.getLogger("plurai.child")


class _ChildOutputLog(MemoryLog):
    """There is no run folder, so what the child printed goes to the `plurai.child` logger."""

    async def finish(self, played: PlayedAttempt) -> FinishedTrial:
        if played.printed:
            redactor = self._redactor
            _child_log.info("%s", await redactor.off_loop(lambda: redactor.text(played.printed)))
        return await super().finish(played)


class Orchestrator:
    """Each `run` plays one trial in a child process of its own. Runs may overlap.

    Without `client` or `BACKEND__URL`, the bench beside `simulate_path` is scored in this process.
    `shape` overrides the bench's declaration. The sink is never closed here. A trial that it
    cannot deliver waits in the spool.
    """

    def __init__(
        self,
        *,
        simulate_path: str | os.PathLike[str],
        settings: Settings | None = None,
        observability: ObservabilitySink[Any] | None = None,
        client: Backend | None = None,
        shape: Shape | None = None,
    ) -> None:
        if shape not in (None, "dialog", "pipeline"):
            raise ValueError(f'There is no shape {shape!r}. Use "dialog", "pipeline" or None.')
        self._harness = find_harness(Path(simulate_path)).resolve()
        self._settings = settings or Settings()
        self._send: Callable[[FinishedTrial], None] | None = None
        if observability is not None and not isinstance(observability, NoOpSink):
            from plurai_observability.bridge.delivery.sending import sender_for

            self._send = sender_for(observability, self._settings.plurai)
        self._backend = client
        if client is None and not self._settings.backend.url:
            self._backend = EmbeddedBackend(self._harness.parent, self._settings)
        self._shape = shape
        self._run_id = new_run_id()
        self._trials_begun: dict[str, int] = {}

    async def run(
        self,
        *,
        scenario_set_id: str | None = None,
        scenario_id: str,
        eval_set_id: str | None = None,
        max_turns: int | None = None,
        agent_version: str | None = None,
        mock_service_url: str | None = None,
        scenario_time_budget: float | None = None,
        redrive_available: bool,
        allow_turn_timeout_redrive: bool,
        turn_timeout: float = 120.0,
    ) -> ThreadResult:
        """Plays the scenario's next trial, records it and returns it.

        With `redrive_available`, it is replayed once after a provider failure, or after a turn
        timeout if that is allowed too. When a hook raises, hangs or dies, the trial is recorded
        and OrchestratorAdapterError is raised.

        `max_turns` is 5 if it is left out. A simulated user who is cut off by that default leaves
        the trial unscored, since nobody chose the limit.
        """
        # The agent would be blamed for overrunning a limit of nothing.
        require_above_zero("max_turns", max_turns)
        require_above_zero("turn_timeout", turn_timeout)
        require_above_zero("scenario_time_budget", scenario_time_budget)
        selection = Selection(
            set_id=scenario_set_id, scenario_ids=[scenario_id], eval_set_id=eval_set_id
        )
        limits = TrialLimits(
            eval_set_id=eval_set_id,
            max_turns=max_turns,
            turn_timeout=turn_timeout,
            time_budget=scenario_time_budget,
            mock_service_url=mock_service_url,
            redrive=redrive_available,
            redrive_after_turn_timeout=allow_turn_timeout_redrive,
        )
        trial = self._trials_begun[scenario_id] = self._trials_begun.get(scenario_id, 0) + 1
        try:
            async with (
                self._open_backend() as backend,
                open_bench(
                    self._harness,
                    backend,
                    selection,
                    self._settings,
                    on_note=RunObserver().note,
                    fork=False,
                    shape=self._shape,
                ) as bench,
            ):
                return await self._play(bench, limits, trial, agent_version)
        except HarnessRefused as refusal:
            fault = refusal.fault
            error = OrchestratorAdapterError(
                str(refusal), child_exc_class=fault.error_type if fault else None
            )
            raise error from (rebuilt_exception(fault) if fault else refusal)

    def _open_backend(self) -> contextlib.AbstractAsyncContextManager[Backend]:
        if self._backend is None:
            return open_backend(self._harness.parent, self._settings)
        return contextlib.nullcontext(self._backend)

    async def _play(
        self, bench: LoadedBench, limits: TrialLimits, trial: int, agent_version: str | None
    ) -> ThreadResult:
        (item,) = bench.catalog.items
        user = item.input.get("user")
        if limits.max_turns is None and not (isinstance(user, dict) and "goal" in user):
            # The backend has the same default for a user with a goal, and none for a script.
            limits = replace(limits, max_turns=_DEFAULT_MAX_TURNS)
        recorded = await play_trial(
            BenchPlayer(self._harness, bench, limits),
            TrialSpec(item, trial),
            run_id=self._run_id,
            agent_version=agent_version,
            open_log=lambda start: _ChildOutputLog(start, bench.redactor),
        )
        if self._send:
            for attempt in recorded.attempts:
                await asyncio.to_thread(self._send, attempt)
        thread = ThreadResult(recorded.attempts[-1], recorded.attempts[:-1])
        failure = recorded.last.failure
        if (
            not failure
            or failure.fault.owner == "provider"
            or failure.cause == "scenario_time_budget"
        ):
            return thread
        raise _adapter_error(bench, failure, thread)


def _adapter_error(
    bench: LoadedBench, failure: HookFailure, thread: ThreadResult
) -> OrchestratorAdapterError:
    fault = bench.redactor.copy(failure.fault)
    kind = GraphRecursionWrap if failure.cause == "recursion_limit" else OrchestratorAdapterError
    error = kind(
        fault.message,
        child_exc_class=fault.error_type or None,
        timed_out=failure.cause == "turn_timeout",
        raised_at="init" if failure.during_setup else "finalize",
        result=thread,
    )
    error.__cause__ = rebuilt_exception(fault)
    if isinstance(error, GraphRecursionWrap):
        error.turn_idx = fault.turn
        if failure.called_a_mock:
            error.cause_class = "remote_mock"
        elif "seed_state" in bench.harness.hooks:
            error.cause_class = "local_seed"
    return error
