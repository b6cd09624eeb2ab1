"""A trial's world: an overlay of its own writes on rows that many trials share."""

import copy
import marshal
import os
import threading
from collections.abc import Collection, Iterator, Mapping, MutableMapping
from typing import Any

from plurai_observability.records.scenarios import Changes, Rows

TYPE = "_entity_type"
Row = dict[str, Any]
_ROWS_COPIED_AT_ONCE = 200


class WorldWriteError(ValueError):
    """A write that the world refuses whole."""


class SharedRows(dict[str, Row]):
    """Rows that never change, with an index by type. Made before a fork, it serves every trial."""

    def __init__(self, rows: Mapping[str, Row]) -> None:
        super().__init__(rows)
        self.by_type: dict[Any, Rows] = {}
        for entity_id, row in rows.items():
            self.by_type.setdefault(row.get(TYPE), {})[entity_id] = row


class World:
    """`shared` is never copied or changed. A stored row is replaced on a write, never edited."""

    def __init__(
        self,
        shared: Mapping[str, Row] | None = None,
        seed: Changes | None = None,
        entity_types: Collection[str] = (),
    ) -> None:
        self._shared = shared or {}
        self._entity_types = entity_types
        self._overlay: Changes = {}
        self._seeded: Changes = {}
        # Held while a write is checked and made, since the agent's threads may race.
        self._lock = threading.RLock()
        self.apply(seed or {})
        self._seeded = dict(self._overlay)

    def get_entity(self, entity_id: str | int) -> Row | None:
        row = self._row(entity_id := _as_id(entity_id))
        return None if row is None else _readable(entity_id, row)

    def query(self, entity_type: str, **filters: Any) -> list[Row]:
        rows = self._rows_of(entity_type)
        for name, value in filters.items():
            if name == "id":
                rows = {
                    key: row
                    for key, row in rows.items()
                    if row.get(name, key) in (value, _as_id(value))
                }
            else:
                rows = {key: row for key, row in rows.items() if row.get(name) == value}
        return [_readable(entity_id, row) for entity_id, row in rows.items()]

    @property
    def entities(self) -> "Entities":
        return Entities(self)

    def snapshot(self) -> Rows:
        return {entity_id: _readable(entity_id, row) for entity_id, row in self._rows()}

    def for_seeding(self) -> Rows:
        """Every row as a real dict, for `seed_state`. A large world's are copied only when read."""
        return (
            self.snapshot() if len(self._shared) <= _ROWS_COPIED_AT_ONCE else SeededEntities(self)
        )

    @staticmethod
    def generate_uuid() -> str:
        import uuid

        return str(uuid.UUID(bytes=os.urandom(16), version=4))

    def apply(self, changes: Mapping[str, Mapping[str, Any] | None]) -> Changes:
        """Writes all of `changes` or none, and returns the fields that really changed."""
        if isinstance(changes, SeededEntities) and changes.world is self:
            changes = changes.handed_out()
        if not isinstance(changes, Mapping):
            raise WorldWriteError(
                f"apply() takes {{entity id: fields}}, not a {type(changes).__name__}."
            )
        with self._lock:
            rows = {_as_id(key): self._updated(_as_id(key), row) for key, row in changes.items()}
            made = _differences({key: self._row(key) for key in rows}, rows)
            self._overlay.update(rows)
            return made

    def replace(self, rows: Changes) -> None:
        """Takes whole rows as they are: a final world's, from `written` or an agent's own store."""
        with self._lock:
            for entity_id, row in rows.items():
                before = self._row(entity_id)
                self._overlay[entity_id] = row and _without_id_copy(entity_id, row, before)

    def written(self) -> Changes:
        """The whole row of each entity that differs from the start."""
        with self._lock:
            return {
                entity_id: row
                for entity_id, row in self._overlay.items()
                if not same_value(row, self._start_row(entity_id))
            }

    def changes(self) -> Changes:
        """Only the fields that differ from the start."""
        written = self.written()
        return _differences({key: self._start_row(key) for key in written}, written)

    def ids_of(self, entity_types: Collection[str] | None = None) -> list[str]:
        return [
            entity_id
            for entity_id, row in self._rows()
            if entity_types is None or row.get(TYPE) in entity_types
        ]

    def __contains__(self, entity_id: str | int) -> bool:
        return self._row(_as_id(entity_id)) is not None

    def _row(self, entity_id: str) -> Row | None:
        overlay = self._overlay
        return overlay[entity_id] if entity_id in overlay else self._shared.get(entity_id)

    def _start_row(self, entity_id: str) -> Row | None:
        seeded = self._seeded
        return seeded[entity_id] if entity_id in seeded else self._shared.get(entity_id)

    def _rows(self) -> Iterator[tuple[str, Row]]:
        with self._lock:
            merged = {**self._shared, **self._overlay}
        return ((entity_id, row) for entity_id, row in merged.items() if row is not None)

    def _rows_of(self, entity_type: str) -> Rows:
        """In the order of `_rows`. The caller must not change the result."""
        with self._lock:
            if not isinstance(self._shared, SharedRows):
                self._shared = SharedRows(self._shared)
            shared = self._shared.by_type.get(entity_type, {})
            written = {
                entity_id: row if row and row.get(TYPE) == entity_type else None
                for entity_id, row in self._overlay.items()
                if entity_id in shared or (row and row.get(TYPE) == entity_type)
            }
        if not written:
            return shared
        if any(key in self._shared and key not in shared for key in written):
            # A row has changed its type, and only the whole world knows its place in the order.
            return {key: row for key, row in self._rows() if row.get(TYPE) == entity_type}
        return {key: row for key, row in (shared | written).items() if row is not None}

    def _updated(self, entity_id: str, fields: Mapping[str, Any] | None) -> Row | None:
        if not isinstance(entity_id, str):
            raise WorldWriteError(f"Entity id {entity_id!r} is not text. Pass str(id).")
        if fields is None:
            return None
        if not isinstance(fields, Mapping):
            raise WorldWriteError(
                f"Entity {entity_id!r} was given a {type(fields).__name__}. "
                "Give a map of fields, or None to delete it."
            )
        before = self._row(entity_id)
        row = {**(before or {}), **_copy(_without_id_copy(entity_id, fields, before))}
        if before is None or row.get(TYPE) != before.get(TYPE):
            check_entity_type(entity_id, row, self._entity_types)
        return row


