"""Bounds the history that a model span repeats, so that a trace grows in step with its turns."""

from collections.abc import Sequence

from plurai_observability.records.events import Message
from plurai_observability.util.json import dumps

MOST_MESSAGES = 100
MOST_BYTES = 32_000
"""Of JSON. Neither limit counts the system prompt, or the messages that are new to the call."""
_INSTRUCTION_ROLES = ("system", "developer")


def recent_history(prompt: Sequence[Message], new: Sequence[Message]) -> list[Message]:
    """The prompt, with a marker in place of the oldest history that is over the limits.

    `new` holds those of its messages that no earlier span shows. They are always kept.
    """
    always = {id(message) for message in new}
    opening = next((n for n, each in enumerate(prompt) if not _instructs(each)), len(prompt))
    first_kept, count, size = len(prompt), 0, 0
    while first_kept > opening:
        if id(message := prompt[first_kept - 1]) not in always:
            count, size = count + 1, size + len(dumps(message))
            if count > MOST_MESSAGES or size > MOST_BYTES:
                break
        first_kept -= 1
    older = prompt[opening:first_kept]
    if not older:
        return list(prompt)
    kept = [message for message in older if id(message) in always]
    marker = {
        "role": "system",
        "content": f"[{len(older) - len(kept)} earlier messages are left out of this span. "
        "The model was sent them, and earlier spans of this trace show them.]",
    }
    return [*prompt[:opening], marker, *kept, *prompt[first_kept:]]


def _instructs(message: object) -> bool:
    return isinstance(message, dict) and message.get("role") in _INSTRUCTION_ROLES
