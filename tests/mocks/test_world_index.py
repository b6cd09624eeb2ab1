"""The index by type, and the dict that `seed_state` gets of a large world."""

import copy
import json
import random

from plurai_observability.mocks.world import TYPE, SharedRows, World


def test_a_query_gives_what_a_scan_of_the_whole_world_gives():
    chance = random.Random(3)

    def row():
        return {TYPE: chance.choice("ab"), "n": chance.randrange(2)}

    shared = SharedRows({str(key): row() for key in range(6)})
    for _ in range(100):
        world = World(shared)
        for _ in range(5):
            world.apply({chance.randrange(9): chance.choice([row(), row(), None])})
            rows = world.snapshot().values()
            assert world.query("a", n=1) == [r for r in rows if r[TYPE] == "a" and r["n"] == 1]


def test_a_large_world_is_seeded_as_a_dict_whose_edits_stay_in_the_trial():
    shared = SharedRows({str(key): {TYPE: "t", "tags": []} for key in range(300)})
    before = copy.deepcopy(dict(shared))
    readers = [dict, copy.copy, lambda e: e | {}, lambda e: {} | e, lambda e: dict(e.items())]
    for read in [*readers, lambda e: {"7": e.get("7")}, lambda e: {"7": list(e.values())[7]}]:
        read(World(shared).for_seeding())["7"]["tags"].append("x")
        assert shared == before
    world = World(shared)
    assert json.loads(json.dumps(world.for_seeding())) == world.snapshot()
    entities = world.for_seeding()
    entities["7"]["tags"].append("x")
    assert isinstance(entities, dict) and world.apply(entities) == {"7": {"tags": ["x"]}}
