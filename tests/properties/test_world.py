"""The overlay behaves as a plain dict of rows would."""

from copy import deepcopy

import pytest

from plurai_observability.mocks.world import TYPE, World, WorldWriteError

IDS = ["a", "b", "c", "d", "é"]
VALUES = [0, 1, "1", "", None, [], [1], {"x": [2]}]


def fields(chance):
    names = chance.sample(["status", "total", "id"], chance.randrange(3))
    return {name: deepcopy(chance.choice(VALUES)) for name in names}


def row(chance):
    return {TYPE: chance.choice(["order", "user"]), **fields(chance)}


def write(chance, rows):
    """Some deletions, new rows and updates that suit these rows."""
    return {
        key: None if chance.random() < 0.25 else fields(chance) if key in rows else row(chance)
        for key in chance.sample(IDS, chance.randrange(4))
    }


def applied(rows, changes):
    merged = rows | {k: new and rows.get(k, {}) | new for k, new in changes.items() if new != {}}
    return deepcopy({key: found for key, found in merged.items() if found is not None})


def as_read(rows):
    return {key: {"id": key} | found for key, found in rows.items()}


def without_nulls(rows):
    """A change to null stands for a field that is gone, too."""
    return {key: {k: v for k, v in each.items() if v is not None} for key, each in rows.items()}


def scribble(value):
    for inner in list(value.values() if isinstance(value, dict) else value):
        if isinstance(inner, dict | list):
            scribble(inner)
    value.clear()


def test_any_history_of_writes_matches_a_plain_dict(chance):
    for _ in range(60):
        shared = {key: row(chance) for key in chance.sample(IDS, 3)}
        untouched, seed = deepcopy(shared), write(chance, shared)
        start = rows = applied(shared, seed)
        world = World(shared, seed)
        for _ in range(12):
            changes = write(chance, rows)
            if chance.random() < 0.2:
                with pytest.raises(WorldWriteError):
                    world.apply(changes | {"new": {"has": "no type"}})
            else:
                rows = applied(rows, changes)
                world.apply(changes)
            scribble(changes)
            scribble(world.snapshot())

            assert world.snapshot() == dict(world.entities) == as_read(rows)
            orders = [found for found in world.snapshot().values() if found[TYPE] == "order"]
            assert world.query("order") == orders
            assert world.apply(world.snapshot()) == {}
            assert without_nulls(applied(start, world.changes())) == without_nulls(rows)

        rebuilt = World(start)
        rebuilt.replace(world.written())
        assert rebuilt.snapshot() == as_read(rows)
        assert shared == untouched
