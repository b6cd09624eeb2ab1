"""`store_record`."""

import functools
from collections.abc import Mapping
from typing import Any

from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import HarnessFault, Session, active
from plurai_observability.mocks.world import TYPE, WorldWriteError, check_entity_type
from plurai_observability.records.messages.fields import get


def store_record(
    row: Mapping[str, Any], *, entity_types: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The record that a seeded row stands for: the row without its `_` keys and its `id`.

    `id` stays when it is more than a copy of the row's key, or the row's type declares it.
    `entity_types` defaults to the config's `world_state.entity_types`. A row with no type, or an
    undeclared one, raises HarnessFault.
    """
    if not isinstance(row, Mapping):
        raise HarnessFault(f"store_record() takes one row of the world, not {row!r:.100}.")
    if entity_types is None:
        entity_types = registry.config.world_state.entity_types
    try:
        check_entity_type(row.get("id", "with no id"), row, entity_types)
    except WorldWriteError as error:
        raise HarnessFault(f"store_record(): {error}") from None
    owns_id = "id" in (get(entity_types.get(row[TYPE]), "fields") or ()) or _has_own_id(row)
    return {
        name: value
        for name, value in row.items()
        if not str(name).startswith("_") and (name != "id" or owns_id)
    }


def _has_own_id(row: Mapping[str, Any]) -> bool:
    """As in `ticket_7: {id: 7}`. A key is always text."""
    if not isinstance(row.get("id"), str):
        return True
    session = active.session()
    if session is None:
        return False
    keyed = session.world.get_entity(row["id"])
    if keyed is not None and keyed[TYPE] == row[TYPE]:
        return False
    return (row[TYPE], row["id"]) in _text_ids(session)


@functools.lru_cache(maxsize=1)
def _text_ids(session: Session) -> set[tuple[str, str]]:
    rows = session.world.snapshot().values()
    return {(row[TYPE], row["id"]) for row in rows if isinstance(row["id"], str)}
