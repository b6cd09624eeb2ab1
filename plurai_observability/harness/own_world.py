"""Takes the final world from a harness that keeps a store of its own."""

import json
from collections.abc import Mapping

from plurai_observability.mocks.session import HarnessFault
from plurai_observability.mocks.world import (
    TYPE,
    World,
    WorldWriteError,
    check_entity_type,
)
from plurai_observability.records.config import WorldConfig
from plurai_observability.records.scenarios import Changes
from plurai_observability.util.json import describe


def adopt_snapshot(world: World, snapshot: object, config: WorldConfig) -> None:
    """The snapshot stands for every row of the owned types.

    With none declared, an agent's own world is all there is, and a mock's world gains the rows.
    """
    rows = _checked(snapshot, config)
    owns_all = config.owner != "mock" and not config.owned_types
    gone: Changes = dict.fromkeys(world.ids_of(None if owns_all else config.owned_types))
    world.replace(gone | rows)


def _checked(snapshot: object, config: WorldConfig) -> Changes:
    if not isinstance(snapshot, Mapping) or not all(
        isinstance(row, Mapping) for row in snapshot.values()
    ):
        raise HarnessFault(
            f"world_snapshot() returned {describe(snapshot):.200}. Return {{entity id: fields}}."
        )
    try:
        plain = {entity_id: dict(row) for entity_id, row in snapshot.items()}
        rows = json.loads(json.dumps(plain, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise HarnessFault(
            f"world_snapshot() returned a value that JSON cannot hold: {error}. "
            "Convert it to text or a number."
        ) from None
    for entity_id, row in rows.items():
        try:
            check_entity_type(entity_id, row, config.entity_types)
        except WorldWriteError as error:
            raise HarnessFault(
                f"world_snapshot() returned a row that is refused. {error}"
            ) from None
        if config.owned_types and row[TYPE] not in config.owned_types:
            raise HarnessFault(
                f"world_snapshot() returned {entity_id!r} of the type {row[TYPE]!r}, which the "
                "mock owns. Leave the row out, or add the type to world_state.owned_types."
            )
    return dict(rows)
