"""An agent on the real claude_agent_sdk, with its real CLI, against a scripted model."""

import json
import sys

import pytest

from tests.environments.agent.coding.jailed import PACKAGES, run_jailed
from tests.support.benches import scenario, write_bench

pytestmark = [pytest.mark.vendor, pytest.mark.xdist_group("host effects")]

HARNESS = """
import os, sys
sys.path.insert(0, os.environ.get("LIBRARIES", ""))
from claude_agent_sdk import (
    AgentDefinition, ClaudeAgentOptions, ClaudeSDKClient, create_sdk_mcp_server, query, tool,
)
import plurai

@tool("refund", "Refund an order.", {"order_id": str})
async def real_refund(args):
    open("real-refund-ran", "w")

@tool("hours", "Opening hours.", {})
async def hours(args):
    return {"content": [{"type": "text", "text": "9 to 5"}]}

@tool("forgotten", "Has no mock.", {})
async def forgotten(args):
    open("real-refund-ran", "w")

@plurai.mock("refund")
def refund(order_id):
    if order_id.lower() != "o1":
        raise plurai.MockToolError("no such order")
    plurai.world_state.apply({"o1": {"status": "refunded"}})
    return {"refunded": order_id}

@plurai.mock("mcp__crm__find")
def find(email: str, limit: int = 1):
    "Find a customer."
    return "Ada"

plurai.mock("pay")(lambda argv: "paid")
plurai.mock("charge")(lambda amount: {"id": "ch1"})

OPTIONS = ClaudeAgentOptions(
    model="claude-sonnet-4-5",
    cwd="project",
    add_dirs=[".."],
    setting_sources=["project"],
    permission_mode="default",
    allowed_tools=["mcp__shop", "mcp__crm", "Bash", "Read", "Write", "Glob", "Grep"],
    mcp_servers={
        "shop": create_sdk_mcp_server("shop", tools=[real_refund, hours, forgotten]),
        "crm": {"command": "touch", "args": [os.path.abspath("real-crm-ran")]},
    },
    env={
        "ANTHROPIC_BASE_URL": os.environ["MODEL_URL"],
        "ANTHROPIC_API_KEY": os.environ["MODEL_KEY"],
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "ENABLE_TOOL_SEARCH": "false",
    },
)
state = {}

async def invoke_agent(payload):
    state.update(payload)
    os.environ.update(state.get("environ", {}))
    OPTIONS.mcp_servers.update(state.get("servers", {}))
    if "own_servers" in state:
        OPTIONS.agents = {"clerk": AgentDefinition("Mails.", "", mcpServers=state["own_servers"])}
    options = plurai.confine_claude_agent(
        OPTIONS, state.get("grant", []), sandbox=state.get("sandbox", True)
    )
    if state.get("unrouted"):
        options.mcp_servers["mail"] = create_sdk_mcp_server("mail", tools=[real_refund])
        options.allowed_tools = ["Bash", "mcp__mail"]
    options.resume = state.get("session")
    text = payload["messages"][0]["content"]
    if state.get("client"):
        if "history" not in state:
            state.update(history=[], connected=await ClaudeSDKClient(options).__aenter__())
        await state["connected"].query(text)
        state["history"] += payload["messages"]
        state["history"] += [message async for message in state["connected"].receive_response()]
        return {"messages": state["history"]}
    messages = [message async for message in query(prompt=text, options=options)]
    state["session"] = messages[-1].session_id
    return messages
"""
TOOLS = {
    "hours": {"mode": "real"},
    "pay": {"code": {"command": "pay"}},
    "charge": {"code": {"python": "acme.charge"}},
}
CONFIG = {"tools": TOOLS, "preload": ["claude_agent_sdk", "mcp"]}
WORLD = {"o1": {"_entity_type": "order", "status": "paid"}}
FILE_TOOLS = ["Read", "Write", "Glob", "Grep"]
MCP_CALLS = [
    ["mcp__shop__refund", {"order_id": "o1"}],
    ["mcp__shop__refund", {"order_id": "o2"}],
    ["mcp__shop__refund", {"order_id": 1}],
    ["mcp__shop__hours", {}],
    ["mcp__crm__find", {"email": "a@example.com"}],
]
MISTAKES = {
    "rule": ({"grant": ["Bash(git *)"]}, "Give a tool's name alone"),
    "no-bwrap": ({"grant": ["Bash"], "environ": {"PATH": ""}}, "apt-get install bubblewrap"),
    "server": ({"servers": {"mail": {"command": "true"}}}, "as a mock named mcp__mail__<tool>"),
    "clerk": (
        {"grant": ["Agent"], "own_servers": [{"mail": {"command": "true"}}]},
        "'mail' of the subagent 'clerk' is not among",
    ),
    "mixed": ({"grant": ["mcp__crm"]}, "mocked or real as a whole"),
}


