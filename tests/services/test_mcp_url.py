"""`plurai.mcp_url`, through the real MCP client."""

import json
import sys

import pytest

from plurai_observability.environments.apps.mcp import list_mcp_tools
from plurai_observability.util.errors import UsageError
from plurai_observability.wire.mcp import answer_mcp
from tests.support.benches import run_bench, scenario, write_bench

# The client has a process of its own, in which nothing of ours can answer for the server.
CLIENT = """
import asyncio, json, sys
from mcp import Client

async def ask(url, tool, arguments):
    async with Client(url) as client:
        answer = await (client.call_tool(tool, arguments) if tool else client.list_tools())
    return answer.model_dump(by_alias=True, mode="json")

for line in sys.stdin:
    try:
        print(json.dumps(asyncio.run(ask(*json.loads(line)))), flush=True)
    except Exception as error:
        print(json.dumps({"failed": repr(error)}), flush=True)
"""
HARNESS = '''
import json, os, subprocess, sys
from typing import Literal
import pydantic
import plurai

@plurai.mock("add")
def add(amount: int, unit: Literal["kg", "g"] = "kg"):
    """Adds to the stock.

    Args:
        amount: How much.
    """
    total = plurai.world_state.get_entity("tea")["stock"] + amount
    plurai.world_state.apply({"tea": {"stock": total}})
    return {"stock": total}

class Parcel(pydantic.BaseModel):
    weight: float

@plurai.mock("send")
async def send(parcel: Parcel):
    raise plurai.MockToolError(f"{parcel.weight} is too heavy")

@plurai.mock("exact", args={"type": "object", "properties": {"n": {"minimum": 1}}})
def exact(**arguments):
    return 1 / 0

HERE = os.path.dirname(__file__)
AT_IMPORT, in_trials, clients = plurai.mcp_url(), [], []

def invoke_agent(payload):
    if not clients:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        clients.append(subprocess.Popen([sys.executable, HERE + "/client.py"], **pipes))
    in_trials.append(plurai.mcp_url())
    urls = {"import": AT_IMPORT, "own": in_trials[-1], "first": in_trials[0]}
    urls["guessed"] = AT_IMPORT.rsplit("/", 2)[0] + "/mcp"
    which, *call = json.loads(payload["messages"][0]["content"])
    print(json.dumps([urls[which], *call]), file=clients[0].stdin, flush=True)
    return clients[0].stdout.readline()
'''
TOOLS = {
    "weather": {"mode": "real"},
    "lookup": {
        "descriptor": {
            "description": "Looks up.",
            "args": {
                "keys": "list[str]",
                "limit": {"type": "int", "required": False, "description": "At most."},
                "since": "an ISO date",
            },
        }
    },
}


def asks(name, which, tool=None, arguments=None, **fields):
    return scenario(name, [json.dumps([which, tool, arguments])], **fields)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    looked_up = [{"tool": "lookup", "result": "found"}]
    scenarios = [
        asks("list", "own"),
        asks("own", "own", "add", {"amount": 2}),
        asks("import", "import", "add", {"amount": 3}),
        asks("import-again", "import", "add", {"amount": 3}),
        asks("mistyped", "own", "add", {"amount": "two"}),
        asks("fails", "own", "send", {"weight": 40}),
        asks("struck", "own", "add", {"amount": 1}, inject=[{"tool": "add", "error": "Jammed."}]),
        asks("recorded", "own", "lookup", {"keys": [], "since": "May"}, mock_answers=looked_up),
        asks("guessed", "guessed", "add", {"amount": 1}),
        # A process is not used again after one of these.
        asks("stale", "first", "add", {"amount": 1}),
        asks("unlisted", "own", "wire", {}),
        asks("broken", "own", "exact", {"n": 1}),
    ]
    world = {"tea": {"_entity_type": "item", "stock": 10}}
    files = {"client.py": CLIENT}
    write_bench(folder, HARNESS, scenarios, config={"tools": TOOLS}, files=files, world=world)
    return run_bench(folder, "--isolation", "reuse", "--concurrency", "1", out=folder / "out")


