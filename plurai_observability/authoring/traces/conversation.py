"""Works out from a trace's spans what the user said and what the agent did.

The span that handled the request knows the user's words best, since a prompt may wrap them in a
template. The model calls know the history and the agent's steps.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from plurai_observability.authoring.traces.payloads import (
    history_in,
    is_from,
    messages_in,
    reply_in,
    said,
    texts_in,
    words_in,
)
from plurai_observability.authoring.traces.prompts import main_prompt, prompts_under, user_texts
from plurai_observability.authoring.traces.spans import Span
from plurai_observability.authoring.traces.turns import ImportedStep, Turn, add_tool_spans, turns_of
from plurai_observability.records.messages import Converted, text_of
from plurai_observability.records.span_attributes import as_map
from plurai_observability.util.json import escape_surrogates, parsed

_OWN_TURN = re.compile(r"(invoke_agent )?turn (\d+)\b")


@dataclass
class _Request:
    """One call of the agent."""

    span: Span
    """Everything that it did is under this span."""
    asked: list[Converted] = field(default_factory=list)
    """Ends in the user's message. Empty when no span recorded the request."""
    output: object = None

    @property
    def words(self) -> str:
        return text_of(self.asked[-1].message) if self.asked else ""


def read_turns(root: Span) -> list[Turn]:
    if own := [span for span in root.walk() if _is_own_turn(span)]:
        return _own_trial(root, own)
    turns: list[Turn] = []
    for request in _requests(root):
        turns = joined(turns, _turns(request))
    return turns


def is_recorded_live(root: Span) -> bool:
    """Whether a `Recorder` made it. A trial has the same turns, and names its run."""
    spans = list(root.walk())
    return any(map(_is_own_turn, spans)) and not any("run_id" in span.metadata for span in spans)


def joined(earlier: list[Turn], later: list[Turn]) -> list[Turn]:
    """Continues a conversation with a request that may repeat all, some or none of it."""
    history = later[:-1]

    def repeats(turns: Sequence[Turn]) -> bool:
        pairs = zip(turns, history, strict=False)
        return all(
            old.words in new.words and bool(old.user) == bool(new.user) for old, new in pairs
        )

    for size in range(min(len(earlier), len(history)), 0, -1):
        if repeats(earlier[-size:]):
            return earlier + later[size:]
    if history and repeats(earlier):
        # The user edited a message or asked for another answer, which drops the turns after it.
        return earlier[: len(history)] + later[-1:] if earlier else later
    return earlier + later


def what_is_lacking(root: Span) -> str:
    """Why a trace has no user turn."""
    spans = list(root.walk())[1:]
    if all(span.input in (None, "", {}, []) for span in spans):
        return (
            "none of its spans has an input. Record message content, and export the inputs "
            "and outputs of every span"
        )
    if any(map(_is_own_turn, spans)):
        return "it is a trial in which no user spoke, such as a pipeline's. Copy its scenario"
    if not any(span.kind == "model" for span in spans):
        return (
            "it has no model call, and no input that reads as a user's message. Export the "
            "whole trace, with its child spans"
        )
    return "no model call's prompt has a user message. Export a trace that a user's message began"


def _is_own_turn(span: Span) -> bool:
    named = _OWN_TURN.match(span.name)
    return span.kind == "step" and named is not None and str(span.metadata.get("turn")) == named[2]


def _own_trial(root: Span, spans: list[Span]) -> list[Turn]:
    """A trial that this product delivered. Its model calls hold only what was new to each."""
    seeds = (span.metadata.get("resume_seed") for span in root.walk())
    turns = turns_of(messages_in(next(filter(None, seeds), None), "user"))
    for span in sorted(spans, key=lambda span: int(span.metadata["turn"])):
        words, reply = _own_words(span.input), reply_in(span.output)
        user = said("user", words).message if words else None
        turns.append(Turn(user, [ImportedStep(reply)] if reply else [], started_at=span.started_at))
        add_tool_spans(turns[-1:], span, exact=True)
    return turns


def _own_words(payload: object) -> str:
    """A map that is no message is a pipeline's inputs."""
    if asked := messages_in(payload, "user"):
        return text_of(asked[-1].message)
    return escape_surrogates(payload) if isinstance(payload, str) and not as_map(payload) else ""