class Entities(Mapping[str, Row]):
    """Every entity, copied only when it is read."""

    def __init__(self, world: World) -> None:
        self.world = world

    def __getitem__(self, entity_id: str) -> Row:
        row = self.world.get_entity(entity_id)
        if row is None:
            raise KeyError(entity_id)
        return row

    def __contains__(self, entity_id: object) -> bool:
        return isinstance(entity_id, str | int) and entity_id in self.world

    def __iter__(self) -> Iterator[str]:
        return iter(self.world.ids_of())

    def __len__(self) -> int:
        return len(self.world.ids_of())

    def copy(self) -> Rows:
        return dict(self)

    def __or__(self, other: Mapping[str, Row]) -> Rows:
        return {**self, **other}

    def __reduce__(self) -> tuple[type[Rows], tuple[Rows]]:
        # A copy or a pickle is plain data, without the world and its lock.
        return dict, (dict(self),)

    def __bool__(self) -> bool:
        return any(map(self.world.__contains__, self.world._shared)) or len(self) > 0


class SeededEntities(dict[str, Row]):
    """A dict of every row, which copies a row when it is first read.

    Until then it holds the world's own row, so every method that gives out rows goes through
    `__getitem__`. Applying it writes only the rows that it handed out, edits included.
    """

    def __init__(self, world: World) -> None:
        self.world = world
        self._stored = dict(world._rows())
        super().__init__(self._stored)

    def __getitem__(self, entity_id: str) -> Row:
        row = super().__getitem__(entity_id := _as_id(entity_id))
        if row is self._stored.get(entity_id):
            row = self[entity_id] = _readable(entity_id, row)
        return row

    def __iter__(self) -> Iterator[str]:
        # Defining this makes dict(self) and {**self} call `__getitem__`.
        return super().__iter__()

    def __or__(self, other: Any) -> Any:
        return {**self, **other}

    def __reduce__(self) -> tuple[type[Rows], tuple[Rows]]:
        return dict, (dict(self),)

    def copy(self) -> Rows:
        return dict(self)

    def handed_out(self) -> Rows:
        return {key: row for key, row in super().items() if row is not self._stored.get(key)}


for _method in ("get", "items", "values", "pop", "popitem", "setdefault", "__eq__"):
    setattr(SeededEntities, _method, getattr(MutableMapping, _method))


def _as_id(entity_id: Any) -> Any:
    """Ids are text, as in JSON, and a tool that takes `1001` means the row "1001"."""
    return str(entity_id) if type(entity_id) is int else entity_id


def check_entity_type(entity_id: str, row: Mapping[str, Any], declared: Collection[str]) -> None:
    entity_type = row.get(TYPE)
    if not isinstance(entity_type, str) or not entity_type:
        raise WorldWriteError(
            f"New entity {entity_id!r} has no {TYPE}. Add one, such as {TYPE}: order."
        )
    if declared and entity_type not in declared:
        raise WorldWriteError(
            f"Entity {entity_id!r} has the undeclared type {entity_type!r}. Use one of "
            f"{', '.join(declared)}, or add it to world_state.entity_types in plurai.config.yaml."
        )


def same_value(left: Any, right: Any) -> bool:
    """Equality as JSON means it: 1 equals 1.0, and neither equals true."""
    if left is right:
        return True
    if type(left) is str:
        return bool(left == right)
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_value(v, right[k]) for k, v in left.items())
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same_value, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _differences(before: Changes, after: Changes) -> Changes:
    found: Changes = {}
    for entity_id, new in after.items():
        old = before[entity_id]
        if old is None or new is None:
            if old is not new:
                found[entity_id] = new
            continue
        fields = {k: v for k, v in new.items() if k not in old or not same_value(v, old[k])}
        fields |= {name: None for name in old if name not in new and old[name] is not None}
        if fields:
            found[entity_id] = fields
    return found


def _without_id_copy(entity_id: str, fields: Mapping[str, Any], before: Row | None) -> Row:
    """A row that was read and written back still carries the `id` that reading added."""
    row = dict(fields)
    if row.get("id") == entity_id and (before is None or "id" not in before):
        del row["id"]
    return row


def _readable(entity_id: str, row: Row) -> Row:
    copied = _copy(row)
    copied.setdefault("id", entity_id)
    return copied


def _copy(row: Row) -> Row:
    try:
        # Ten times as fast as deepcopy. Version 2 keeps no shared references within the copy.
        copied: Row = marshal.loads(marshal.dumps(row, 2))
    except ValueError:
        return copy.deepcopy(row)
    return copied
