"""Turns each value that `invoke_agent` returns into the record of its turn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from plurai_observability.harness.turns.history import History
from plurai_observability.harness.turns.merge import ToolLedger, infer_times
from plurai_observability.harness.turns.reported_calls import from_trail
from plurai_observability.harness.turns.returned import (
    open_returned,
    read_entries,
    read_interrupt,
    show,
)
from plurai_observability.mocks.integration import Returned
from plurai_observability.records.events import Message, ModelCall, ToolEvent
from plurai_observability.records.messages import (
    Converted,
    UnknownMessage,
    convert_messages,
    text_of,
)
from plurai_observability.util.json import describe

_REMEDY = (
    'Return a string, or a dict whose "messages" is a list of LangChain, OpenAI or Anthropic '
    "messages."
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
        self, is_mocked: Callable[[str], bool], resume_seed: list[Message] | None = None
    ) -> None:
        self._resume_seed = resume_seed or []
        self._history: History | None = None
        self._ledger = ToolLedger(is_mocked)
        self._unread: list[Message] = []
        self._interrupted = False

    def read(
        self,
        returned: Returned,
        *,
        turn: int,
        user: Message | None,
        seen: list[ToolEvent],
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
        answer.model_calls = self._model_calls(messages)
        self._interrupted = answer.interrupt is not None
        executions = self._ledger.merge(turn, seen, messages, trail, self._interrupted, problems)
        answer.tool_calls = [execution.event for execution in executions]
        infer_times(answer.model_calls, executions, started_at, ended_at)
        return answer

    def _open(self, given: Returned, user: Message | None, answer: Answer) -> list[Converted]:
        """Sets the reply and the state, and returns the turn's messages."""
        returned = open_returned(given.value)
        answer.agent_state = returned.state | given.state
        if returned.text is not None:
            answer.reply = returned.text
            return []
        self._history = self._history or History(self._resume_seed)
        asked = convert_messages([user] if user else [])
        said = text_of(asked[0].message) if asked else None
        messages = self._history.take_new(returned.items, said, self._interrupted)
        answer.reply = _reply(messages)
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
                calls.append(ModelCall(input=self._unread, output=message, **vars(converted.usage)))
                self._unread = []
            else:
                self._unread.append(_without_file_data(message))
        return calls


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


def _without_file_data(message: Message) -> Message:
    """Names each attachment in place of its bytes, which would swell every trace."""
    if isinstance(message["content"], str):
        return message
    return {**message, "content": "\n".join(map(_part_text, message["content"]))}


def _part_text(part: dict[str, Any]) -> str:
    kind = part.get("type")
    if kind == "text":
        return str(part["text"])
    name = part["file"].get("filename") if isinstance(part.get("file"), dict) else None
    return f"[file: {name}]" if name else f"[{str(kind).removesuffix('_url')}]"


def _not_understood(returned: object, error: Exception) -> str:
    if not isinstance(error, UnknownMessage):
        what = f"{show(returned)}, and reading it raised {describe(error)}"
    elif error.item is returned:
        what = f"{show(returned)}, which holds no reply"
    else:
        what = f"{show(error.item)} in place of a message"
    return f"invoke_agent returned {what}. {_REMEDY}"
