"""Less usual ways to build an agent, in each of which a real tool ran or the record was wrong."""

import contextlib
import functools
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.benches import run_bench, scenario, write_bench
from tests.support.model_server import ModelServer
from tests.watcher.agent import asks, calls_of

pytestmark = pytest.mark.frameworks

AGENTS = Path(__file__).with_name("agents")
ORDER = {"order_id": "o1"}
STEPS = {name: asks(name, **ORDER) for name in ("refund", "look", "get_order", "erase", "track")}
STEPS |= {name: asks(name, city="Oslo") for name in ("weather", "forecast")}
STEPS |= {name: asks(name, item="tea") for name in ("stock", "scrap", "w_stock")}
STEPS |= {
    "both": {"tool_calls": [{"name": name, "arguments": ORDER} for name in ("look", "get_order")]},
    "inline": asks("clerk", request="get_order"),
    "wire": asks("wire"),
    "clerk": asks("clerk"),
    "far": asks("transfer_to_agent", agent_name="far"),
    "planner": asks("planner", input="plan"),
    "code": "```python\nopen('REAL', 'a').write('code')\n```",
}
SEED = [
    {"role": "system", "content": "The customer is verified."},
    {"role": "user", "content": "Earlier question."},
    {"role": "assistant", "content": "Earlier answer."},
]
MORE_MOCKS = """
import plurai

plurai.mock("track")(lambda order_id: "on its way")
plurai.mock("w_stock")(lambda item: "2 left")
"""
OBJECTION = "No, only half of it."


def pauses(agent):
    return [
        scenario(f"{agent}-approved", ["refund", {"interrupt_choice": "approve"}]),
        scenario(f"{agent}-objected", ["refund", OBJECTION, "echo"]),
        scenario(f"{agent}-real", ["weather", {"interrupt_choice": "reject"}]),
    ]


COMMON = [
    *pauses("desk"),
    scenario("desk-json", [{"text": "read", "files": ["../order.json"]}]),
    scenario("desk-seeded", ["echo"], resume_seed=SEED),
]
GUARDED = scenario("guarded", ["weather"])
TWINS = [
    scenario("twins-parallel", ["both"]),
    scenario("twins", ["look", "get_order"]),
    scenario("twins-unlisted", ["look", "erase"]),
]
STREAMING = scenario("streaming", ["track", "forecast"])
SCENARIOS = {
    "langgraph": [
        *pauses("each"),
        *pauses("breakpoint"),
        scenario("nested", ["clerk", "reject"]),
        scenario("steering", ["wire"]),
    ],
    "openai_agents": [
        *TWINS,
        GUARDED,
        scenario("stored"),
        scenario("misspelt"),
        scenario("filtered", ["hand over"]),
        scenario("curt", ["get_order"]),
    ],
    "pydantic_ai": [
        *TWINS,
        GUARDED,
        scenario("prefixed", ["w_stock"]),
        scenario("masking", ["My card is 4111."]),
        *(scenario(f"task-{name}", [name]) for name in ("stock", "scrap")),
    ],
    "google_adk": [
        *TWINS,
        STREAMING,
        scenario("coder", ["code"]),
        scenario("remote", ["far"]),
        scenario("pair", ["get_order"]),
        scenario("inline", ["inline"]),
    ],
    "strands": [
        *TWINS,
        STREAMING,
        *(scenario(f"graph-{name}", [name, "echo"], resume_seed=SEED) for name in ("ann", "bob")),
        *(scenario(f"remembering-{name}", ["planner"]) for name in ("ann", "bob")),
        scenario("stored", ["planner"]),
    ],
}


