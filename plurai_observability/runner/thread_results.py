"""What `Orchestrator.run` returns and raises."""

import builtins
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from plurai_observability.records.events import FaultEvent, Message, ToolEvent, TurnEvent
from plurai_observability.records.trials import FinishedTrial, Status, TrialResult
from plurai_observability.records.values import clean
from plurai_observability.store.transcripts import transcript
from plurai_observability.world.faults import AgentFault, HarnessFault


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
            turn | {"model_calls": clean(turn["model_calls"])}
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
