"""Names the field in which a request differs from the closest one in the model cache."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from plurai_observability.records.trials import stable_id

_DIGITS = 8
# The headings that `prompts.prompt` writes.
_HEADING = re.compile(r"(?:\A|\n\n)([A-Z]+(?: [A-Z]+){0,5})\n(?=[\"\[{])")


def field_digests(request: dict[str, Any]) -> dict[str, str]:
    """A short digest of each field, in the order in which a difference is looked for."""
    return {name: stable_id(value)[:_DIGITS] for name, value in _fields(request)}


def explain_miss(folder: Path, caller: str, request: dict[str, Any]) -> str:
    """A sentence. `caller` is the digest of the role, scenario and trial that made the request."""
    recordings = []
    with suppress(OSError):
        recordings = _requests_by_caller(folder, folder.stat().st_mtime_ns).get(caller, [])
    if not recordings:
        return (
            "The scenario, the trial or this part of it is new, or the conversation or the model "
            "differs from the recording."
        )
    sent = field_digests(request)
    differences = [_first_difference(sent, recorded) for recorded in recordings]
    if None in differences:
        return "The same request was recorded, but fewer times than it is now sent."
    *_, name = max(filter(None, differences))
    return f"The first field that differs from the recording is {name}."


def _fields(request: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield from ((name, value) for name, value in request.items() if name != "messages")
    for number, message in enumerate(request["messages"]):
        where = f"messages[{number}]"
        content = message.get("content") if isinstance(message, dict) else None
        parts = _HEADING.split(content) if isinstance(content, str) else []
        if len(parts) > 1 and not parts[0]:
            for heading, section in zip(parts[1::2], parts[2::2], strict=True):
                yield f"{where}, under {heading}", section
        else:
            yield where, message


def _first_difference(
    sent: dict[str, str], recorded: dict[str, str]
) -> tuple[int, bool, str] | None:
    """How many fields agree, whether both have the next one, and its name. None if all agree."""
    for agreed, (ours, theirs) in enumerate(zip_longest(sent.items(), recorded.items())):
        if ours != theirs:
            # A field that only the recording has is the difference, not the one that follows it.
            name = theirs[0] if theirs and theirs[0] not in sent else ours[0]
            return agreed, bool(ours and theirs), name
    return None


@lru_cache(maxsize=1)
def _requests_by_caller(folder: Path, changed_at: int) -> dict[str, list[dict[str, str]]]:
    """Reads the folder once for all of a run's misses, and again when `changed_at` differs."""
    requests = defaultdict(list)
    for path in folder.glob("*.json"):
        # A file of the first format has no digests, and a damaged one is reported when it is used.
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            stored = json.loads(path.read_bytes())
            requests[stored["caller"]].append(dict(stored["request"]))
    return requests
