"""`plurai init --from` on the conformance suite's agents, whose real tools write the file REAL."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from plurai_observability.simulation.files.config import load_config
from tests.support.benches import plurai, run_bench, scenario
from tests.support.model_server import ModelServer, calls

pytestmark = pytest.mark.frameworks

AGENTS = Path(__file__).with_name("agents")
DESK_TOOLS = {"get_order", "refund", "close_account", "wire", "weather"}
# Each of these tools is reached in one way only: `track` through a hand-off, `audit` through an
# agent that is used as a tool, and `stock` and `scrap` through an MCP server.
FURTHER_TOOLS = {"track", "audit", "stock", "scrap"}
OPENING = '''
import shop

agents = {}
shop.choosing = lambda **named: agents.update(named)


def track(parcel: str) -> str:
    """Tracks a parcel."""
    return shop.ran("track")


def audit(year: int, deep: bool = False) -> dict:
    """Audits a year."""
    return shop.ran("audit")
'''
ENDINGS = {
    "langgraph": """
planner = create_agent(model, [audit], name="planner")
async def root():
    desk = create_agent(model, [*tools, *await MultiServerMCPClient(
        {"warehouse": shop.MCP_SERVER | {"transport": "stdio"}}).get_tools()], name="desk")
    return create_supervisor([desk, create_agent(model, [track], name="post")], model=model)
""",
    "openai_agents": """
planner.tools = [function_tool(audit)]
billing.tools = [function_tool(track)]
root = agents["desk"].clone(handoffs=[billing], mcp_servers=[warehouse])
billing.handoffs = [root]
""",
    "pydantic_ai": """
planner = Agent(model, tools=[audit])
billing = Agent(model, tools=[track])
root = Agent(model, tools=[*tools, shop.wire, shop.weather, ask_planner],
    toolsets=[warehouse.prefixed("w")],
    output_type=[str, DeferredToolRequests, transfer_to_billing])
""",
    "google_adk": """
planner.tools = [audit]
root = Agent(name="desk", model=model, tools=[*tools, McpToolset(connection_params=connection)],
    sub_agents=[Agent(name="post", model=model, tools=[track])])
""",
    "strands": """
auditor = agent("auditor", [tool(audit)]).as_tool(name="ask_auditor", description="Audits.")
team = Swarm([desk, agent("post", [tool(track), auditor]), agent("store", [MCPClient(
    lambda: stdio_client(StdioServerParameters(**shop.MCP_SERVER)))])])
root = team
def chats():
    return desk("hello")
def uses_a_tool():
    desk.tool.wire(amount=1)
    return desk
""",
}


def write_agent(framework):
    shutil.copy(AGENTS / "warehouse.py", ".")
    shop = (AGENTS / "shop.py").read_text().splitlines(keepends=True)
    Path("shop.py").write_text("".join(x for x in shop if not x.startswith("plurai.mock")))
    agents = (AGENTS / f"on_{framework}.py").read_text()
    Path("mine.py").write_text(OPENING + agents + ENDINGS[framework])


@pytest.mark.parametrize("framework", ENDINGS)
def test_every_tool_gets_a_skeleton_and_nothing_runs(framework):
    write_agent(framework)
    with ModelServer([]) as server:
        done = plurai("init", "bench", "--from", "mine:root", env={"MODEL_URL": server.url})

    assert done.returncode == 0, done.stderr
    expected = DESK_TOOLS | FURTHER_TOOLS
    if framework in ("langgraph", "pydantic_ai"):
        expected |= {"ask_planner"}
        assert "ask_planner calls another agent" in done.stdout
    if framework == "pydantic_ai":
        expected = expected - {"stock", "scrap"} | {"w_stock", "w_scrap"}
    assert set(load_config(Path("bench")).tools) == expected, done.stdout
    harness = Path("bench/simulate.py").read_text()
    assert "def mock_audit(year, deep" in harness
    assert harness.splitlines()[-1].startswith("invoke_agent = plurai.adapt(")
    assert (server.calls, Path("REAL").exists()) == ([], False)


def test_a_callable_agent_is_not_called_and_its_skeletons_answer():
    write_agent("strands")
    with ModelServer([calls("wire", amount=1), "Sent."]) as server:
        environment = {"MODEL_URL": server.url}
        done = plurai("init", "bench", "--from", "mine:desk", env=environment)
        assert (done.returncode, server.calls) == (0, []), done.stderr
        run = run_bench("bench", env=environment)

    (call,) = run.transcript("first")["turns"][0]["tool_calls"]
    assert (run.code, call["result"], Path("REAL").exists()) == (0, "the result of wire", False)


@pytest.mark.parametrize(
    ("factory", "action"), [("chats", "call a model"), ("uses_a_tool", "run the tool 'wire'")]
)
def test_a_factory_that_sets_its_agent_to_work_is_stopped(factory, action):
    write_agent("strands")
    with ModelServer([]) as server:
        done = plurai("init", "bench", "--from", f"mine:{factory}", env={"MODEL_URL": server.url})

    assert (done.returncode, f"would {action}, which was stopped" in done.stderr) == (2, True)
    assert (server.calls, Path("REAL").exists(), Path("bench").exists()) == ([], False, False)


def test_skeletons_from_an_mcp_servers_list_keep_its_schemas():
    shutil.copy(AGENTS / "warehouse.py", ".")
    done = plurai("init", "bench", "--mcp", f"'{sys.executable}' warehouse.py")
    assert "Mocked 2 tools: stock, scrap" in done.stdout, done.stderr
    with Path("bench/simulate.py").open("a") as harness:
        harness.write(
            "from plurai_observability.environments.apps.mcp import list_mcp_tools\n"
            "def reply(messages):\n"
            "    return __import__('json').dumps(list_mcp_tools(plurai.mcp_url()))\n"
        )
    with Path("bench/scenarios/first.yaml").open("a") as file:
        file.write(f"  - {json.dumps(scenario())}\n")

    run = run_bench("bench", "--scenario-id", "s1")

    assert run.code == 0, run.output
    served = {tool["name"]: tool for tool in json.loads(run.transcript()["turns"][0]["reply"])}
    assert served["stock"]["description"] == "Counts an item."
    assert served["stock"]["parameters"]["properties"]["item"]["type"] == "string"
    assert not Path("REAL").exists()