def _requests(root: Span) -> list[_Request]:
    """Several when the trace spans a session, which calls one function for each user turn."""
    found = list(_outermost_requests(root, bool(prompts_under(root))))
    if not found:
        return [_Request(root)]
    names = {re.sub(r"\d+", "", request.span.name) for request in found}
    if len(found) > 1 and len(names) == 1 and len({request.words for request in found}) > 1:
        return found
    return [_Request(root, found[0].asked, found[-1].output)]


def _outermost_requests(root: Span, has_prompts: bool) -> Iterator[_Request]:
    stack = [root]
    while stack:
        span = stack.pop()
        if span.kind != "step":
            continue
        if span.input is not None and (asked := _asked(span, has_prompts)):
            yield _Request(span, asked, span.output)
        else:
            stack += reversed(span.children)


def _asked(span: Span, has_prompts: bool) -> list[Converted]:
    """What this span was asked, if it is the agent and not some helper of it."""
    prompted = {text for prompt in prompts_under(span) for text in user_texts(prompt.messages)}
    if has_prompts and not prompted:
        return []
    messages = messages_in(span.input, "user")
    while messages and not is_from(messages[-1], "user"):
        messages.pop()
    if messages:
        return messages
    texts = [text for text in texts_in(span.input) if text.strip()]
    quoted = [text for text in texts if any(text.strip() in whole for whole in prompted)]
    words = words_in(span.input) or max(
        quoted, key=lambda text: (text in prompted, len(text)), default=""
    )
    if not words and not has_prompts and texts and isinstance(parsed(span.input), str):
        words = texts[0]
    return [*history_in(span.input), said("user", words)] if words else []


def _turns(request: _Request) -> list[Turn]:
    reply = reply_in(request.output)
    returned = messages_in(request.output, "assistant")
    prompt = main_prompt(request.span, request.words, reply)
    if not request.asked:
        messages = prompt
    elif (at := _position(request.words, returned, exact=True)) is not None:
        # The agent returned its whole state. A user message after the request's is its own doing.
        messages = returned[: at + 1] + [m for m in returned[at + 1 :] if not is_from(m, "user")]
    elif (at := _position(request.words, prompt, exact=True)) is not None:
        messages = (request.asked if len(request.asked) > 1 else prompt[: at + 1]) + prompt[
            at + 1 :
        ]
    elif (at := _position(request.words, prompt, exact=False)) is not None:
        history = request.asked[:-1] or prompt[:at]
        messages = history + request.asked[-1:]
        messages += [each for each in prompt[at + 1 :] if not is_from(each, "user")]
    else:
        messages = request.asked + [each for each in returned if not is_from(each, "user")]
    turns = turns_of(messages)
    if not turns:
        return []
    if reply and not turns[-1].reply:
        turns[-1].steps.append(ImportedStep(reply))
    add_tool_spans(_played_here(turns, request.span), request.span)
    return turns


def _position(words: str, messages: Sequence[Converted], *, exact: bool) -> int | None:
    """Of the last user message that is these words, else that holds them, else of the last."""
    texts = {at: text_of(m.message).strip() for at, m in enumerate(messages) if is_from(m, "user")}
    if exact:
        return max((at for at, text in texts.items() if text == words.strip()), default=None)
    holding = [at for at, text in texts.items() if words.strip() in text]
    return max(holding or texts, default=None)


def _played_here(turns: list[Turn], top: Span) -> list[Turn]:
    """Dates the turns that ran under `top`, as opposed to the history that they were given."""
    began: dict[tuple[str, ...], float] = {}
    for prompt in prompts_under(top):
        began.setdefault(tuple(user_texts(prompt.messages)), prompt.started_at)
    heard: tuple[str, ...] = ()
    for turn in turns:
        heard += (turn.words,) if turn.user else ()
        turn.started_at = began.get(heard, 0.0)
    played = [turn for turn in turns[:-1] if turn.started_at] + turns[-1:]
    played[0].started_at = next((span.started_at for span in top.walk() if span.started_at), 0.0)
    return played