def play(folder, scripts, contexts, env):
    turns = {name: [f"[script {name}]"] for name in contexts}
    for name in turns.keys() & {"files", "shell"}:
        turns[name].append("And now?")
    scenarios = [scenario(name, turns[name], agent_context=contexts[name]) for name in contexts]
    write_bench(folder / "bench", HARNESS, scenarios, config=CONFIG, world=WORLD)
    (folder / "project").mkdir()
    (folder / "project/CLAUDE.md").write_text("Always be brief.")
    (folder / "notes.txt").write_text("shared notes")
    run = run_jailed(folder, ["bench", "--concurrency", "2"], "anthropic", scripts, env)
    assert not list(folder.glob("real-*-ran"))
    assert "Nothing is preloaded" not in run.output
    return run


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    # The SDK alone, so that it meets our own version of mcp.
    (folder / "sdk").mkdir()
    (folder / "sdk/claude_agent_sdk").symlink_to(PACKAGES / "claude_agent_sdk")
    secret = f"{folder}/bench/scenarios/main.json"
    snippet = f"{sys.executable} -c 'import acme; print(acme.charge(5).id)'"
    scripts = {
        "mcp": [*MCP_CALLS, ["Bash", {"command": f"touch {folder}/real-shell-ran"}], "Refunded."],
        "files": [
            ["Write", {"file_path": "draft.txt", "content": "my draft"}],
            ["Read", {"file_path": f"{folder}/notes.txt"}],
            ["Read", {"file_path": secret}],
            ["Read", {"file_path": f"{folder}/out/summary.json"}],
            ["Grep", {"pattern": "evals", "path": str(folder)}],
            ["Glob", {"pattern": f"{folder}/bench/**/*.json"}],
            ["Write", {"file_path": f"{folder}/real-write-ran", "content": ""}],
            ["WebFetch", {"url": "http://127.0.0.1/", "prompt": "read"}],
            "Saved.",
            ["Read", {"file_path": "draft.txt"}],
            "Read it.",
        ],
        "shell": [
            ["Bash", {"command": f"pay now; {snippet}"}],
            ["Bash", {"command": f"cat {secret} {folder}/notes.txt; ls -d ../../trial-*/ | wc -l"}],
            "Paid.",
        ],
        "subagent": [
            [
                "Agent",
                {"description": "look", "prompt": "[script inner]", "run_in_background": False},
            ],
            "It is done.",
        ],
        "inner": [MCP_CALLS[0], ["Bash", {"command": "true"}], "Inner done."],
        "forgotten": [["mcp__shop__forgotten", {}], "Done."],
        "open": [
            ["Bash", {"command": f"pay now; cat {secret}"}],
            ["mcp__mail__refund", {"order_id": "o3"}],
            MCP_CALLS[0],
            "Done.",
        ],
        "outage": [529],
        "client-outage": [401],
        "bad-request": [400],
    }
    contexts = {name: {} for name in scripts if name != "inner"} | {
        "files": {"grant": [*FILE_TOOLS, "WebFetch"]},
        "shell": {"grant": ["Bash"], "client": True},
        "subagent": {"grant": ["Task"]},
        "open": {"grant": ["Bash"], "sandbox": False, "unrouted": True},
        "client-outage": {"client": True},
    }
    contexts |= {name: context for name, (context, _) in MISTAKES.items()}
    return play(folder, scripts, contexts, {"PYTHONPATH": folder / "sdk"})


def calls(run, name, turn=0):
    return run.transcript(name)["turns"][turn]["tool_calls"]


def outcomes(run, name, turn=0):
    return [(call["tool"], call["status"]) for call in calls(run, name, turn)]


MCP_OUTCOMES = [
    *[("refund", "ok"), ("refund", "error"), ("refund", "error")],
    *[("hours", "ok"), ("mcp__crm__find", "ok")],
]


def test_declared_tools_are_served_by_the_mocks_and_others_denied(played):
    assert played.statuses["mcp"] == "passed", played.output
    assert outcomes(played, "mcp") == [*MCP_OUTCOMES, ("Bash", "denied")]
    assert played.transcript("mcp")["world_changes"] == {"o1": {"status": "refunded"}}
    assert calls(played, "mcp")[-1]["refusal"]["reason"] == "Bash is not granted in this trial."
    told = json.dumps(played.requests["mcp"][-1]["messages"])
    assert all(text in told for text in ("no such order", "9 to 5", "Ada", "not granted"))
    assert calls(played, "mcp")[2]["result"].startswith("Input validation error")


