"""A trial's model calls for the page, which holds each message once.

Whole prompts grow with the square of a conversation's length. So the page gets the messages and
each call's ranges, numbered as in `records/prompts.py`, and builds a prompt when it is opened.
"""

from collections.abc import Sequence
from typing import Any

from plurai_observability.records.events import Message, ModelCall
from plurai_observability.reports.timeline import shown
from plurai_observability.util.json import dumps


def packed_calls(agent: Sequence[ModelCall], support: Sequence[ModelCall]) -> dict[str, Any]:
    """`calls` has the agent's calls and then ours, which take no part in the numbering."""
    messages: list[tuple[str, str, str]] = []
    tools: list[tuple[str, str]] = []
    latest_definition: dict[str, int] = {}
    calls = []
    for place, call in enumerate((*agent, *support)):
        sent = list(map(_message, call.input))
        answer = _message(call.output) if call.output else None
        packed: dict[str, Any] = {"reasoning": shown(call.reasoning or ""), "tools": []}
        packed["parameters"] = shown(call.parameters or "")
        if call.prompt is None or place >= len(agent):
            calls.append(packed | {"input": sent, "output": answer, "added": (0, 0)})
            continue
        first = len(messages)
        messages += [*sent, answer] if answer else sent
        definitions = {tool["name"]: tool for tool in call.tool_definitions}
        for name in call.tools or ():
            if name in definitions or name not in latest_definition:
                latest_definition[name] = len(tools)
                tools.append((shown(name), shown(definitions.get(name, ""))))
            packed["tools"].append(latest_definition[name])
        packed |= {"input": [], "ranges": call.prompt, "added": (first, len(messages))}
        calls.append(packed | {"answer": len(messages) - 1 if answer else None})
    return {"messages": messages, "tools": tools, "calls": calls}


def _message(message: Message) -> tuple[str, str, str]:
    """Its role, its text, and the JSON of whatever else it has."""
    rest = {key: value for key, value in message.items() if key != "role" and value is not None}
    text = rest.pop("content") if isinstance(rest.get("content"), str) else ""
    # The page indents JSON itself, so the fastest encoder will do.
    return shown(message.get("role", "")), shown(text), shown(dumps(rest).decode()) if rest else ""
