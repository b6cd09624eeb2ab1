"""Turns each value that `invoke_agent` returns into the record of its turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from plurai_observability.harness.turns.history import History
from plurai_observability.harness.turns.merge import ToolLedger, infer_times
from plurai_observability.harness.turns.reported_calls import from_trail
from plurai_observability.harness.turns.returned import (
    open_returned,
    read_entries,
    read_interrupt,
    show,
)
from plurai_observability.harness.turns.steps import SeenCall, joined, returned_steps
from plurai_observability.mocks.integration import Returned
from plurai_observability.records.events import AgentSpan, Message, ModelCall, ToolEvent
from plurai_observability.records.messages import (
    Converted,
    UnknownMessage,
    convert_messages,
    text_of,
    without_attachments,
)
from plurai_observability.records.messages.reasoning import split_reasoning
from plurai_observability.util.json import describe, to_text

if TYPE_CHECKING:
    from plurai_observability.harness.turns.own_spans import OwnSpans

_REMEDY = (
    'Return a string, or a dict whose "messages" is a list of messages in a shape that '
    "docs/return-values.md lists."
)


@dataclass(kw_only=True)
class Answer:
    """All of it is clean data."""

    reply: str = ""
    said_before: list[str] = field(default_factory=list)
    agent_state: dict[str, Any] = field(default_factory=dict)
    model_calls: list[ModelCall] = field(default_factory=list)
    tool_calls: list[ToolEvent] = field(default_factory=list)
    interrupt: dict[str, Any] | None = None
    input_context: list[dict[str, Any]] = field(default_factory=list)
    appended_output: list[dict[str, Any]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Faults of the harness, each with its remedy."""


class AnswerReader:
    """Reads the turns of one trial, in order."""

    def __init__(
        self,
        is_mocked: Callable[[str], bool],
        resume_seed: list[Message] | None = None,
    ) -> None:
        self._resume_seed = resume_seed or []
        self._history: History | None = None
        self._ledger = ToolLedger(is_mocked)
        self._unread: list[Message] = []
        self._interrupted = self._ends_with_results = False

    def read(
        self,
        returned: Returned,
        *,
        turn: int,
        user: Message | None,
        seen: list[ToolEvent],
        watched: Sequence[SeenCall] = (),
        spans: Sequence[AgentSpan] = (),
        started_at: float,
        ended_at: float,
    ) -> Answer:
        """Never raises. `seen` is what the mock engine executed this turn, in start order.

        Those very events come back among `tool_calls`, with only their `call_id` filled in.
        """
        answer = Answer()
        messages: list[Converted] = []
        try:
            messages = self._open(returned, user, answer)
        except Exception as error:
            answer.problems.append(_not_understood(returned.value, error))
        state, problems = answer.agent_state, answer.problems
        trail = []
        if state:
            answer.interrupt = read_interrupt(state, problems)
            answer.input_context = read_entries(state, "input_context", "content", problems)
            answer.appended_output = read_entries(state, "appended_output", "text", problems)
            trail = from_trail(state.get("tool_trail") or [], problems)
        self._interrupted = answer.interrupt is not None
        if messages and self._ends_with_results and not self._interrupted:
            _end_with_results(answer, messages)
        steps = returned_steps(messages, self._model_calls(messages))
        steps = joined(steps, watched) if watched else steps
        own_spans = _read_spans(spans)
        from_spans = own_spans.tool_calls() if own_spans else []
        executions = self._ledger.merge(
            turn, seen, steps, trail, from_spans, self._interrupted, problems
        )
        infer_times(steps.steps, executions, started_at, ended_at)
        answer.tool_calls = [execution.event for execution in executions]
        answer.model_calls = [call.record for call in watched]
        answer.model_calls += [s.call for s in steps.steps if s.call and s.seen is None]
        if own_spans:
            answer.model_calls += own_spans.further_model_calls(answer.model_calls)
        if watched or own_spans:
            answer.model_calls.sort(key=_start)
            answer.tool_calls.sort(key=_start)
        return answer

    def _open(self, given: Returned, user: Message | None, answer: Answer) -> list[Converted]:
        """Sets the reply and the state, and returns the turn's messages."""
        returned = open_returned(given.value)
        answer.agent_state = returned.state | given.state
        if returned.text is not None:
            answer.reply, _ = split_reasoning(returned.text)
            return []
        self._history = self._history or History(self._resume_seed)
        asked = convert_messages([user] if user else [])
        said = text_of(asked[0].message) if asked else None
        messages = self._history.take_new(returned.items, said, self._interrupted)
        answer.reply = _reply(messages)
        self._ends_with_results = _are_results(returned.items[-1:])
        answer.said_before = _said_before(messages, answer.reply)
        # The answer to an interrupt may reach the agent as a value rather than as a message.
        if self._interrupted or any(entry.message["role"] == "user" for entry in messages):
            return messages
        return asked + messages

    def _model_calls(self, messages: list[Converted]) -> list[ModelCall]:
        calls = []
        for converted in messages:
            message = converted.message
            if message["role"] == "assistant":
                calls.append(
                    ModelCall(
                        input=self._unread,
                        output=message,
                        reasoning=converted.reasoning,
                        **vars(converted.usage),
                    )
                )
                self._unread = []
            else:
                self._unread.append(without_attachments(message))
        return calls


def _read_spans(spans: Sequence[AgentSpan]) -> "OwnSpans | None":
    if not spans:
        return None
    from plurai_observability.harness.turns.own_spans import OwnSpans

    return OwnSpans(spans)


def _start(call: ModelCall | ToolEvent) -> float:
    return call.started_at


def _are_results(items: Sequence[object]) -> bool:
    """Not so for an answer that holds the results of tools which the provider ran on the way."""
    return {each.message["role"] for each in convert_messages(items)} == {"tool"}


def _end_with_results(answer: Answer, messages: list[Converted]) -> None:
    """The agent shows a tool's result in place of another word from its model."""
    results = takewhile(lambda each: each.message["role"] == "tool", reversed(messages))
    reply = "\n".join(filter(None, [text_of(each.message) for each in results][::-1]))
    # The result of a tool that only delivers structured output is a receipt for the model.
    if (output := answer.agent_state.get("structured_output")) is not None:
        reply = to_text(output)
    if reply:
        answer.reply, answer.said_before = reply, _said_before(messages, "")


def _reply(messages: list[Converted]) -> str:
    """The last assistant text. After a closing empty message, text beside a call is no reply."""
    closed = False
    for converted in reversed(messages):
        message = converted.message
        if message["role"] == "assistant":
            acts = "tool_calls" in message
            if message["content"] and not (closed and acts):
                return str(message["content"])
            closed = closed or not acts
    return ""


def _said_before(messages: list[Converted], reply: str) -> list[str]:
    spoken = (each.message for each in messages if each.message["role"] == "assistant")
    texts = [str(message["content"]) for message in spoken if message["content"]]
    return texts[:-1] if texts and texts[-1] == reply else texts


def _not_understood(returned: object, error: Exception) -> str:
    if not isinstance(error, UnknownMessage):
        what = f"{show(returned)}, and reading it raised {describe(error)}"
    elif error.item is returned:
        what = f"{show(returned)}, which holds no reply"
    else:
        what = f"{show(error.item)} in place of a message"
    return f"invoke_agent returned {what}. {_REMEDY}"
