import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.prompt_values import ChatPromptValue

import plurai
from plurai_observability.mocks.registry import registry
from plurai_observability.records.config import BenchConfig, EntityType, WorldConfig
from tests.harness.turns.turns import user

ROW = {"_entity_type": "order", "_note": "x", "id": "o1", "total": 40}


def test_a_store_record_drops_the_routing_keys_and_leaves_the_row_alone():
    row = dict(ROW)
    assert plurai.store_record(row, entity_types={"order": {}}) == {"total": 40}
    assert plurai.store_record(row) == {"total": 40}
    assert row == ROW


def test_an_id_that_the_type_declares_belongs_to_the_record():
    types = {"order": {"fields": {"id": "str", "total": "int"}}}
    assert plurai.store_record(ROW, entity_types=types) == {"id": "o1", "total": 40}


@pytest.mark.parametrize(
    ("row", "named"),
    [({"id": "o1"}, "has no _entity_type"), (ROW, "undeclared type 'order'"), (None, "not None")],
)
def test_a_row_of_no_known_type_is_a_harness_fault(row, named):
    with pytest.raises(plurai.HarnessFault, match=named):
        plurai.store_record(row, entity_types={"ticket": {}})


def test_entity_types_default_to_the_configs(monkeypatch):
    world = WorldConfig(entity_types={"order": EntityType(fields={"id": "str"})})
    monkeypatch.setattr(registry, "config", BenchConfig(world_state=world))
    assert plurai.store_record(ROW) == {"id": "o1", "total": 40}
    with pytest.raises(plurai.HarnessFault, match="Use one of order"):
        plurai.store_record({"_entity_type": "ticket"})


@pytest.mark.parametrize("wrap", [list, lambda messages: ChatPromptValue(messages=messages)])
def test_input_context_is_only_the_injected_text_in_order(wrap):
    received = [
        SystemMessage("You are helpful."),
        SystemMessage("Memory: likes tea"),
        HumanMessage("hi"),
        AIMessage("Hello", tool_calls=[{"id": "c", "name": "f", "args": {}}]),
        ToolMessage("result", tool_call_id="c"),
        HumanMessage(" \n"),
        HumanMessage("Cart: 2 items"),
    ]
    assert plurai.model_input_context(wrap(received), [user("hi")], source="store") == [
        {"source": "store", "content": "Memory: likes tea"},
        {"source": "store", "content": "Cart: 2 items"},
    ]


@pytest.mark.parametrize(
    "content", ["Doc: this\n\nhi", "hi\nDoc: this", [{"type": "text", "text": "Doc: this"}, "hi"]]
)
def test_the_users_words_are_left_out_of_a_message_that_was_added_to(content):
    entries = plurai.model_input_context([user(content)], [user("hi")], source="rag")
    assert entries == [{"source": "rag", "content": "Doc: this"}]


def test_input_that_is_not_messages_is_a_harness_fault():
    with pytest.raises(plurai.HarnessFault, match="two message lists"):
        plurai.model_input_context({"memory": "x"}, [], source="store")
