import asyncio
import inspect
import types

import pytest
from langchain_core.tools import BaseTool, tool
from pydantic import BaseModel

import plurai
from plurai_observability.mocks.injection import Injector
from plurai_observability.mocks.registry import registry
from plurai_observability.records.config import ToolConfig
from plurai_observability.records.scenarios import Injection

pytestmark = pytest.mark.usefixtures("session")


def get_order(order_id: str, verbose: bool = False):
    """Looks an order up."""
    raise AssertionError("the real tool ran")


def mock_orders():
    @plurai.mock("get_order")
    def handler(order_id):
        if (order := plurai.world_state.get_entity(order_id)) is None:
            raise plurai.MockToolError(f"no order {order_id}")
        return order["status"]

    return handler


def calls():
    return [(e["tool"], e["args"], e["status"], e["result"]) for e in plurai.get_events()]


def test_a_wrapped_tool_is_answered_by_its_mock_and_recorded():
    handler = mock_orders()
    wrapped = plurai.mock_wrap(get_order)
    assert wrapped("o1") == handler("o1") == "shipped"
    assert (wrapped.__name__, wrapped.__doc__) == ("get_order", "Looks an order up.")
    assert inspect.signature(wrapped) == inspect.signature(get_order)
    assert calls() == [("get_order", {"order_id": "o1"}, "ok", "shipped")]
    assert plurai.mock_wrap(get_order, "real") is get_order


def test_wrapping_twice_records_once():
    mock_orders()
    plurai.mock_wrap(plurai.mock_wrap(get_order))("o1")
    assert len(calls()) == 1


def test_a_descriptor_is_filled_from_the_handler_and_from_keywords():
    @plurai.mock("refund", {"returns": {"type": "str"}}, reads_from=["order"])
    def refund(order_id: str, amount: float = 0):
        """Refunds an order."""

    assert registry.descriptors["refund"] == plurai.ToolDescriptor(
        description="Refunds an order.",
        args={"order_id": {"type": "str"}, "amount": {"type": "float", "required": False}},
        returns={"type": "str"},
        reads_from=["order"],
    )
    with pytest.raises(ValueError, match="post_conditions"):
        plurai.mock("refund", writes_to=["order"])(refund)
    with pytest.raises(TypeError, match="no field writes"):
        plurai.mock("refund", writes=["order"])(refund)


def test_a_deliberate_failure_follows_the_error_channel(session):
    mock_orders()
    wrapped = plurai.mock_wrap(get_order, failure=lambda error: f"ERROR {error.message}")
    with pytest.raises(plurai.MockToolError) as raised:
        wrapped("o9")
    assert (raised.value.message, raised.value.case) == ("no order o9", "error_message")
    assert raised.value.response == {"status": "error", "error_message": "no order o9"}
    registry.config.tools["get_order"] = ToolConfig(error_channel="returns")
    assert wrapped("o9") == "ERROR no order o9"
    assert plurai.mock_wrap(get_order)("o9") == {"error": "no order o9"}
    assert {status for _, _, status, _ in calls()} == {"error"}
    assert session.faults == []


def test_wrong_arguments_are_the_agents_and_a_crash_is_the_harnesss(session):
    plurai.mock("get_order")(lambda order_id: 1 / 0)
    wrapped = plurai.mock_wrap(get_order)
    with pytest.raises(plurai.MockToolError, match="missing order_id; unexpected id"):
        wrapped(id="o1")
    assert session.faults == []
    with pytest.raises(plurai.MockToolError) as raised:
        wrapped("o1")
    assert raised.value.case == "handler_error"
    assert [(f.owner, f.error_type) for f in session.faults] == [("harness", "ZeroDivisionError")]


@pytest.mark.parametrize("async_handler", [False, True])
@pytest.mark.parametrize("async_tool", [False, True])
def test_tools_and_handlers_may_each_be_async(async_tool, async_handler):
    async def slowly(order_id):
        await asyncio.sleep(0)
        return plurai.world_state.get_entity(order_id)["total"]

    async def lookup(order_id): ...

    plurai.mock("lookup")(slowly if async_handler else lambda order_id: 40)
    plain = lambda order_id: None  # noqa: E731
    plain.__name__ = "lookup"
    wrapped = plurai.mock_wrap(lookup if async_tool else plain)

    async def agent():
        return await wrapped("o1") if async_tool else wrapped("o1")

    assert asyncio.run(agent()) == 40


class Query(BaseModel):
    order_id: str
    limit: int = 3


class Found(BaseModel):
    count: int


def search(order_id, limit=3): ...


def test_pydantic_schemas_are_detected_and_check_both_ways(session):
    @plurai.mock("search")
    def handler(query: Query) -> Found:
        return {"count": query.limit or "none"}

    wrapped = plurai.mock_wrap(search)
    assert wrapped("o1", "2") == Found(count=2)
    with pytest.raises(plurai.MockToolError, match="Invalid arguments for search"):
        wrapped("o1", "many")
    assert session.faults == []
    with pytest.raises(plurai.MockToolError):
        wrapped("o1", 0)
    assert [fault.owner for fault in session.faults] == ["harness"]


