"""A span, whichever platform recorded it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from plurai_observability.bridge.trace.reading import Review
from plurai_observability.records.otel import Kind

Record = dict[str, Any]

_THREAD_KEYS = ("thread_id", "session_id", "conversation_id", "threadId", "sessionId")
_TOOL_KEY = re.compile(r"(\D*[._])?tool([._]?call)?([._]?(name|id))?", re.IGNORECASE)
# In the year 5138. A larger number counts in smaller units than seconds.
_LAST_SECOND = 1e11


@dataclass(kw_only=True, eq=False)
class Span:
    trace_id: str
    """Empty when only the span's ancestors can tell."""
    id: str
    parent_id: str = ""
    name: str = ""
    kind: Kind = "step"
    started_at: float = 0.0
    """0 when the record gives no time."""
    input: Any = None
    output: Any = None
    error: str | None = None
    call_id: str = ""
    thread_id: str = ""
    metadata: Record = field(default_factory=dict)
    named_tool: str = ""
    """A tool or a call that its attributes name, in a convention that is not known."""
    reviews: list[Review] = field(default_factory=list)
    order: str = ""
    """Sorts spans that began at the same recorded time, where their records tell."""
    is_read: bool = False
    """Set on a tool's span once its call is part of a turn."""
    children: list["Span"] = field(default_factory=list, repr=False)

    def walk(self, not_under: Kind = "aside") -> Iterator["Span"]:
        """This span and those below it, without asides."""
        stack = [self]
        while stack:
            span = stack.pop()
            if span.kind != "aside":
                yield span
                if span.kind != not_under:
                    stack += reversed(span.children)


def first(record: Mapping[str, Any], *names: str) -> Any:
    return next((record[name] for name in names if record.get(name) not in (None, "")), None)


def text(record: Mapping[str, Any], *names: str) -> str:
    value = first(record, *names)
    return str(value) if isinstance(value, str | int) else ""


def thread_in(metadata: Record) -> str:
    return text(metadata, *_THREAD_KEYS)


def tool_named_in(attributes: Record) -> str:
    return text(attributes, *(key for key in attributes if _TOOL_KEY.fullmatch(key)))


def seconds(time: object) -> float:
    """From ISO 8601, or from a count of seconds or of any thousandth part of them."""
    with suppress(ValueError, OverflowError):
        if isinstance(time, int | float) or re.fullmatch(r"[\d.]+", str(time)):
            count = float(str(time))
            return next((n for n in (count / 1000**k for k in range(4)) if 0 < n < _LAST_SECOND), 0)
        moment = datetime.fromisoformat(str(time))
        count = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        # Exporters write the year 1 or 9999 for "not set".
        return count if 0 < count < _LAST_SECOND else 0.0
    return 0.0
