"""Rewrites claude_agent_sdk's messages as Anthropic's, which the answer reader knows."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from plurai_observability.mocks.registry import registry
from plurai_observability.records.events import ToolEvent
from plurai_observability.records.messages.content import result_text

_BLOCK_TYPES = {
    "TextBlock": "text",
    "ToolUseBlock": "tool_use",
    "ToolResultBlock": "tool_result",
    "ServerToolUseBlock": "server_tool_use",
    "ServerToolResultBlock": "server_tool_result",
}


def in_anthropic_form(returned: Any, seen: Sequence[ToolEvent]) -> Any:
    """Leaves any other value as it is. `seen` is what the mock engine has recorded.

    A result that reports an error is raised, as `query()` does and `ClaudeSDKClient` does not.
    """
    state = returned if isinstance(returned, Mapping) else {"messages": returned}
    items = state.get("messages")
    items = items if isinstance(items, list | tuple) else [items]
    if not any(map(_kind, items)):
        return returned
    reading = _Reading(seen)
    for item in items:
        reading.add(item)
    if (result := reading.result) is None:
        return {**state, "messages": reading.messages}
    if result.is_error:
        raise _error_of(result)
    if not reading.has_answer and result.result:
        reading.messages.append({"role": "assistant", "content": result.result})
    extra = {"structured_output": result.structured_output, "tool_trail": reading.denials()}
    return {k: v for k, v in extra.items() if v} | {**state, "messages": reading.messages}


class _Reading:
    def __init__(self, seen: Sequence[ToolEvent]) -> None:
        self.messages: list[Any] = []
        self.result: Any = None
        self.has_answer = False
        self._known_tools = registry.known_tools() | {event.tool for event in seen}
        self._seen_ids = {event.call_id for event in seen}
        self._by_id: dict[str, dict[str, Any]] = {}
        self._results: dict[str, Any] = {}

    def add(self, item: Any) -> None:
        match _kind(item):
            case None:
                self.messages.append(item)
            case "AssistantMessage":
                self._add_output(item)
            case "UserMessage":
                self._add_input(item)
            case "ResultMessage":
                if self._by_id:
                    last = next(reversed(self._by_id.values()))
                    last["usage"]["output_tokens"] = (item.usage or {}).get("output_tokens")
                self.result, self._by_id = item, {}

    def denials(self) -> list[dict[str, Any]]:
        """Those of the agent's own permission rules. The trial's own are recorded already."""
        return [
            {
                "tool": self._name(denial["tool_name"]),
                "args": denial.get("tool_input"),
                "call_id": call_id,
                "result": (reason := result_text(self._results.get(call_id))),
                "status": "denied",
                "refusal": {"by": "agent", "reason": reason},
            }
            for denial in self.result.permission_denials or ()
            if (call_id := denial["tool_use_id"]) not in self._seen_ids
        ]

    def _add_output(self, item: Any) -> None:
        """The SDK yields each block of one model call as a message of its own."""
        if item.error:
            # The CLI's own words about a failed request.
            return
        self.has_answer = True
        if (message := self._by_id.get(item.message_id)) is None:
            message = {"role": "assistant", "type": "message", "id": item.message_id}
            message |= {"model": item.model, "content": []}
            self.messages.append(message)
            if item.message_id:
                self._by_id[item.message_id] = message
        message["content"] += self._blocks(item.content)
        # That count is from before the model wrote. The result has the true one, for the turn.
        message["usage"] = {**(item.usage or {}), "output_tokens": None}

    def _add_input(self, item: Any) -> None:
        blocks = [] if isinstance(item.content, str) else self._blocks(item.content)
        results = {b["tool_use_id"]: b["content"] for b in blocks if b["type"] == "tool_result"}
        self._results |= results
        # Other text is the CLI's, such as a skill or a subagent's task, and starts no turn.
        is_users = results or (isinstance(item.content, str) and not item.parent_tool_use_id)
        role = "user" if is_users else "system"
        self.messages.append({"role": role, "content": blocks or item.content})

    def _blocks(self, content: Sequence[Any]) -> list[dict[str, Any]]:
        kept = [block for block in content if type(block).__name__ in _BLOCK_TYPES]
        blocks = [{"type": _BLOCK_TYPES[type(block).__name__], **vars(block)} for block in kept]
        return [b | {"name": self._name(b["name"])} if "name" in b else b for b in blocks]

    def _name(self, tool: str) -> str:
        """`mcp__shop__refund` is the bench's `refund`, whether or not the call got that far."""
        own = tool.split("__", 2)[-1] if tool.startswith("mcp__") else tool
        return own if own in self._known_tools and tool not in self._known_tools else tool


def _kind(item: object) -> str | None:
    kind = type(item)
    return kind.__name__ if kind.__module__.startswith("claude_agent_sdk.") else None


def _error_of(result: Any) -> Exception:
    said = result.result or "; ".join(result.errors or ()) or result.subtype
    error: Exception = sys.modules["claude_agent_sdk"].ResultError(said, vars(result))
    return error
