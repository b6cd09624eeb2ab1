"""The calls that a vendor's program answers itself, as its exchanges with the model show them.

Those are the calls of its own tools, and any call of an action that it does not pass on.
"""

import re
import time
from collections.abc import Iterable, Iterator, Mapping

from plurai_observability.environments.agent.coding.base import SERVER, VendorHarness
from plurai_observability.environments.agent.views import denial
from plurai_observability.harness.turns.reported_calls import ReportedCall
from plurai_observability.mocks.session import UNFINISHED
from plurai_observability.records.events import Message, ToolEvent
from plurai_observability.records.messages import arguments_of

_ACTION = re.compile(rf"mcp_+{SERVER}_+(.*)")


def _action_name(tool: str) -> str | None:
    return named[1] if (named := _ACTION.fullmatch(tool)) else None


class OwnCalls:
    def __init__(self, harness: VendorHarness) -> None:
        self._needs = {tool: name for name, tools in harness.tools.items() for tool in tools}
        self._waiting: dict[str, ToolEvent] = {}

    def asked(self, message: Message) -> None:
        for call in message.get("tool_calls", ()):
            args = arguments_of(call)
            self._waiting[call["id"]] = ToolEvent(
                turn=1,
                tool=call["function"]["name"],
                args={"unparsed": call["function"]["arguments"]} if args is None else args,
                call_id=call["id"],
                started_at=time.time(),
            )

    def passed_on(self, action: str, arguments: object) -> str | None:
        """The id of the call that became this step. A program may respell the action's name."""

        def likeness(event: ToolEvent) -> tuple[bool, bool]:
            return _action_name(event.tool) == action, event.args == arguments

        calls = [event for event in self._waiting.values() if _action_name(event.tool)]
        return self._waiting.pop(max(calls, key=likeness).call_id).call_id if calls else None

    def answered(self, sent: Iterable[Message], denied: Mapping[str, str]) -> Iterator[ToolEvent]:
        """Ends the calls whose results are in `sent`. Ids may repeat, so the last one counts."""
        results = {each.get("tool_call_id"): each for each in sent}
        for call_id in [call_id for call_id in self._waiting if call_id in results]:
            result = results[call_id]
            text = result["content"]
            failed = ReportedCall(tool="", args={}, call_id=call_id, result=text).seems_failed
            refused = _action_name(self._waiting[call_id].tool) is not None
            yield self._end(call_id, text, failed or "is_error" in result or refused, denied)

    def unanswered(self, denied: Mapping[str, str]) -> list[ToolEvent]:
        """Ends the program's own calls that never got a result. A late action is left out."""
        own = [event for event in self._waiting.values() if not _action_name(event.tool)]
        return [self._end(event.call_id, UNFINISHED, True, denied) for event in own]

    def _end(self, call_id: str, text: str, failed: bool, denied: Mapping[str, str]) -> ToolEvent:
        event = self._waiting.pop(call_id)
        event.result, event.ended_at = text, time.time()
        if reason := denied.get(self._needs.get(event.tool, "")):
            event.status, event.result = "denied", denial(reason) | {"said": text}
        elif failed:
            event.status = "error"
        return event
