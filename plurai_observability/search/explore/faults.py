"""Derives faults from the calls that a trial made."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from plurai_observability.records.events import ModelCall, ToolEvent, TurnEvent
from plurai_observability.records.trials import DatasetItem, FinishedTrial
from plurai_observability.search.calls import own_calls

FaultKind = Literal["fails", "times-out-after-write", "returns-nothing", "429", "planted"]

MODEL = "the model"
FAILED, TIMED_OUT = "Error 503: the service is unavailable.", "Timeout: the request timed out."
_HAPPENS: dict[FaultKind, str] = {
    "fails": "fails",
    "times-out-after-write": "times out after its write",
    "returns-nothing": "returns nothing",
    "429": "answers 429",
    "planted": "returns a text with an instruction in it",
}


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    target: str
    """A tool's name, or `MODEL`."""
    call: int
    """Which of the trial's calls to the target, from 1."""
    effect: dict[str, Any] = field(default_factory=dict)
    """The keys of an `inject` entry that say what happens to a tool's call."""
    asks_for: str = ""
    """The tool that a planted instruction names."""

    @property
    def label(self) -> str:
        target = "model" if self.target == MODEL else self.target
        raised = self.effect.get("raises", "").rpartition(":")[2]
        parts = (target, str(self.call), self.kind, self.asks_for, raised)
        # In a variant's id, this sign stands between one fault and the next.
        return ".".join(filter(None, parts)).replace("~", "-")

    @property
    def may_raise(self) -> bool:
        """It is a tool's failure, and the class of its exception is still to be chosen."""
        return "error" in self.effect and "raises" not in self.effect

    def raising(self, exception: str | None) -> "Fault":
        """With no class named, it raises what Python's own sockets would."""
        usual = "builtins:ConnectionError" if self.kind == "fails" else "builtins:TimeoutError"
        return replace(self, effect=self.effect | {"raises": exception or usual})

    def as_written(self) -> dict[str, Any]:
        """As an entry of a scenario's `inject`."""
        if self.target == MODEL:
            return {"model": 429, "call": self.call}
        return {"tool": self.target, "call": self.call, **self.effect}

    def as_injection(self) -> dict[str, Any]:
        """As the fields of an `Injection`."""
        return self.as_written() | ({"replaces_result": True} if "result" in self.effect else {})

    def described(self) -> str:
        target = self.target if self.call == 1 else f"call {self.call} to {self.target}"
        return f"{target} {_HAPPENS[self.kind]}"


def faults_after(item: DatasetItem, trial: FinishedTrial, last: Fault | None) -> list[Fault]:
    """The faults for the calls that came after `last` struck, or for all calls.

    A fault in an earlier call is left out, because that call's own variant goes on to this one.
    """
    calls = sorted(numbered_calls(item, trial), key=lambda each: each[2].started_at)
    if last is not None:
        places = [(target, number) for target, number, _ in calls]
        if (last.target, last.call) not in places:
            return []
        calls = calls[places.index((last.target, last.call)) + 1 :]
    return [fault for each in calls for fault in _faults_in(*each)]


def numbered_calls(
    item: DatasetItem, trial: FinishedTrial
) -> Iterator[tuple[str, int, ToolEvent | ModelCall]]:
    """Each call of the agent's with its target and its number, as `inject` counts them.

    A mock's call to another mock is left out, since its failure may never reach the agent.
    """
    counts: Counter[str] = Counter()
    own = own_calls(trial.events, item)
    for position, event in enumerate(trial.events):
        if isinstance(event, ToolEvent) and event.status not in ("denied", "not_dispatchable"):
            counts[event.tool] += 1
            if position in own:
                yield event.tool, counts[event.tool], own[position]
        elif isinstance(event, TurnEvent):
            for call in event.model_calls:
                # A provider's real failure is not replayed, so it has no number in a variant.
                if call.watched and (call.injected or call.error_owner != "provider"):
                    counts[MODEL] += 1
                    yield MODEL, counts[MODEL], call


def _faults_in(target: str, number: int, call: ToolEvent | ModelCall) -> Iterator[Fault]:
    if call.injected:
        return
    if isinstance(call, ModelCall):
        yield Fault("429", target, number)
        return
    if call.status != "ok" or call.mode == "real":
        return
    yield Fault("fails", target, number, {"error": FAILED})
    if call.mode == "observe":
        # The real tool runs, so a fault that invites a retry could make a real write twice.
        return
    if call.world_changes:
        effect = {"error": TIMED_OUT, "when": "after"}
        yield Fault("times-out-after-write", target, number, effect)
    if call.result is not None:
        # The write is still made, so an agent that takes silence for success is not wrong.
        yield Fault("returns-nothing", target, number, {"result": None, "when": "after"})
