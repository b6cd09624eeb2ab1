import copy
import uuid
from collections.abc import Mapping

import pytest

import plurai
from plurai import world_state
from plurai_observability.mocks.world import World, WorldWriteError

SHARED = {"a": {"_entity_type": "t", "x": 1, "tags": ["red"]}, "b": {"_entity_type": "t", "x": 2}}


def test_reads_are_copies_with_the_key_as_id(session):
    order = world_state.get_entity("o1")
    assert order == {"_entity_type": "order", "status": "shipped", "total": 40, "id": "o1"}
    order["status"] = "lost"
    assert world_state.get_entity("o1")["status"] == "shipped"
    assert world_state.get_entity("o9") is None


def test_a_rows_own_id_is_kept():
    assert World(seed={"k": {"_entity_type": "t", "id": 7}}).get_entity("k")["id"] == 7


def test_query_matches_exact_values_in_seeding_order_with_new_rows_last(session):
    world_state.apply({"o0": {"_entity_type": "order", "status": "open"}, "o1": {"status": "open"}})
    assert [row["id"] for row in world_state.query("order", status="open")] == ["o1", "o2", "o0"]
    assert world_state.query("order", status="ope") == world_state.query("refund") == []


def test_entities_is_a_mapping_and_the_snapshot_a_dict(session):
    assert isinstance(world_state.entities, Mapping)
    assert not isinstance(world_state.entities, dict)
    snapshot = plurai.world_state_snapshot()
    assert type(snapshot) is dict
    assert snapshot == dict(world_state.entities) == plurai.get_full_state("s1")


def test_a_copy_of_the_entities_is_a_plain_dict(session):
    entities = world_state.entities
    for copied in (copy.deepcopy(entities), entities.copy(), entities | {}):
        assert type(copied) is dict and copied == plurai.world_state_snapshot()


def test_the_context_has_the_scenarios_values_and_its_world(session):
    context = plurai.get_simulation_context()
    assert isinstance(context, plurai.SimulationContext)
    assert context.agent_context == {"customer_id": "c1"}
    assert context.world_state.get_entity("o2")["total"] == 15
    assert uuid.UUID(world_state.generate_uuid()) != uuid.UUID(world_state.generate_uuid())


@pytest.mark.parametrize("row", [{"status": "new"}, "text", {"_entity_type": ""}])
def test_a_refused_write_changes_nothing_and_is_a_harness_fault(session, row):
    with pytest.raises(plurai.HarnessFault, match="'o3'"):
        world_state.apply({"o1": {"status": "lost"}, "o3": row})
    assert world_state.get_entity("o1")["status"] == "shipped"
    assert [fault.owner for fault in session.faults] == ["harness"]


def test_only_declared_types_may_be_written():
    with pytest.raises(WorldWriteError, match=r"undeclared type 'u'.*entity_types"):
        World(entity_types=["t"]).apply({"c": {"_entity_type": "u"}})


def test_changes_list_only_what_differs_from_the_start():
    world = World(SHARED, {"b": {"x": 3}})
    world.apply({"a": world.get_entity("a") | {"x": 5}, "c": {"_entity_type": "t"}})
    world.apply({"b": {"x": 4}})
    world.apply({"b": {"x": 3}})
    assert world.changes() == {"a": {"x": 5}, "c": {"_entity_type": "t"}}
    world.apply({"a": None, "c": None})
    assert world.changes() == {"a": None}


def test_true_is_not_one():
    world = World(SHARED)
    assert world.apply({"a": {"x": 1.0}}) == {}
    assert world.apply({"a": {"x": True}}) == {"a": {"x": True}}


def test_a_write_keeps_key_order_and_never_reaches_the_shared_world():
    world, tags = World(SHARED), ["blue"]
    world.get_entity("a")["tags"].append("green")
    world.apply({"a": {"tags": tags, "x": 9}})
    tags.append("black")
    assert list(world.get_entity("a").items())[1:3] == [("x", 9), ("tags", ["blue"])]
    assert SHARED["a"] == {"_entity_type": "t", "x": 1, "tags": ["red"]}


def test_a_store_record_keeps_an_id_that_is_not_a_copy_of_its_key(session):
    rows = {"t1": {}, "ticket_7": {"id": 7}, "ticket_b": {"id": "b"}, "ticket_o1": {"id": "o1"}}
    plurai.world_state.apply({key: {"_entity_type": "ticket", **row} for key, row in rows.items()})
    records = map(plurai.store_record, plurai.world_state.query("ticket"))
    assert list(records) == list(rows.values())
