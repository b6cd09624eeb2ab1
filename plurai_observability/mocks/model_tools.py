"""What a model that plays a tool is shown of the world, and what it may write."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from plurai_observability.mocks.world import TYPE, Row, WorldWriteError
from plurai_observability.records.config import ToolDescriptor
from plurai_observability.records.scenarios import Changes, Rows
from plurai_observability.util.json import to_json, to_jsonable

# About 10,000 tokens, which is paid for on every call.
SHOWN_CHARACTERS = 40_000


def rows_to_show(
    entities: Mapping[str, Row], descriptor: ToolDescriptor, args: dict[str, Any]
) -> tuple[Rows, int]:
    """The rows of the tool's types, or of all types, and how many did not fit.

    Those that the arguments name come first, then those that share a value with them.
    """
    types = {entry.partition(".")[0] for entry in descriptor.reads_from + descriptor.writes_to}
    rows = dict(entities)
    # `reads_from` may name a database or a service, which narrows nothing.
    rows = {key: row for key, row in rows.items() if row.get(TYPE) in types} or rows
    mentioned = set(_leaves(args))

    def distance(key: str) -> tuple[bool, int]:
        return key.casefold() not in mentioned, -len(mentioned.intersection(_leaves(rows[key])))

    shown: Rows = {}
    room = SHOWN_CHARACTERS
    for key in sorted(rows, key=distance):
        row = to_jsonable(rows[key])
        room -= len(to_json({key: row}))
        if room < 0 and shown:
            break
        shown[key] = row
    return shown, len(rows) - len(shown)


def check_writes(
    writes: Changes, writes_to: Sequence[str], row_of: Callable[[str], Row | None]
) -> None:
    """Raises WorldWriteError. An entry of `writes_to` is an entity type, or `type.field`."""
    for key, fields in writes.items():
        before = row_of(key)
        if before is None and not (fields or {}).get(TYPE):
            raise WorldWriteError(f"there is no record {key!r}, and a new one needs {TYPE}")
        kind = (before or fields or {}).get(TYPE)
        if fields and fields.get(TYPE, kind) != kind:
            raise WorldWriteError(f"record {key!r} is a {kind}, and its {TYPE} cannot change")
        if kind in writes_to:
            continue
        if before is None or fields is None:
            outside = [f"{kind}"]
        else:
            changed = (name for name, value in fields.items() if before.get(name) != value)
            outside = [path for name in changed if (path := f"{kind}.{name}") not in writes_to]
        if outside:
            allowed = ", ".join(writes_to) or "empty"
            raise WorldWriteError(
                f"it writes to {outside[0]} ({key!r}), outside writes_to, which is {allowed}"
            )


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value).casefold()
