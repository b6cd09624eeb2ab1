"""Finds this turn's messages in a list that may be the turn alone, or any part of the history."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from plurai_observability.records.events import Message
from plurai_observability.records.messages import (
    Converted,
    convert_messages,
    is_user_turn,
    role_of,
    text_of,
)


class _Mark(NamedTuple):
    """Enough to know a message again after a framework has stored and restored it."""

    id: str | None
    content: tuple[object, ...]

    def same(self, other: "_Mark") -> bool:
        # A message keeps its id when it is edited, as an approval step may do.
        if self.id and other.id:
            return self.id == other.id and self.content[0] == other.content[0]
        return self.content == other.content


class History:
    """Remembers only the newest user message and what followed it, so a turn's work is bounded."""

    def __init__(self, resume_seed: Sequence[Message]) -> None:
        self._user: Converted | None = None
        self._user_position = sys.maxsize
        self._counted: list[Converted] = []
        self._length = 0
        self._ends: list[Converted] = []
        self._remember(convert_messages(resume_seed))

    def take_new(self, items: Sequence[object], said: str | None, resumed: bool) -> list[Converted]:
        """What `items` adds, from the user's message on if it is there.

        `said` is the user's text, None for an opener. `resumed` means that the previous turn ended
        in an interrupt, so this one may have added no user message, or nothing at all.
        """
        known = self._known_length(items)
        position = self._find_user(items, known, said)
        if position is not None:
            new = self._from_user(items, position, known, said, resumed)
        elif known:
            new = self._remember(convert_messages(items[known:]))
        else:
            new = self._without_overlap(convert_messages(items), resumed or said is None)
        self._length, self._ends = len(items), _ends(items, len(items))
        return new

    def _known_length(self, items: Sequence[object]) -> int:
        """How many items the previous turn returned, if these carry on from them."""
        grew = 0 < self._length < len(items)
        same = grew and _marks(_ends(items, self._length)) == _marks(self._ends)
        return self._length if same else 0

    def _find_user(self, items: Sequence[object], known: int, said: str | None) -> int | None:
        """The user's own message, since an agent may prompt itself in that role; or the newest."""
        newest = None
        for position in range(len(items) - 1, known - 1, -1):
            if is_user_turn(items[position]):
                message = convert_messages([items[position]])[-1]
                if text_of(message.message) == said:
                    return position
                newest = position if newest is None else newest
                if self._user and _mark(self._user).same(_mark(message)):
                    break
        return newest

    def _from_user(
        self, items: Sequence[object], position: int, known: int, said: str | None, resumed: bool
    ) -> list[Converted]:
        # Pydantic AI holds the system prompt and the user's message in one item.
        *prompts, user = convert_messages([items[position]])
        following = convert_messages(items[position + 1 :])
        is_own = text_of(user.message) == said
        paused = resumed or said is None
        if not known and self._was_read(user, position, following, is_own, paused):
            self._user_position = position
            return self._remember(self._uncounted(following))
        if resumed and not is_own:
            # A summary in the user's role may have replaced the start of the history.
            counted = {mark for mark in _marks(self._counted) if mark.id}
            following = [message for message in following if _mark(message) not in counted]
        # All that lies between the known items and the user's message is new, such as the result
        # of an earlier call. With nothing known, only the system prompt is sure to be this turn's.
        first = known or position
        while first > known and role_of(items[first - 1]) == "system":
            first -= 1
        before = convert_messages(items[first:position])
        before = [message for message in before if message.message["role"] != "assistant"]
        new = self._remember([*before, *prompts, user, *following])
        self._user_position = position
        return new

    def _was_read(
        self, user: Converted, position: int, following: list[Converted], is_own: bool, paused: bool
    ) -> bool:
        """Whether `user` is an earlier turn's message, rather than the same words said again."""
        if self._user is None or position > self._user_position:
            return False
        if not _mark(self._user).same(_mark(user)):
            return False
        if (user.id and self._user.id) or (paused and not is_own):
            return True
        carries_on = 0 < len(self._counted) < len(following) and _starts(following, self._counted)
        return carries_on and (paused or not is_own)

    def _uncounted(self, messages: list[Converted]) -> list[Converted]:
        remaining = _marks(self._counted)
        new = []
        for message in messages:
            mark = _mark(message)
            if counted := next(filter(mark.same, remaining), None):
                remaining.remove(counted)
            else:
                new.append(message)
        return new

    def _without_overlap(self, messages: list[Converted], paused: bool) -> list[Converted]:
        """With no user message, these are the turn alone or a history trimmed past the user's."""
        spoken = [message for message in messages if message.message["role"] != "system"]
        counted, self._counted = self._counted, spoken.copy()
        for size in range(min(len(counted), len(spoken)), 0, -1):
            if _starts(spoken, counted[-size:], exactly=not paused):
                # An agent may well give the same answer twice.
                repeated = size == len(spoken) and not (paused and spoken[0].id)
                return messages if repeated else spoken[size:]
        return messages

    def _remember(self, messages: list[Converted]) -> list[Converted]:
        for message in messages:
            if message.message["role"] == "user":
                self._user, self._counted = message, []
            else:
                self._counted.append(message)
        return messages


def _mark(converted: Converted) -> _Mark:
    message = converted.message
    calls = [(call["id"], call["function"]["name"]) for call in message.get("tool_calls", ())]
    content = (message["role"], text_of(message), message.get("tool_call_id"), *calls)
    return _Mark(converted.id, content)


def _marks(messages: list[Converted]) -> list[_Mark]:
    return list(map(_mark, messages))


def _ends(items: Sequence[object], length: int) -> list[Converted]:
    """The first and last of `length` items. System messages are skipped, as they may be remade."""
    first = next((index for index in range(length) if role_of(items[index]) != "system"), None)
    ends = () if first is None else (first, length - 1)
    return [message for index in ends for message in convert_messages([items[index]])]


def _starts(messages: list[Converted], start: list[Converted], exactly: bool = False) -> bool:
    pairs = zip(map(_mark, messages), map(_mark, start), strict=False)
    return all(new.same(old) and (not exactly or new.content == old.content) for new, old in pairs)
