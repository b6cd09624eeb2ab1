"""`store_record`."""

from collections.abc import Mapping
from typing import Any

from plurai_observability.harness import current
from plurai_observability.records.messages.fields import get
from plurai_observability.world.faults import HarnessFault
from plurai_observability.world.state import TYPE, WorldWriteError, check_entity_type


def store_record(
    row: Mapping[str, Any], *, entity_types: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The record that a seeded row stands for: the row without its `_` keys and its `id`.

    `id` stays when the row's type declares it as a field. `entity_types` defaults to the config's
    `world_state.entity_types`. A row with no type, or an undeclared one, raises HarnessFault.
    """
    if not isinstance(row, Mapping):
        raise HarnessFault(f"store_record() takes one row of the world, not {row!r:.100}.")
    if entity_types is None:
        entity_types = current.config().world_state.entity_types
    try:
        check_entity_type(row.get("id", "with no id"), row, entity_types)
    except WorldWriteError as error:
        raise HarnessFault(f"store_record(): {error}") from None
    owns_id = "id" in (get(entity_types.get(row[TYPE]), "fields") or ())
    return {
        name: value
        for name, value in row.items()
        if not str(name).startswith("_") and (name != "id" or owns_id)
    }
