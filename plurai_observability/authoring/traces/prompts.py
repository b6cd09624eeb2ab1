"""Reads a trace's model calls, and tells the agent's conversation from its side calls."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from plurai_observability.authoring.traces.payloads import (
    is_from,
    messages_in,
    reply_in,
    said,
    words_in,
)
from plurai_observability.authoring.traces.spans import Span
from plurai_observability.records.messages import Converted, text_of
from plurai_observability.records.span_attributes import as_map
from plurai_observability.util.json import escape_surrogates

# ReAct agents hand a tool's result to the model as a user's message.
_OBSERVATION = "Observation:"
# smolagents puts this before what the user said, and writes every other user message itself.
_NEW_TASK = "New task:\n"


@dataclass
class Prompt:
    """The conversation as it stood after one model call."""

    messages: list[Converted]
    produced: list[Converted]
    started_at: float


def prompts_under(top: Span) -> list[Prompt]:
    """In order of time. A model call inside a tool belongs to a sub-agent."""
    calls = [span for span in top.walk(not_under="tool") if span.kind == "model"]
    prompts: list[Prompt] = []
    for call in sorted(calls, key=lambda span: span.started_at):
        given, produced = _exchange(call)
        if not user_texts(given):
            if not prompts:
                continue
            # The provider keeps the history, so the call holds only what is new.
            given = prompts[-1].messages + given
        prompts.append(Prompt(given + produced, produced, call.started_at))
    return prompts


def main_prompt(top: Span, words: str, reply: str) -> list[Converted]:
    """The fullest form of the conversation with the user, among routers', titles' and the like."""
    prompts = prompts_under(top)
    produced = {_identity(each) for prompt in prompts for each in prompt.produced}
    words = words.strip()

    def rank(prompt: Prompt) -> tuple[float, ...]:
        texts = [text.strip() for text in user_texts(prompt.messages)]
        return (
            words in texts,
            any(words in text for text in texts),
            any(reply and text_of(each.message) == reply for each in prompt.produced),
            sum(_identity(each) in produced for each in prompt.messages),
            len(prompt.messages),
        )

    return max(reversed(prompts), key=rank).messages if prompts else []


def user_texts(messages: Sequence[Converted]) -> list[str]:
    return [text_of(each.message) for each in messages if is_from(each, "user")]


# A call is read for each of the spans above it.
@functools.lru_cache(maxsize=1024)
def _exchange(call: Span) -> tuple[list[Converted], list[Converted]]:
    given = messages_in(call.input, "user")
    if not given:
        is_text = isinstance(call.input, str) and not as_map(call.input)
        words = (
            escape_surrogates(call.input)
            if is_text and call.input[:2] != "[{"
            else words_in(call.input)
        )
        given = [said("user", words)] if words else []
    produced = messages_in(call.output, "assistant")
    if not produced and (reply := reply_in(call.output)):
        produced = [said("assistant", reply)]
    return _from_people(given), [each for each in produced if not is_from(each, "user")]


def _from_people(messages: list[Converted]) -> list[Converted]:
    """Without the user messages that a framework wrote."""
    has_tasks = any(text.startswith(_NEW_TASK) for text in user_texts(messages)[:1])
    kept: list[Converted] = []
    for each in messages:
        text = text_of(each.message)
        if not is_from(each, "user"):
            kept.append(each)
        elif has_tasks:
            kept += [said("user", text.removeprefix(_NEW_TASK))] * text.startswith(_NEW_TASK)
        elif not (kept and text.startswith(_OBSERVATION)):
            kept.append(each)
    return kept


def _identity(each: Converted) -> Hashable:
    calls = each.message.get("tool_calls", ())
    return each.message["role"], text_of(each.message), tuple(call["id"] for call in calls)
