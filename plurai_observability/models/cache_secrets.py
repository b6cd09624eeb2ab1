"""Keeps secrets out of the model cache, without changing what a replay says where that can be done.

A model often repeats a credential from its request, as a simulated user does with the password in
their scenario. Blanking it would make the replayed agent fail to log in. So the file holds a
reference to its place in the request, and a replay takes it from there.
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from plurai_observability.records.credentials import find_credentials
from plurai_observability.records.events import Message
from plurai_observability.records.redaction import REDACTED, Redactor

_REFERENCE = re.compile(r"\$\{REQUEST_SECRET_([0-9]{1,9})\}")
# A shorter value is more likely to stand in the answer by chance than to have been repeated.
_SHORTEST_REPEATED = 4


class RequestSecrets:
    """The credentials in one request: the `known` ones, and whatever looks like one."""

    def __init__(self, messages: list[Message], known: Collection[str]) -> None:
        # A Redactor remembers what it finds. With a new one, only this request counts.
        self._redactor = Redactor(known)
        self.messages = self._redactor.copy(messages)
        """The request's messages without them."""
        texts = _texts(messages) if self.messages != messages else ()
        self._values = list(dict.fromkeys(each for text in texts for each in _found(text, known)))

    def hide(self, answer: Message) -> Message:
        if self._values:
            longest_first = sorted(self._values, key=len, reverse=True)
            repeated = re.compile("|".join(map(re.escape, longest_first)))
            answer = _replaced(answer, repeated, self._reference_to)
        return self._redactor.copy(answer)

    def restore(self, answer: Message) -> Message:
        restored: Message = _replaced(answer, _REFERENCE, self._value_of)
        return restored

    def _reference_to(self, value: re.Match[str]) -> str:
        return f"${{REQUEST_SECRET_{self._values.index(value[0])}}}"

    def _value_of(self, reference: re.Match[str]) -> str:
        place = int(reference[1])
        return self._values[place] if place < len(self._values) else REDACTED


def _found(text: str, known: Collection[str]) -> list[str]:
    """In the order in which they stand, which is the same on a machine with other credentials."""
    places = {(start, text[start:end]) for start, end in find_credentials(text)}
    places |= {(text.find(value), value) for value in known if value in text}
    return [value for _, value in sorted(places) if len(value) >= _SHORTEST_REPEATED]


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
