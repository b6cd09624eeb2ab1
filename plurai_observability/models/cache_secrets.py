"""Keeps secrets out of the model cache, without changing what a replay says where that can be done.

A model often repeats a credential from its request, as a simulated user does with the password in
their scenario. Blanking it would make the replayed agent fail to log in. So the file holds a
reference to its place in the request, and a replay takes it from there:

- `${REQUEST_SECRET_2}` is the third credential that is found in the request.
- `${REQUEST_TEXT_40_52}` is those characters of the redacted request. It stands for a value that
  only the answer labels as a credential, such as one that the request gives in a sentence, and
  for what a `redact:` pattern matches.
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from plurai_observability.records.credentials import NUMBER_FIELD, find_credentials
from plurai_observability.records.events import Message
from plurai_observability.records.redaction import REDACTED, Redactor
from plurai_observability.util.patterns import PatternTimeout

_REFERENCE = re.compile(r"\$\{REQUEST_(?:SECRET_([0-9]{1,9})|TEXT_([0-9]{1,9})_([0-9]{1,9}))\}")
# A shorter value is more likely to stand in the answer by chance than to have been repeated.
_SHORTEST_REPEATED = 3


class RequestSecrets:
    """The credentials in one request: the `known` ones, and whatever looks like one."""

    def __init__(self, messages: list[Message], known: Collection[str]) -> None:
        # A Redactor remembers what it finds. With a new one, only this request counts.
        self._redactor = Redactor(known)
        self.messages = self._redactor.copy(messages)
        """The request's messages without them."""
        self._values = _credentials(messages, known) if self.messages != messages else []
        self._text = "\n".join(_texts(self.messages))

    def hide(self, answer: Message, patterns: Collection[str]) -> Message | None:
        """None if a pattern matches text that the request lacks, which no replay could restore."""
        try:
            matched = _matches(answer, patterns)
        except PatternTimeout:
            return None
        if any(value not in self._text and value not in self._values for value in matched):
            return None
        references = {
            value: f"${{REQUEST_TEXT_{start}_{start + len(value)}}}"
            for value in (*_credentials(answer, ()), *matched)
            if (start := self._text.find(value)) >= 0
        }
        references |= {value: f"${{REQUEST_SECRET_{n}}}" for n, value in enumerate(self._values)}
        if references:
            longest_first = sorted(references, key=len, reverse=True)
            repeated = re.compile("|".join(map(re.escape, longest_first)))
            answer = _replaced(answer, repeated, lambda value: references[value[0]])
        return self._redactor.copy(answer)

    def restore(self, answer: Message) -> Message:
        restored: Message = _replaced(answer, _REFERENCE, self._value_of)
        return restored

    def _value_of(self, reference: re.Match[str]) -> str:
        place, start, end = reference.groups()
        if place is None:
            return self._text[int(start) : int(end)]
        return self._values[int(place)] if int(place) < len(self._values) else REDACTED


def _credentials(data: object, known: Collection[str]) -> list[str]:
    """In the order in which they stand, which is the same on a machine with other credentials."""
    values: list[str] = []
    for whole in _texts(data):
        # A prompt is JSON, and a tool's result in it may be JSON again.
        for text in dict.fromkeys([whole, whole.replace('\\"', '"')]):
            places = {(start, text[start:end]) for start, end in find_credentials(text)}
            places |= {(text.find(value), value) for value in known if value in text}
            for field in re.finditer(NUMBER_FIELD, text):
                places.add((field.end(), text[field.end(1) : field.end()]))
            values += [value for _, value in sorted(places)]
    return [
        value
        for value in dict.fromkeys(values)
        if len(value) >= _SHORTEST_REPEATED and REDACTED not in value
    ]


def _matches(answer: Message, patterns: Collection[str]) -> list[str]:
    """A tool call's id is random, so a pattern would match it only by chance."""
    if not patterns:
        return []
    said = {name: part for name, part in answer.items() if name not in ("role", "tool_calls")}
    calls = [call.get("function") for call in answer.get("tool_calls") or ()]
    redactor = Redactor(patterns=patterns)
    return [value for text in _texts([said, calls]) for value in redactor.matches(text)]


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _texts(item)


def _replaced(data: Any, pattern: re.Pattern[str], by: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(data, dict):
        return {name: _replaced(item, pattern, by) for name, item in data.items()}
    if isinstance(data, list):
        return [_replaced(item, pattern, by) for item in data]
    return pattern.sub(by, data) if isinstance(data, str) else data