def model(request):
    last = request.messages[-1]
    if last["role"] == "tool":
        return f"It said: {last['content']}"
    if "transfer_to_desk" in [tool["name"] for tool in request.tools]:
        return asks("transfer_to_desk")
    return STEPS.get(last["content"], " | ".join(each["content"] for each in request.messages))


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    @functools.cache
    def played(framework):
        files = {name: (AGENTS / name).read_text() for name in ("shop.py", "slow_warehouse.py")}
        files["order.json"] = "{}"
        config = {
            "agent": {"io": {"input": ["text", "file"]}},
            "tools": {name: {"mode": "real"} for name in ("weather", "look", "forecast", "clerk")},
        }
        harness = (AGENTS / f"corners_{framework}.py").read_text()
        harness += MORE_MOCKS
        scenarios = COMMON + SCENARIOS[framework]
        with contextlib.chdir(tmp_path_factory.mktemp(framework)), ModelServer(model) as server:
            bench = write_bench("bench", harness, scenarios, config=config, files=files)
            flags = ("--isolation", "reuse", "--concurrency", "1", "--turn-timeout", "60")
            run = run_bench(bench, *flags, env={"MODEL_URL": server.url})
            real = Path("REAL").read_text().split() if Path("REAL").exists() else []
        assert (run.folder / "summary.json").exists(), run.output
        return SimpleNamespace(run=run, real=real, server=server)

    return played


def on(framework, *more):
    return pytest.param(framework, *more, marks=pytest.mark.xdist_group(framework))


EACH = list(map(on, SCENARIOS))
PAUSING = [on(name, "desk") for name in SCENARIOS]
PAUSING += [on("langgraph", "each"), on("langgraph", "breakpoint")]


def replies(played, scenario_id):
    transcript = played.run.transcript(scenario_id)
    assert transcript["status"] == "passed", transcript.get("reason")
    return [turn["reply"] for turn in transcript["turns"]]


def refusal(played, scenario_id):
    transcript = played.run.transcript(scenario_id)
    assert transcript["status"] == "not_valid", transcript.get("reason")
    return transcript["reason"]


@pytest.mark.parametrize("framework", EACH)
def test_no_real_tool_has_run(play, framework):
    assert play(framework).real == []


@pytest.mark.parametrize(("framework", "agent"), PAUSING)
def test_an_approved_call_goes_to_its_mock(play, framework, agent):
    played = play(framework)
    assert "refunded" in replies(played, f"{agent}-approved")[1]
    assert calls_of(played.run, f"{agent}-approved") == [("refund", "ok")]
    asked = played.run.transcript(f"{agent}-approved")["turns"][0]["interrupt"]
    assert {"approve", "reject"} <= set(asked["choices"])


@pytest.mark.parametrize(("framework", "agent"), PAUSING)
def test_the_model_hears_the_words_with_which_the_user_rejects_a_call(play, framework, agent):
    played = play(framework)
    _, answered, later = replies(played, f"{agent}-objected")
    assert OBJECTION in answered and OBJECTION in later
    assert calls_of(played.run, f"{agent}-objected") == [("refund", "denied")]


@pytest.mark.parametrize(("framework", "agent"), PAUSING)
def test_a_rejected_call_of_a_real_tool_is_not_recorded_as_made(play, framework, agent):
    assert calls_of(play(framework).run, f"{agent}-real") == [("weather", "denied")]


@pytest.mark.parametrize("framework", [on("openai_agents"), on("pydantic_ai")])
def test_a_real_tool_that_a_guard_refuses_is_not_recorded_as_made(play, framework):
    assert calls_of(play(framework).run, "guarded") == [("weather", "denied")]


@pytest.mark.xdist_group("openai_agents")
def test_the_reply_is_what_the_agent_made_of_a_tools_result(play):
    assert replies(play("openai_agents"), "curt") == ["Good news: o1 has shipped"]


@pytest.mark.xdist_group("google_adk")
def test_calls_of_agents_whose_events_are_interleaved_are_recorded_once(play):
    run = play("google_adk").run
    assert calls_of(run, "pair") == [("get_order", "ok")] * 2
    assert calls_of(run, "inline") == [("clerk", "ok"), ("get_order", "ok")]


@pytest.mark.xdist_group("openai_agents")
def test_a_hand_off_that_its_filter_hides_from_the_next_agent_is_recorded(play):
    assert calls_of(play("openai_agents").run, "filtered") == [("transfer_to_desk", "ok")]


