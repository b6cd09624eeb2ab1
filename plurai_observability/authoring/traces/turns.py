"""A recorded conversation as user turns, with each tool call joined to its result."""

import ast
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from plurai_observability.authoring.traces.payloads import is_from, messages_in
from plurai_observability.authoring.traces.spans import Span, as_map, text
from plurai_observability.records.events import Message
from plurai_observability.records.messages import Converted, arguments_of, role_of, text_of
from plurai_observability.util.json import parsed, to_jsonable, to_text


@dataclass(kw_only=True, eq=False)
class Call:
    tool: str
    args: dict[str, Any] | None
    """None when they were not recorded as a map."""
    id: str = ""
    answered: bool = False
    result: Any = None
    failed: bool = False
    shown: str | None = None
    """The result as the model read it."""


@dataclass
class Step:
    """One assistant message."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)


@dataclass
class Turn:
    user: Message | None
    """None for what the agent said before any user did."""
    steps: list[Step] = field(default_factory=list)
    inner_calls: list[Call] = field(default_factory=list)
    """Made from within another tool, as a sub-agent's are."""
    started_at: float = 0.0

    @property
    def words(self) -> str:
        return text_of(self.user) if self.user else ""

    @property
    def calls(self) -> list[Call]:
        return [call for step in self.steps for call in step.calls]

    @property
    def reply(self) -> str:
        return self.steps[-1].text if self.steps and not self.steps[-1].calls else ""


def turns_of(messages: Sequence[Converted]) -> list[Turn]:
    turns = [Turn(None)]
    for each in messages:
        if is_from(each, "user"):
            turns.append(Turn(each.message))
        elif is_from(each, "assistant"):
            calls = [
                Call(tool=call["function"]["name"], args=arguments_of(call), id=call["id"])
                for call in each.message.get("tool_calls", ())
                if call["function"]["name"]
            ]
            turns[-1].steps.append(Step(text_of(each.message), calls))
        else:
            _answer(turns[-1], each)
    return turns if turns[0].steps else turns[1:]


def add_tool_spans(turns: Sequence[Turn], top: Span) -> None:
    """A tool's span has its value before a framework made text of it, and maybe the only copy."""
    outer = set(top.walk(not_under="tool"))
    unmatched = [call for turn in turns for call in turn.calls]
    for span in _tool_spans(top):
        run = _call_of(span)
        if span not in outer:
            turns[-1].inner_calls.append(run)
        elif call := _same_call(run, unmatched):
            unmatched.remove(call)
            if run.answered and not (run.failed and call.answered):
                call.answered, call.result = True, run.result
            call.failed |= run.failed
        else:
            turn = next((t for t in turns[::-1] if t.started_at <= span.started_at), turns[-1])
            turn.steps.insert(len(turn.steps) - bool(turn.reply), Step(calls=[run]))


def _answer(turn: Turn, result: Converted) -> None:
    """Call ids repeat in real conversations, so only a call that still waits can match."""
    call_id, tool = result.message["tool_call_id"], result.message.get("name")
    waiting = [call for step in turn.steps[::-1] for call in step.calls if not call.answered]
    matching = [call for call in waiting if call_id and call.id == call_id] or [
        call for call in waiting if not (call_id and call.id) and tool in (None, call.tool)
    ]
    if matching:
        call = matching[0]
        call.answered, call.failed, call.shown = True, result.failed, text_of(result.message)
        call.result = parsed(call.shown)


def _tool_spans(top: Span) -> list[Span]:
    """In order of time. Two instrumentations of one call nest a span in one of the same name."""
    tools = [span for span in top.walk() if span.kind == "tool" and span.name]
    doubles = {child for span in tools for child in span.children if child.name == span.name}
    return sorted((span for span in tools if span not in doubles), key=lambda s: s.started_at)


def _same_call(run: Call, calls: Sequence[Call]) -> Call | None:
    def candidates() -> Iterator[Callable[[Call], bool]]:
        if run.id:
            yield lambda call: call.id == run.id and call.tool in run.tool
        yield lambda call: call.tool == run.tool and call.args == run.args
        yield lambda call: call.tool == run.tool and not (run.id and call.id)

    return next((call for fits in candidates() for call in calls if fits(call)), None)


def _call_of(span: Span) -> Call:
    call = Call(
        tool=to_jsonable(span.name), args=_arguments(span.input), id=to_jsonable(span.call_id)
    )
    result = to_jsonable(parsed(span.output))
    if role_of(result) == "tool" and (wrapped := messages_in(_with_results(result), "tool")):
        call.id = call.id or wrapped[0].message["tool_call_id"]
        call.failed, result = wrapped[0].failed, parsed(text_of(wrapped[0].message))
    if span.error is not None:
        call.failed, result = True, to_text(result or to_jsonable(span.error))
    call.answered, call.result = result is not None, result
    return call


def _with_results(message: Any) -> Any:
    """A bare list of blocks is one result's content."""
    if not isinstance(content := as_map(message).get("content"), list):
        return message
    result = {"content": content, "id": text(message, "tool_call_id")}
    return {"role": "tool", "content": [{"toolResult": result | {"status": message.get("status")}}]}


def _arguments(recorded: Any) -> dict[str, Any] | None:
    value = parsed(recorded)
    if isinstance(value, str) and value.startswith("{"):
        # LangChain records a tool's input as Python prints it.
        try:
            with warnings.catch_warnings(action="ignore"):
                value = ast.literal_eval(value)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"}:
        value = value["kwargs"]
    return to_jsonable(value) if isinstance(value, dict) else None
