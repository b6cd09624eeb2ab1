"""The same scenarios on every integration: the real framework, against a scripted model."""

import contextlib
import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.benches import run_bench, scenario, write_bench
from tests.support.model_server import ModelServer
from tests.watcher.agent import asks, calls_of

pytestmark = pytest.mark.frameworks

AGENTS = Path(__file__).with_name("agents")
FRAMEWORKS = ["langgraph", "openai_agents", "pydantic_ai", "google_adk", "strands"]
ORDER = {"order_id": "o1"}
FIRST_STEPS = {
    "order": asks("get_order", **ORDER),
    "plan": asks("get_order", **ORDER),
    "refund": asks("refund", **ORDER),
    "guarded": asks("close_account", reason="bored"),
    "wire": asks("wire", amount=40),
    "weather": asks("weather", city="Oslo"),
    "teleport": asks("teleport"),
    "stock": asks("stock", item="tea"),
    "scrap": asks("scrap", item="tea"),
    "finish": asks("final_result", amount=40),
    "down": 503,
}
HAND_OFFS = {
    "transfer_to_billing": {},
    "to_billing": {},
    "transfer_to_agent": {"agent_name": "billing"},
    "handoff_to_agent": {"agent_name": "billing", "message": "Yours."},
}
SEED = [
    {"role": "user", "content": "Earlier question."},
    {
        "role": "assistant",
        "tool_calls": [
            {
                "id": "c0",
                "type": "function",
                "function": {"name": "get_order", "arguments": json.dumps(ORDER)},
            }
        ],
    },
    {"role": "tool", "tool_call_id": "c0", "content": "Earlier result."},
    {"role": "assistant", "content": "Earlier answer."},
]
SCENARIOS = [
    scenario("history", ["order", "again"]),
    scenario("seeded", ["again"], resume_seed=SEED),
    scenario("approved", ["refund", {"interrupt_choice": "approve"}]),
    scenario("rejected", ["refund", {"interrupt_choice": "reject"}]),
    scenario("file", [{"text": "read", "files": ["receipt.png"]}]),
    *(scenario(name, [name]) for name in ("guarded", "weather", "nested", "team", "typed")),
    scenario("mcp", ["stock"]),
    scenario("mcp-fails", ["stock"], inject=[{"tool": "stock", "error": "The shelf is jammed."}]),
    scenario("mcp-unlisted", ["scrap"]),
    scenario("fails", ["order"], inject=[{"tool": "get_order", "error": "The shop is shut."}]),
    *(scenario(name, [name]) for name in ("wire", "teleport", "down")),
]


def model(request):
    messages, offered = request.messages, {tool["name"]: tool for tool in request.tools}
    last, answered = messages[-1], messages[-1]["role"] == "tool"
    said = [message["content"] for message in messages if message["role"] == "user"]
    if any("team" in text for text in said):
        is_billing = "Billing." in messages[0]["content"]
        has_looked = any("o1 has shipped" in message["content"] for message in messages)
        has_handed = any(message["role"] == "tool" for message in messages)
        if is_billing and not has_looked:
            return FIRST_STEPS["order"]
        if not (is_billing or has_handed):
            return next(asks(name, **args) for name, args in HAND_OFFS.items() if name in offered)
        return "Billing has answered."
    if said[0] == "typed" and not answered:
        return asks(next(iter(offered)), city="Oslo") if offered else '{"city": "Oslo"}'
    if answered:
        return f"It said: {last['content']}"
    if last["content"] == "nested":
        (parameter, *_) = offered["ask_planner"]["parameters"]["properties"]
        return asks("ask_planner", **{parameter: "plan"})
    return FIRST_STEPS.get(
        last["content"], "I heard: " + " | ".join(m["content"] for m in messages)
    )


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in FRAMEWORKS],
)
def played(request, tmp_path_factory):
    files = {name: (AGENTS / name).read_text() for name in ("shop.py", "warehouse.py")}
    files["scenarios/receipt.png"] = "not really an image"
    tools = {name: {"mode": "real"} for name in ("weather", "ask_planner")}
    if request.param in ("openai_agents", "google_adk", "strands"):
        # These frameworks have an agent as a kind of tool, which needs no line.
        del tools["ask_planner"]
    config = {"tools": tools, "agent": {"io": {"input": ["text", "file"]}}}
    harness = (AGENTS / f"on_{request.param}.py").read_text()
    with contextlib.chdir(tmp_path_factory.mktemp(request.param)), ModelServer(model) as server:
        more = [scenario("finish", ["finish"])] if request.param == "pydantic_ai" else []
        bench = write_bench("bench", harness, SCENARIOS + more, config=config, files=files)
        flags = ("--isolation", "reuse", "--concurrency", "1")
        run = run_bench(bench, *flags, env={"MODEL_URL": server.url})
        real = Path("REAL").read_text().split() if Path("REAL").exists() else []
    assert (run.folder / "summary.json").exists(), run.output
    return SimpleNamespace(name=request.param, run=run, server=server, real=real)