def test_schemas_can_be_given_or_opted_out_of():
    plurai.mock("search", input_schema=Query, output_schema=Found)(
        lambda order_id, limit: {"count": limit}
    )
    assert plurai.mock_wrap(search)("o1", "5") == Found(count=5)

    @plurai.mock("search", input_schema=None, output_schema=None)
    def raw(order_id: Query) -> Found:
        return order_id

    assert plurai.mock_wrap(search)("o1") == "o1"


def test_an_observer_sees_the_real_result_and_writes_the_world():
    def rag_search(question):
        return {"hits": ["a", "b"], "took": 3}

    @plurai.observe("rag_search", capture=lambda result: result["hits"])
    def observer(question, result):
        plurai.world_state.apply({question: {"_entity_type": "search", "hits": result}})

    assert plurai.mock_wrap(rag_search, "observe")("why") == {"hits": ["a", "b"], "took": 3}
    (event,) = plurai.get_events()
    assert event["mode"] == "observe"
    assert event["world_changes"] == {"why": {"_entity_type": "search", "hits": ["a", "b"]}}


def test_apply_mocks_returns_only_what_it_patched():
    mock_orders()
    module = types.SimpleNamespace(get_order=get_order, search=search)
    modes = {"get_order": "mock", "search": "real", "in_a_closure": "mock"}
    assert plurai.apply_mocks(module, modes) == ["get_order"]
    assert (module.get_order("o2"), module.search) == ("open", search)
    with pytest.raises(ValueError, match="has the mode 'fake'"):
        plurai.apply_mocks(module, {"search": "fake"})


class OrderTool(BaseTool):
    name: str = "get_order"
    description: str = "Looks an order up."

    def _run(self, order_id: str):
        raise AssertionError("the real tool ran")


@pytest.mark.parametrize("make", [lambda: tool(get_order), OrderTool])
def test_a_langchain_tool_is_copied_by_mock_wrap_and_changed_by_apply_mocks(make):
    mock_orders()
    real = make()
    wrapped = plurai.mock_wrap(real)
    assert (wrapped.name, wrapped.description) == (real.name, real.description)
    assert (wrapped.args_schema, wrapped.args) == (real.args_schema, real.args)
    assert wrapped.invoke({"order_id": "o1"}) == "shipped"
    with pytest.raises(AssertionError, match="the real tool ran"):
        real.invoke({"order_id": "o1"})
    held = [real]
    plurai.apply_mocks(types.SimpleNamespace(get_order=real), {"get_order": "mock"})
    assert asyncio.run(held[0].ainvoke({"order_id": "o2"})) == "open"
    assert [args["order_id"] for _, args, _, _ in calls()] == ["o1", "o2"]


def test_a_tool_that_handles_its_errors_handles_its_mocks():
    mock_orders()
    real = OrderTool(handle_tool_error=True)
    assert plurai.mock_wrap(real).invoke({"order_id": "o9"}) == "no order o9"


def test_injections_hit_their_call_and_after_lets_the_handler_commit(session):
    @plurai.mock("search")
    def handler(order_id):
        plurai.world_state.apply({order_id: {"status": "seen"}})
        return "real answer"

    injections = [
        Injection(tool="search", call=1, error="down"),
        Injection(tool="search", call=2, error="lost reply", when="after"),
        Injection(tool="search", call=3, replaces_result=True, result=None),
        Injection(tool="search", delay=0.02),
    ]
    session.injector = Injector(injections)
    wrapped = plurai.mock_wrap(search)
    for order_id, message in (("o1", "down"), ("o2", "lost reply")):
        with pytest.raises(plurai.MockToolError, match=message):
            wrapped(order_id)
    assert [row["status"] for row in plurai.world_state.query("order")] == ["shipped", "seen"]
    assert [wrapped("o1"), wrapped("o1")] == [None, "real answer"]
    assert all(e.injected and e.ended_at - e.started_at >= 0.019 for e in session.events)


@pytest.mark.parametrize(
    ("response", "value"),
    [
        ({"status": "success", "content": [1]}, [1]),
        ({"status": "success", "content": None}, None),
        ({"status": "error", "error": {"code": 4}}, {"code": 4}),
        ({"status": "shipped"}, {"status": "shipped"}),
        ("text", "text"),
    ],
)
def test_mock_result_gives_the_value(response, value):
    assert plurai.mock_result(response) == plurai.mock_result(response, "returns") == value


@pytest.mark.parametrize(
    ("response", "case"),
    [
        ({"status": "error", "error": {"message": "no"}}, "error_message"),
        ({"status": "error", "error_message": "no"}, "error_message"),
        ({"status": "refused", "error_message": "no"}, "engine_refusal"),
        ({"status": "handler_error", "error_message": "no"}, "handler_error"),
        ({"status": "odd", "content": "no"}, "drifted_status_with_content"),
    ],
)
def test_mock_result_raises_a_failure(response, case):
    with pytest.raises(plurai.MockToolError) as raised:
        plurai.mock_result(response, "raises")
    error = raised.value
    assert (error.message, error.case, error.response) == ("no", case, response)