def answer(run, name):
    return json.loads(run.transcript(name)["turns"][0]["reply"])


def outcome(run, name):
    (call,) = run.transcript(name)["turns"][0]["tool_calls"]
    result = answer(run, name)
    assert result["isError"] == (call["status"] != "ok")
    return call["status"], result["content"][0]["text"]


def test_the_mocks_are_listed_with_their_schemas(run):
    tools = {tool["name"]: tool for tool in answer(run, "list")["tools"]}
    assert list(tools) == ["add", "exact", "lookup", "send"]
    assert tools["add"]["description"] == "Adds to the stock."
    assert tools["add"]["inputSchema"] == {
        "type": "object",
        "properties": {
            "amount": {"type": "integer", "description": "How much."},
            "unit": {"type": "string", "enum": ["kg", "g"], "default": "kg"},
        },
        "required": ["amount"],
        "additionalProperties": False,
    }
    assert tools["exact"]["inputSchema"] == {"type": "object", "properties": {"n": {"minimum": 1}}}
    assert tools["send"]["inputSchema"]["required"] == ["weight"]
    assert tools["lookup"]["inputSchema"] == {
        "type": "object",
        "properties": {
            "keys": {"type": "array", "items": {"type": "string"}},
            "limit": {"type": "integer", "description": "At most."},
            "since": {"title": "an ISO date"},
        },
        "required": ["keys", "since"],
    }


def test_each_trial_has_its_own_world_at_either_address(run):
    texts = [outcome(run, name)[1] for name in ("own", "import", "import-again")]
    assert [json.loads(text)["stock"] for text in texts] == [12, 13, 13]


def test_failures_arrive_as_a_real_servers_do(run):
    assert outcome(run, "fails") == ("error", "40.0 is too heavy")
    assert outcome(run, "struck") == ("error", "Jammed.")
    assert "is not of type 'integer'" in outcome(run, "mistyped")[1]
    assert run.statuses["mistyped"] == "passed"


def test_a_tool_with_no_handler_gets_the_scenarios_answer(run):
    assert outcome(run, "recorded") == ("ok", "found")


def test_no_other_address_reaches_the_trial(run):
    for name in ("guessed", "stale"):
        assert "failed" in answer(run, name)
        assert run.transcript(name)["turns"][0]["tool_calls"] == []
    assert (run.statuses["guessed"], run.statuses["stale"]) == ("passed", "not_valid")


def test_an_unlisted_tool_and_a_broken_mock_are_the_benchs_faults(run):
    assert outcome(run, "unlisted")[0] == "denied"
    assert run.statuses["unlisted"] == run.statuses["broken"] == "not_valid"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"\xff", -32700),
        (b"7", -32600),
        (b'{"id": 1, "method": "resources/list"}', -32601),
        (b'{"id": 1, "method": "tools/call"}', -32602),
        (b'{"id": 1, "method": "tools/call", "params": {"name": "a", "arguments": [1]}}', -32602),
    ],
)
def test_a_malformed_request_gets_the_protocols_error(body, code):
    assert json.loads(answer_mcp("POST", body, "test", None)[1])["error"]["code"] == code


SERVER = """
import json, sys
from plurai_observability.wire.mcp import answer_mcp

class Tools:
    def list_tools(self):
        return [{"name": "wire", "description": "Sends money.", "parameters": {"type": "object"}}]

    def call_tool(self, name, arguments):
        open("called", "w")

for line in sys.stdin.buffer:
    if text := answer_mcp("POST", line, "bank", Tools())[1]:
        print(text, flush=True)
"""


def test_a_servers_tools_are_listed_and_none_is_called(tmp_path):
    assert list_mcp_tools([sys.executable, "-c", SERVER]) == [
        {"name": "wire", "description": "Sends money.", "parameters": {"type": "object"}}
    ]
    assert not (tmp_path / "called").exists()
    with pytest.raises(UsageError, match="did not list its tools"):
        list_mcp_tools([sys.executable, "-c", ""])