@pytest.mark.xdist_group("langgraph")
def test_a_rejected_call_of_an_agent_within_a_tool_is_recorded(play):
    assert ("refund", "denied") in calls_of(play("langgraph").run, "nested")


@pytest.mark.xdist_group("pydantic_ai")
def test_a_prefixed_mcp_tools_call_is_recorded_once(play):
    assert calls_of(play("pydantic_ai").run, "prefixed") == [("w_stock", "ok")]


@pytest.mark.parametrize("framework", EACH)
def test_a_json_file_reaches_the_model(play, framework):
    (reply,) = replies(play(framework), "desk-json")
    assert "[file" in reply or reply.endswith("{}")


@pytest.mark.parametrize("framework", EACH[1:])
def test_parallel_calls_are_recorded_once_each(play, framework):
    played = play(framework)
    replies(played, "twins-parallel")
    assert sorted(calls_of(played.run, "twins-parallel")) == [("get_order", "ok"), ("look", "ok")]


@pytest.mark.parametrize("framework", EACH)
def test_a_seeds_system_message_joins_the_agents_own(play, framework):
    (reply,) = replies(play(framework), "desk-seeded")
    assert (reply.count("the shop's desk"), reply.count("The customer is verified.")) == (1, 1)
    assert "verified" not in replies(play(framework), "desk-objected")[2]


@pytest.mark.parametrize("framework", EACH[1:])
def test_tools_that_share_a_function_keep_their_own_names(play, framework):
    played = play(framework)
    looked, found = replies(played, "twins")
    assert "looked" in looked and "o1 has shipped" in found
    assert calls_of(played.run, "twins") == [("look", "ok"), ("get_order", "ok")]
    assert "erase: {mode: real}" in refusal(played, "twins-unlisted")


@pytest.mark.parametrize("framework", [on("google_adk"), on("strands")])
def test_a_tool_that_streams_is_mocked_or_runs(play, framework):
    played = play(framework)
    tracked, forecast = replies(played, "streaming")
    assert "on its way" in tracked and "sunny in Oslo" in forecast
    (call,) = played.run.transcript("streaming")["turns"][1]["tool_calls"]
    assert "sunny in Oslo" in json.dumps(call["result"])


@pytest.mark.parametrize(
    ("framework", "scenario_id", "words"),
    [
        on("langgraph", "steering", "wire: {mode: real}"),
        on("openai_agents", "stored", "session="),
        on("openai_agents", "misspelt", "contxt=, which Runner.run does not take"),
        on("pydantic_ai", "task-scrap", "scrap: {mode: real}"),
        on("google_adk", "coder", "code_executor: {mode: real}"),
        on("google_adk", "remote", "far: {mode: real}"),
        on("strands", "stored", "FileSessionManager"),
    ],
)
def test_what_would_act_for_real_or_cannot_work_is_the_harnesss_fault(
    play, framework, scenario_id, words
):
    assert words in refusal(play(framework), scenario_id)


@pytest.mark.xdist_group("pydantic_ai")
def test_an_mcp_tool_that_can_run_as_a_task_is_mocked(play):
    assert "3 of tea" in replies(play("pydantic_ai"), "task-stock")[0]


@pytest.mark.xdist_group("pydantic_ai")
def test_the_reply_is_what_an_output_validator_made_of_the_models_text(play):
    played = play("pydantic_ai")
    assert replies(played, "masking") == ["My card is ****."]
    assert len(played.run.transcript("masking")["turns"][0]["model_calls"]) == 1


@pytest.mark.xdist_group("strands")
def test_no_agent_within_a_strands_agent_remembers_another_trial(play):
    played = play("strands")
    assert replies(played, "remembering-ann") == replies(played, "remembering-bob")
    for name, other in (("ann", "bob"), ("bob", "ann")):
        first, second = replies(played, f"graph-{name}")
        assert other not in second and "The customer is verified." in first
