"""A recorded conversation as user turns, with each tool call joined to its result."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from plurai_observability.authoring.traces.payloads import is_from, messages_in
from plurai_observability.authoring.traces.prompts import prompts_under
from plurai_observability.authoring.traces.spans import Span, text
from plurai_observability.bridge.trace.reading import Review
from plurai_observability.records.events import Message
from plurai_observability.records.messages import Converted, arguments_of, role_of, text_of
from plurai_observability.records.span_attributes import as_map
from plurai_observability.util.json import parsed, to_jsonable, to_text

# Instrumentation often keeps a tool's arguments under one of these keys.
_ARGUMENT_BOXES = ("input", "inputs", "args", "arguments", "kwargs", "tool_input", "parameters")
_NAMED_LIKE_A_TOOL = re.compile(
    r"(execute|call|run|running|invoke)[ _.-]?tool\b|tool(s/call|[ _.-]?call)?\s*[ .:/]|.*\.tool$",
    re.IGNORECASE,
)


@dataclass(kw_only=True, eq=False)
class Call:
    tool: str
    args: dict[str, Any] | None
    """None when they were not recorded as a map."""
    has_unread_args: bool = False
    """Its span has an input that is no map of arguments."""
    id: str = ""
    answered: bool = False
    result: Any = None
    failed: bool = False
    shown: str | None = None
    """The result as the model read it."""


@dataclass
class ImportedStep:
    """One assistant message."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)


@dataclass
class Turn:
    user: Message | None
    """None for what the agent said before any user did."""
    steps: list[ImportedStep] = field(default_factory=list)
    inner_calls: list[Call] = field(default_factory=list)
    """Made from within another tool, as a sub-agent's are."""
    started_at: float = 0.0
    reviews: list[Review] = field(default_factory=list)
    """Those of the trace in which the turn was played."""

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
            turns[-1].steps.append(ImportedStep(text_of(each.message), calls))
        else:
            _answer(turns[-1], each)
    return turns if turns[0].steps else turns[1:]


def add_tool_spans(turns: Sequence[Turn], top: Span, *, exact: bool = False) -> None:
    """A tool's span has its value before a framework made text of it, and maybe the only copy.

    With `exact`, a span's input is known to be the call's arguments, with nothing around them.
    """
    outer = set(top.walk(not_under="tool"))
    unmatched = [call for turn in turns for call in turn.calls]
    produced = [each for prompt in prompts_under(top) for each in prompt.produced]
    asked = [call.args for turn in turns_of(produced) for call in turn.calls]
    asked += [call.args for call in unmatched]
    for span in _tool_spans(top):
        span.is_read, run = True, _call_of(span)
        if not exact and run.args not in asked:
            run.args = _unboxed(run.args)
        run.has_unread_args = run.args is None and span.input not in (None, "")
        if span not in outer:
            turns[-1].inner_calls.append(run)
        elif call := _same_call(run, unmatched):
            unmatched.remove(call)
            if run.answered and not (run.failed and call.answered):
                call.answered, call.result = True, run.result
            call.failed |= run.failed
            call.args = run.args if call.args is None else call.args
        else:
            turn = next((t for t in turns[::-1] if t.started_at <= span.started_at), turns[-1])
            turn.steps.insert(len(turn.steps) - bool(turn.reply), ImportedStep(calls=[run]))


def unread_tool_spans(root: Span, turns: Sequence[Turn]) -> Iterator[str]:
    """Says, of each span that is or may be a tool's and that no turn holds, why that is so."""
    calls = [call for turn in turns for call in turn.calls + turn.inner_calls]
    answered = {call.tool for call in calls if call.answered}
    for span in root.walk():
        if span.kind == "tool" and not span.name:
            yield f"the tool span {span.id} is left out, since it names no tool"
    for span in _tool_spans(root):
        if not span.is_read:
            yield f"the tool span {span.name!r} is left out, since it belongs to no user turn"
    for span in root.walk(not_under="tool"):
        label = f"{span.name} {span.named_tool}"
        is_likely = _NAMED_LIKE_A_TOOL.match(span.name) or span.named_tool
        if span.kind != "step" or not is_likely or any(tool in label for tool in answered):
            continue
        if all(each.kind == "step" for each in span.walk()):
            yield f"the span {span.name!r} is left out: it looks like a tool's, but is untyped"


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
    """A list of Bedrock's blocks is one result's content."""
    content = as_map(message).get("content")
    if not (isinstance(content, list) and content):
        return message
    if not all(as_map(each).keys() in ({"text"}, {"json"}) for each in content):
        return message
    result = {"content": content, "toolUseId": text(message, "tool_call_id")}
    return {"role": "tool", "content": [{"toolResult": result | {"status": message.get("status")}}]}


def _unboxed(args: dict[str, Any] | None) -> dict[str, Any] | None:
    if args and len(args) == 1 and (key := next(iter(args))) in _ARGUMENT_BOXES:
        inner = _arguments(args[key])
        # LangSmith keeps an input that is no map under `input`, which is then no parameter's name.
        return inner if inner is not None or key == "input" else args
    return args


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
        # Arguments that were given by position have no names.
        value = value["kwargs"] or (None if value["args"] else {})
    elif isinstance(value, dict) and value.get("type") == "tool_call" and "args" in value:
        value = value["args"]
    return to_jsonable(value) if isinstance(value, dict) else None
