"""Tool calls as the agent reports them: in its messages, and in `tool_trail`."""

import re
from collections import deque
from dataclasses import dataclass
from typing import Any, get_args

from plurai_observability.harness.turns.returned import show
from plurai_observability.records.events import ToolStatus
from plurai_observability.records.messages import Converted, arguments_of

_STATUSES = get_args(ToolStatus)
# OpenAI's tool messages have no error flag, so agents write the failure into the text.
_ERROR_TEXT = re.compile(
    r"""\s*(\w*(error|exception)\b|\{\s*["'](error["']:(?!\s*(null|none|false))"""
    r"""|status["']:\s*["']error))""",
    re.IGNORECASE,
)


@dataclass(kw_only=True, eq=False)
class ReportedCall:
    tool: str
    args: dict[str, Any]
    call_id: str
    result: Any = None
    status: ToolStatus | None = None
    """None until the call is answered."""
    refusal: dict[str, Any] | None = None
    garbled: bool = False
    """The model's arguments were not a JSON object."""
    asked_by: int = -1
    """The position, in this turn, of the model call that asked for it."""
    times: tuple[float, float] | None = None
    """Its start and end, where a span of the agent's own has measured them."""
    agent: str | None = None
    not_offered: bool = False
    """The model made the tool up, which is the agent's mistake."""
    only_watched: bool = False
    """It shows in a model's answer, and not in anything that the agent returned."""
    listed: bool = False
    """An earlier turn has recorded its execution."""

    @property
    def seems_failed(self) -> bool:
        text_says_so = isinstance(self.result, str) and _ERROR_TEXT.match(self.result)
        return self.status not in ("ok", None) or self.garbled or bool(text_says_so)


def from_messages(messages: list[Converted], waiting: list[ReportedCall]) -> list[ReportedCall]:
    """Each requested call with its result, after those still `waiting` from earlier turns."""
    reports = list(waiting)
    unanswered = _by_id(waiting)
    model_calls = 0
    for converted in messages:
        message = converted.message
        if message["role"] == "assistant":
            asked = [_requested(call, model_calls) for call in message.get("tool_calls", ())]
            reports += asked
            # Ids repeat, so a result belongs to the newest message that used its id.
            unanswered |= _by_id(asked)
            model_calls += 1
        elif message["role"] == "tool":
            call_id, name = message["tool_call_id"], message.get("name")
            if queue := unanswered.get(call_id) or unanswered.get(""):
                report = queue.popleft()
            elif name:
                report = ReportedCall(tool=name, args={}, call_id=call_id, asked_by=model_calls - 1)
                reports.append(report)
            else:
                continue
            report.result = message["content"]
            report.status = "error" if converted.failed else "ok"
    return reports


def from_trail(trail: Any, problems: list[str]) -> list[ReportedCall]:
    if not isinstance(trail, list):
        problems.append(f"tool_trail is {show(trail)}. Return a list with an entry per dispatch.")
        return []
    reports = []
    ids: set[str] = set()
    for number, entry in enumerate(trail, 1):
        if flaw := _flaw(entry):
            problems.append(f"Entry {number} of tool_trail, {show(entry)}, {flaw}.")
            continue
        call_id = "" if entry.get("call_id") is None else str(entry["call_id"])
        if not call_id or call_id in ids:
            flaw = f"repeats the call_id {call_id!r}" if call_id else "has no call_id"
            problems.append(
                f"Entry {number} of tool_trail ({entry['tool']}) {flaw}. "
                "Give each dispatch a call_id of its own."
            )
        ids.add(call_id)
        reports.append(
            ReportedCall(
                tool=entry["tool"],
                args=_trail_arguments(entry.get("args") or {}),
                call_id=call_id,
                result=entry.get("result"),
                status=entry.get("status", "ok"),
                refusal=entry.get("refusal"),
            )
        )
    return reports


def _flaw(entry: Any) -> str | None:
    if not isinstance(entry, dict) or not entry.get("tool") or not isinstance(entry["tool"], str):
        return 'names no tool. Write {"tool", "args", "call_id", "result", "status"}'
    if entry.get("status", "ok") not in _STATUSES:
        return f"has an unknown status. Use one of {', '.join(_STATUSES)}"
    if not isinstance(entry.get("args") or {}, dict | str):
        return "has args that are not a map. Give them by parameter name"
    if not isinstance(entry.get("refusal"), dict | None):
        return 'has a refusal that is not a map. Write {"by": "harness", "reason": ...}'
    return None


def _trail_arguments(args: dict[str, Any] | str) -> dict[str, Any]:
    """A tool loop often logs the JSON text that the model wrote."""
    if isinstance(args, dict):
        return args
    parsed = arguments_of({"function": {"arguments": args}})
    return {"arguments": args} if parsed is None else parsed


def _requested(call: dict[str, Any], asked_by: int) -> ReportedCall:
    args = arguments_of(call)
    return ReportedCall(
        tool=call["function"]["name"],
        args={"arguments": call["function"]["arguments"]} if args is None else args,
        call_id=call["id"],
        garbled=args is None,
        asked_by=asked_by,
    )


def _by_id(reports: list[ReportedCall]) -> dict[str, deque[ReportedCall]]:
    queues: dict[str, deque[ReportedCall]] = {}
    for report in reports:
        queues.setdefault(report.call_id, deque()).append(report)
    return queues
