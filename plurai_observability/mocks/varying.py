"""Takes out of a text what differs between two plays of the same trial."""

from collections.abc import Sequence

_IGNORED = "<ignored>"


def without_varying(
    text: str, thread_id: str | None, patterns: Sequence[str]
) -> tuple[str, list[str]]:
    """The text with a mark in place of the thread id and each match, and what was replaced."""
    taken = []
    if thread_id and thread_id in text:
        taken, text = [thread_id], text.replace(thread_id, _IGNORED)
    for pattern in patterns:
        from plurai_observability.util.patterns import compile_pattern

        spans = [span for span in compile_pattern(pattern).spans(text) if span[0] < span[1]]
        taken += [text[start:end] for start, end in spans]
        for start, end in reversed(spans):
            text = text[:start] + _IGNORED + text[end:]
    return text, taken
