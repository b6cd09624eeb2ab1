"""What an integration implements so that `plurai.adapt` can play its framework's agents."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from plurai_observability.records.events import Message
from plurai_observability.util.json import to_jsonable, to_text

_APPROVALS = ("approve", "approved", "yes", "y", "ok", "true", "confirm")


class Attachment(NamedTuple):
    name: str
    content_type: str
    data: bytes

    @property
    def uri(self) -> str:
        return f"data:{self.content_type};base64,{base64.b64encode(self.data).decode()}"


@dataclass(kw_only=True)
class AgentInput:
    """One turn's input, taken out of the payload."""

    payload: Mapping[str, Any]
    config: Mapping[str, Any]
    keywords: dict[str, Any]
    """For the framework's own run call."""
    text: str = ""
    files: list[Attachment] = field(default_factory=list)

    @property
    def context(self) -> dict[str, Any]:
        """The scenario's `agent_context`, which only a trial's first turn has."""
        ours = ("messages", "interrupt_choice", "channel_inputs")
        return {name: value for name, value in self.payload.items() if name not in ours}

    @property
    def answer(self) -> Any:
        """What the user answers to a pause: their choice, or else their words."""
        return self.payload.get("interrupt_choice", self.text)

    @property
    def approves(self) -> bool:
        """Anything but a plain yes is a refusal, since an approval lets a tool act."""
        return str(self.answer).strip(" .!").lower() in _APPROVALS


class AdaptedConversation(Protocol):
    """One trial's conversation with one agent. It keeps the history."""

    async def turn(self, given: AgentInput) -> Any:
        """Anything that `invoke_agent` may return."""


def approval_request(calls: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The `interrupt` for tool calls that wait for approval, each given as name and arguments."""
    prompt = "\n".join(f"Approve {name} with {to_text(to_jsonable(args))}?" for name, args in calls)
    return {"prompt": prompt, "choices": ["approve", "reject"]}


def with_output(messages: Sequence[Any], output: Any) -> dict[str, Any]:
    """A turn's return value. Any output but text is the turn's structured output."""
    if output is None or isinstance(output, str):
        return {"messages": list(messages)}
    return {"messages": list(messages), "structured_output": to_jsonable(output)}


def tool_names_by_id(history: Sequence[Message]) -> dict[str, str]:
    """A chat history names a tool only in its call, and some frameworks need it in the result."""
    calls = (call for message in history for call in message.get("tool_calls") or ())
    return {call["id"]: call["function"]["name"] for call in calls}