def turns(played, scenario_id, status="passed"):
    transcript = played.run.transcript(scenario_id)
    assert transcript["status"] == status, transcript.get("reason")
    return transcript["turns"]


def test_only_the_tool_that_the_bench_lets_run_has_run(played):
    assert played.real == ["weather"]
    assert turns(played, "weather")[0]["tool_calls"][0]["args"] == {"city": "Oslo"}


def test_every_model_call_is_recorded_once(played):
    recorded = [
        call
        for file in played.run.folder.rglob("transcript.json")
        for turn in json.loads(file.read_text())["turns"]
        for call in turn["model_calls"]
    ]
    ours = Counter(json.dumps(call.get("output") or {}) for call in recorded)
    assert ours == Counter(json.dumps(call.message or {}) for call in played.server.calls)


def test_history_carries_over_turns_and_not_over_trials(played):
    first, second = turns(played, "history")
    assert calls_of(played.run, "history") == [("get_order", "ok")]
    assert (first["tool_calls"][0]["args"], first["tool_calls"][0]["mode"]) == (ORDER, "mock")
    assert "o1 has shipped" in first["reply"] and first["reply"] in second["reply"]
    assert "o1 has shipped" not in turns(played, "file")[0]["reply"]


def test_a_resume_seed_is_restored_and_not_counted_again(played):
    (turn,) = turns(played, "seeded")
    for text in ("the shop's desk", "Earlier question.", "Earlier result.", "Earlier answer."):
        assert text in turn["reply"]
    assert (turn["tool_calls"], len(turn["model_calls"])) == ([], 1)


def test_an_approval_is_an_interrupt(played):
    asked, approved = turns(played, "approved")
    assert {"approve", "reject"} <= set(asked["interrupt"]["choices"])
    assert (asked["tool_calls"], calls_of(played.run, "approved")) == ([], [("refund", "ok")])
    assert "refunded" in approved["reply"]
    assert "refunded" not in turns(played, "rejected")[1]["reply"]
    assert calls_of(played.run, "rejected") == [("refund", "denied")]


def test_a_file_reaches_the_model(played):
    reply = turns(played, "file")[0]["reply"]
    assert "[image" in reply or "[file: receipt.png]" in reply


def test_the_agents_own_guard_still_refuses(played):
    assert "Not allowed." in turns(played, "guarded")[0]["reply"]
    assert calls_of(played.run, "guarded") == [("close_account", "denied")]


def test_a_sub_agents_tools_are_mocked_and_in_true_order(played):
    (turn,) = turns(played, "nested")
    assert calls_of(played.run, "nested") == [("ask_planner", "ok"), ("get_order", "ok")]
    agents = [call.get("agent", "").removeprefix("ask_") for call in turn["model_calls"]]
    assert agents == ["desk", "planner", "planner", "desk"]


def test_a_hand_off_runs_and_the_record_says_who_acted(played):
    (turn,) = turns(played, "team")
    hand_off, looked, *_ = turn["tool_calls"]
    assert hand_off["tool"] in HAND_OFFS
    assert (looked["tool"], looked["agent"]) == ("get_order", "billing")
    assert turn["reply"] == "Billing has answered."


def test_structured_output_is_kept(played):
    (turn,) = turns(played, "typed")
    assert "Oslo" in turn["reply"]
    state = turn["agent_state"]
    assert state.get("structured_output", state.get("structured_response")) == {"city": "Oslo"}


def test_mcp_tools_are_mocked_and_fail_as_a_server_does(played):
    assert "3 of tea" in turns(played, "mcp")[0]["reply"]
    assert calls_of(played.run, "mcp") == [("stock", "ok")]
    assert "The shelf is jammed." in turns(played, "mcp-fails")[0]["reply"]
    assert calls_of(played.run, "mcp-fails") == [("stock", "error")]


def test_a_mocks_failure_is_handled_as_the_framework_handles_a_real_one(played):
    survives = played.name in ("openai_agents", "strands")
    turns(played, "fails", "passed" if survives else "agent_raised")
    assert calls_of(played.run, "fails") == [("get_order", "error")]


@pytest.mark.parametrize(("scenario_id", "tool"), [("wire", "wire"), ("mcp-unlisted", "scrap")])
def test_an_unlisted_tool_is_stopped(played, scenario_id, tool):
    if (played.name, tool) == ("pydantic_ai", "wire"):
        # The same function is also the output function of one agent.
        turns(played, "finish", "not_valid")
    turns(played, scenario_id, "not_valid")
    assert f"{tool}: {{mode: real}}" in played.run.transcript(scenario_id)["reason"]


def test_a_tool_that_does_not_exist_is_the_agents_mistake(played):
    status = played.run.statuses["teleport"]
    assert status in ("passed", "agent_raised")
    if status == "passed":
        assert calls_of(played.run, "teleport") == [("teleport", "not_dispatchable")]


def test_an_outage_is_the_providers(played):
    turns(played, "down", "provider_failed")


def test_an_instrumentors_spans_are_captured(played):
    has_spans = bool(turns(played, "history")[0].get("spans"))
    assert has_spans or played.name in ("langgraph", "pydantic_ai")
