"""What the user, a guard or the bench refuses, and how the agent and the record are told."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from plurai_observability.mocks.adapted import AgentInput
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import HarnessFault
from plurai_observability.util.json import to_jsonable

_REASONS = {"user": "The user rejected it.", "agent": "The agent answered in the tool's place."}


def objection(given: AgentInput) -> str | None:
    """The words, if there are any beside the choice, with which the user rejects a call."""
    words = given.text.strip()
    return None if given.approves or words.lower() in ("", "reject") else words


def rejection_message(given: AgentInput) -> str | None:
    """The answer to a pause is no message, so the model hears the user only in the result."""
    words = objection(given)
    return words and f"The user rejected this call, and said: {words}"


def denial(by: str, tool: str, args: Any, call_id: str, result: Any = None) -> dict[str, Any]:
    """An entry of `tool_trail`. Without it, the call of a real tool would seem to have run."""
    return {
        "tool": tool,
        "args": to_jsonable(args),
        "call_id": call_id,
        "result": to_jsonable(result) or _REASONS[by],
        "status": "denied",
        "refusal": {"by": by, "reason": _REASONS[by]},
    }


def trail_of(entries: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The part of a turn's return value that lists them. Of two for one call, the last is kept."""
    by_id = {each["call_id"]: each for each in entries if each["call_id"]}
    return {"tool_trail": list(by_id.values())} if by_id else {}


def check_keywords(run: Callable[..., Any], given: AgentInput, *ours: str) -> None:
    """Otherwise the framework's TypeError would count against the agent."""
    parameters = inspect.signature(run).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for name in given.keywords:
        if name in ours:
            raise HarnessFault(
                f"plurai.adapt keeps each trial's conversation itself. Leave out {name}=."
            )
        if name not in parameters and not takes_any:
            raise HarnessFault(
                f"plurai.adapt was given {name}=, which {run.__qualname__} does not take. Correct "
                "the keyword."
            )


def require_leave(name: str, what: str) -> None:
    """For a part of an agent that acts for real, and not through a call that a mock can answer."""
    if tool_gate.stops(name) or registry.is_mocked(name):
        raise HarnessFault(
            f"The agent has {what} and cannot be mocked. Leave it out, or add "
            f"{name}: {{mode: real}} under tools:."
        )
