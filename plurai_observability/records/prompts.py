"""Whole prompts, stored so that each message of a trial is kept once.

A trial's messages are numbered in the order of its model calls: each call's `input`, and then its
`output` if it has one. A call's `prompt` lists `[start, stop]` ranges of those numbers. Only calls
that have a `prompt` take part in the numbering.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from plurai_observability.records.events import Message, ModelCall
from plurai_observability.util.json import dumps, loads


class Prompt(NamedTuple):
    messages: list[Message]
    tools: list[dict[str, Any]]


def whole_prompts(calls: Iterable[ModelCall]) -> Iterator[Prompt]:
    """What each call was sent. Give it all of a trial's agent calls, from the first turn on.

    For a call whose request was not seen, only the messages that were new to it are known.
    """
    messages: list[Message] = []
    tools: dict[str, dict[str, Any]] = {}
    for call in calls:
        if call.prompt is None:
            yield Prompt(call.input, [])
            continue
        messages += call.input
        tools |= {tool["name"]: tool for tool in call.tool_definitions}
        yield Prompt(
            [message for start, stop in call.prompt for message in messages[start:stop]],
            [tools.get(name, {"name": name}) for name in call.tools or ()],
        )
        if call.output:
            messages.append(call.output)


class PromptPacker:
    """The reverse of `whole_prompts`, for one trial."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._count = 0
        self._tools: dict[str, dict[str, Any]] = {}

    def pack(
        self, call: ModelCall, encoded: Sequence[bytes], tools: Sequence[dict[str, Any]]
    ) -> None:
        """Fills in what the call was sent. `encoded` is the JSON of each message of its prompt."""
        call.input, call.prompt = [], []
        for message in encoded:
            if (number := self._numbers.get(message)) is None:
                number = self._add(message)
                call.input.append(loads(message))
            if call.prompt and call.prompt[-1][1] == number:
                call.prompt[-1][1] += 1
            else:
                call.prompt.append([number, number + 1])
        if call.output:
            self._add(dumps(call.output))
        call.tools = [tool["name"] for tool in tools]
        call.tool_definitions = [tool for tool in tools if self._tools.get(tool["name"]) != tool]
        self._tools |= {tool["name"]: tool for tool in call.tool_definitions}

    def _add(self, message: bytes) -> int:
        self._numbers.setdefault(message, self._count)
        self._count += 1
        return self._count - 1
