"""The gate in the `mcp` client, with real servers in the trial's own process."""

from pathlib import Path

import pytest

from tests.support.benches import run_bench, scenario, write_bench

pytestmark = pytest.mark.frameworks

HARNESS = """
from mcp.server.fastmcp import FastMCP
from mcp.shared.memory import create_connected_server_and_client_session as connect

import plurai

orders, people = FastMCP("orders"), FastMCP("people")


@orders.tool(name="find")
def find_order(order_id: str) -> str:
    open("REAL", "w").close()


@people.tool(name="find")
def find_person(name: str) -> str:
    open("REAL", "w").close()


plurai.mock("find")(lambda **given: f"found {given}")


async def invoke_agent(payload):
    async with connect(orders) as first, connect(people) as second:
        await first.list_tools()
        await second.list_tools()
        if payload["messages"][0]["content"] == "task":
            try:
                await first.experimental.call_tool_as_task("find", {"order_id": "o1"})
            except plurai.HarnessFault:
                return "Stopped."
        return (await first.call_tool("find", {"order_id": "o1"})).content[0].text
"""


def test_servers_may_share_a_tools_name_and_a_task_does_not_get_past_the_mock():
    bench = write_bench("bench", HARNESS, [scenario("plain"), scenario("task", ["task"])])
    run = run_bench(bench, "--isolation", "reuse", "--concurrency", "1")

    assert run.statuses == {"plain": "passed", "task": "not_valid"}, run.output
    assert run.transcript("plain")["turns"][0]["reply"] == "found {'order_id': 'o1'}"
    assert "as a task" in run.transcript("task")["reason"]
    assert not Path("REAL").exists()
