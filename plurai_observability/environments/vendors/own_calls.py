"""The calls of a vendor program's own tools, as its exchanges with the model show them."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping

from plurai_observability.environments.seats import denial
from plurai_observability.environments.vendors.base import SERVER, VendorHarness
from plurai_observability.harness.answers.sightings import Sighting
from plurai_observability.records.events import Message, ToolEvent
from plurai_observability.records.messages import Converted, arguments_of
from plurai_observability.world.session import UNFINISHED

_ACTION = re.compile(rf"mcp_+{SERVER}_+(.*)")


def action_name(tool: str) -> str | None:
    return named[1] if (named := _ACTION.fullmatch(tool)) else None


class OwnCalls:
    def __init__(self, harness: VendorHarness) -> None:
        self._needs = {tool: name for name, tools in harness.tools.items() for tool in tools}
        self._waiting: dict[str, ToolEvent] = {}

    def asked(self, message: Message) -> None:
        for call in message.get("tool_calls", ()):
            if action_name(tool := call["function"]["name"]) is None:
                args = arguments_of(call)
                self._waiting[call["id"]] = ToolEvent(
                    turn=1,
                    tool=tool,
                    args={"unparsed": call["function"]["arguments"]} if args is None else args,
                    call_id=call["id"],
                    started_at=time.time(),
                )

    def answered(self, sent: Iterable[Converted], denied: Mapping[str, str]) -> Iterator[ToolEvent]:
        """Those whose results are among these messages. Ids may repeat, so the last one counts."""
        results = {each.message.get("tool_call_id"): each for each in sent}
        for call_id in [call_id for call_id in self._waiting if call_id in results]:
            result = results[call_id]
            text = result.message["content"]
            failed = Sighting(tool="", args={}, call_id=call_id, result=text).seems_failed
            yield self._end(call_id, text, failed or result.failed, denied)

    def unanswered(self, denied: Mapping[str, str]) -> list[ToolEvent]:
        """What was left when the program ended."""
        return [self._end(call_id, UNFINISHED, True, denied) for call_id in list(self._waiting)]

    def _end(self, call_id: str, text: str, failed: bool, denied: Mapping[str, str]) -> ToolEvent:
        event = self._waiting.pop(call_id)
        event.result, event.ended_at = text, time.time()
        if reason := denied.get(self._needs.get(event.tool, "")):
            event.status, event.result = "denied", denial(reason) | {"said": text}
        elif failed:
            event.status = "error"
        return event