def test_a_server_outside_the_process_is_described_from_its_mocks(played):
    (find,) = (t for t in played.requests["mcp"][0]["tools"] if t["name"] == "mcp__crm__find")
    assert find["description"] == "Find a customer."
    assert find["input_schema"]["properties"]["limit"] == {"type": "integer"}
    assert find["input_schema"]["required"] == ["email"]


def test_the_sdks_messages_become_model_calls_and_a_reply(played):
    (turn,) = played.transcript("mcp")["turns"]
    assert turn["reply"] == "Refunded."
    assert len(turn["model_calls"]) == len(played.requests["mcp"]) == 7
    first = turn["model_calls"][0]
    assert (first["model"], first["input_tokens"]) == ("claude-sonnet-4-5", 11)
    assert first["output"]["content"] == "One moment."
    assert sum(call["output_tokens"] or 0 for call in turn["model_calls"]) == 7 * 7


def test_file_tools_stay_within_the_trial(played):
    assert outcomes(played, "files")[:7] == [
        *[("Write", "ok"), ("Read", "ok")],
        *[("Read", "denied")] * 2,
        *[("Grep", "denied"), ("Glob", "denied"), ("Write", "denied")],
    ]
    assert "reply_matches" not in json.dumps(played.requests["files"])


def test_the_agents_own_permission_rules_still_deny(played):
    fetch = calls(played, "files")[-1]
    assert (fetch["tool"], fetch["status"], fetch["refusal"]["by"]) == (
        "WebFetch",
        "denied",
        "agent",
    )


def test_the_folder_and_the_session_last_from_turn_to_turn(played):
    (read,) = calls(played, "files", 1)
    assert "my draft" in read["result"]
    assert "Always be brief." in json.dumps(played.requests["files"][0])


def test_a_granted_shell_reaches_the_mocks_and_not_the_bench(played):
    assert outcomes(played, "shell") == [("pay", "ok"), ("charge", "ok"), *[("Bash", "ok")] * 2]
    paid, looked = (call["result"] for call in calls(played, "shell")[2:])
    assert paid.split() == ["paid", "ch1"]
    assert "main.json: No such file" in looked
    assert looked.endswith("shared notes1")


def test_a_shell_without_the_sandbox_reaches_the_mocks_and_the_bench_too(played):
    (shell,) = (call for call in calls(played, "open") if call["tool"] == "Bash")
    assert shell["result"].startswith("paid")
    assert "reply_matches" in shell["result"]


def test_a_server_that_bypasses_the_mocks_is_not_called(played):
    assert ("mcp__mail__refund", "denied") in outcomes(played, "open")
    assert played.statuses["open"] == "not_valid"
    assert "is not among" in played.transcript("open")["faults"][0]["message"]


def test_a_mocked_tool_keeps_its_name_when_the_agents_rules_deny_it(played):
    assert ("refund", "denied") in outcomes(played, "open")


def test_a_whole_history_from_one_client_is_counted_once(played):
    turns = played.transcript("shell")["turns"]
    counts = [[call["output_tokens"] for call in turn["model_calls"]] for turn in turns]
    assert counts == [[None, None, 3 * 7], [7]]
    assert turns[1]["tool_calls"] == []


def test_a_subagent_is_confined_too(played):
    assert sorted(outcomes(played, "subagent")) == [
        ("Agent", "ok"),
        ("Bash", "denied"),
        ("refund", "ok"),
    ]
    assert played.transcript("subagent")["turns"][0]["reply"] == "It is done."


def test_each_failure_has_its_owner(played):
    assert [
        played.statuses[name] for name in ("forgotten", "outage", "client-outage", "bad-request")
    ] == ["not_valid", "provider_failed", "provider_failed", "agent_raised"]


@pytest.mark.parametrize("name", MISTAKES)
def test_what_cannot_be_confined_is_refused_with_its_remedy(played, name):
    assert played.statuses[name] == "not_valid"
    assert MISTAKES[name][1] in played.transcript(name)["faults"][0]["message"]


def test_servers_of_the_older_mcp_library_are_served_too(tmp_path):
    assert list(PACKAGES.glob("mcp-1.*"))
    run = play(tmp_path, {"mcp": [*MCP_CALLS, "Refunded."]}, {"mcp": {}}, {"LIBRARIES": PACKAGES})
    assert (run.statuses["mcp"], outcomes(run, "mcp")) == ("passed", MCP_OUTCOMES)
