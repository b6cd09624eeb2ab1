"""What each hook is given, and what becomes of what it returns."""

import base64
import json

import pytest

from tests.support.benches import run_bench, scenario, write_bench

ECHO = """
import plurai

seeded = []

def seed_state(context, world_state, resume_seed=None):
    plurai.world_state.apply(world_state["entities"])
    seeded.append([context, dict(world_state["entities"]), resume_seed])

{async_}def invoke_agent(payload, config=None):
    return {{
        "messages": [{{"role": "assistant", "content": "hi"}}],
        "payload": payload,
        "config": config,
        "seeded": seeded,
        "session": plurai.active_session_id(),
        "now": plurai.get_simulation_context().now,
    }}
"""


def states(run, *which):
    return [turn["agent_state"] for turn in run.transcript(*which)["turns"]]


@pytest.mark.parametrize("async_", ["", "async "])
def test_the_payload_has_only_the_new_message_and_context_on_the_first_turn(async_):
    played = scenario(
        script=["one", "two"],
        agent_context={"customer": "c1", "token": "t"},
        world={"o1": {"_entity_type": "order"}},
        now="2026-03-01T09:00:00Z",
    )
    config = {"agent": {"context": {"token": {"inject": "request"}}}}
    bench = write_bench("bench", ECHO.format(async_=async_), [played], config=config)
    run = run_bench(bench, "--trials", "2")

    first, second = states(run, "s1", 2)
    assert first["payload"] == {"customer": "c1", "messages": [{"role": "user", "content": "one"}]}
    assert second["payload"] == {"messages": [{"role": "user", "content": "two"}]}
    thread_id = run.transcript("s1", 2)["thread_id"]
    configurable = {"thread_id": thread_id, "scenario_id": "s1", "trial": 2}
    assert first["config"] == second["config"] == {"configurable": configurable}
    assert first["session"] == thread_id != run.transcript("s1", 1)["thread_id"]
    assert first["now"] == "2026-03-01T09:00:00+00:00"
    entities = {"o1": {"_entity_type": "order", "id": "o1"}}
    assert second["seeded"] == [[{"customer": "c1", "token": "t"}, entities, None]]
    assert run.transcript()["world_changes"] == {}


def test_an_opener_is_turn_zero_with_the_context_and_no_message():
    played = scenario(agent_context={"customer": "c1"})
    config = {"agent": {"io": {"may_open": True}}}
    run = run_bench(write_bench("bench", ECHO.format(async_=""), [played], config=config))
    assert [turn["index"] for turn in run.transcript()["turns"]] == [0, 1]
    opener, first = states(run)
    assert opener["payload"] == {"customer": "c1", "messages": []}
    assert "customer" not in first["payload"]


def test_files_and_channel_inputs_ride_with_their_turn():
    turn = {"text": "see this", "files": ["../note.txt"], "channel_inputs": {"cart": [1]}}
    config = {"agent": {"io": {"input": ["text", "file"], "channels": ["cart"]}}}
    bench = write_bench(
        "bench",
        ECHO.format(async_=""),
        [scenario(script=[turn, "plain"])],
        config=config,
        files={"note.txt": "héllo"},
    )
    run = run_bench(bench)
    first, second = states(run)
    uri = "data:text/plain;base64," + base64.b64encode("héllo".encode()).decode()
    assert first["payload"]["messages"][0]["content"] == [
        {"type": "text", "text": "see this"},
        {"type": "file", "file": {"filename": "note.txt", "file_data": uri}},
    ]
    assert first["payload"]["channel_inputs"] == {"cart": [1]}
    assert first["seeded"][0][0] == {}
    assert set(second["payload"]) == {"messages"}
    stored = run.transcript()["turns"][0]
    assert (stored["files"][0]["size_bytes"], stored["channel_inputs"]) == (6, {"cart": [1]})


def test_interrupts_silence_and_the_defined_keys_reach_the_transcript():
    harness = """
        def invoke_agent(payload):
            if "interrupt_choice" not in payload:
                return {"messages": [], "interrupt": {"prompt": "Sure?", "choices": ["Yes", "No"]}}
            choice = payload["interrupt_choice"]
            return {
                "messages": [{"role": "assistant", "content": f"{choice} (c)"}],
                "tool_trail": [
                    {"tool": "t", "args": {}, "call_id": status, "result": 1, "status": status}
                    | ({"refusal": {"by": "harness", "reason": "no"}} if status == "denied" else {})
                    for status in ("ok", "error", "not_dispatchable", "denied")
                ],
                "input_context": [{"source": "memory", "content": "likes tea"}],
                "appended_output": [{"source": "product", "site": "a.py:1", "text": " (c)"}],
            }
    """
    played = scenario(script=["delete it", {"interrupt_choice": "Yes"}])
    run = run_bench(write_bench("bench", harness, [played]))
    asked, answered = run.transcript()["turns"]
    assert (asked["reply"], asked["interrupt"]["choices"]) == ("", ["Yes", "No"])
    assert (answered["interrupt_choice"], answered["reply"]) == ("Yes", "Yes (c)")
    statuses = [call["status"] for call in answered["tool_calls"]]
    assert statuses == ["ok", "error", "not_dispatchable", "denied"]
    assert answered["tool_calls"][3]["refusal"] == {"by": "harness", "reason": "no"}
    assert answered["input_context"] == [{"source": "memory", "content": "likes tea"}]
    assert answered["appended_output"][0]["site"] == "a.py:1"
    assert run.code == 0


def test_a_return_value_that_cannot_be_understood_is_a_harness_fault():
    run = run_bench(write_bench("bench", "def invoke_agent(payload): return 42.5"))
    assert run.statuses == {"s1": "not_valid"}
    assert "42.5" in run.transcript()["faults"][0]["message"]


def test_a_resume_seed_reaches_seed_state_and_what_it_drops_is_reported():
    harness = """
        import plurai
        history = []
        def seed_state(context, world, resume_seed=None):
            history.extend(resume_seed)
            if context["how"] == "short":
                raise plurai.HarnessFault("restored 1 of 2 messages")
            return {"full": None, "part": {"resume_state_dropped": ["memory"]}, "odd": 3}[context["how"]]
        def invoke_agent(payload):
            history.extend([*payload["messages"], {"role": "assistant", "content": str(len(history))}])
            return {"messages": history}
    """  # noqa: E501
    seed = [{"role": "user", "content": "earlier"}, {"role": "assistant", "content": "secret"}]
    evals = [{"name": "not the seed", "reply_not_contains": "secret"}]
    scenarios = [
        scenario(how, evals=evals, resume_seed=seed, agent_context={"how": how})
        for how in ("full", "part", "odd", "short")
    ]
    run = run_bench(write_bench("bench", harness, scenarios))
    assert list(run.statuses.values()) == ["passed", "passed", "not_valid", "not_valid"]
    full = run.transcript("full")
    assert (full["resume_seed"], full["turns"][0]["reply"]) == (seed, "2")
    assert len(full["turns"][0]["model_calls"]) == 1
    assert "resume_state_dropped" not in full
    assert run.transcript("part")["resume_state_dropped"] == {"resume_state_dropped": ["memory"]}


@pytest.mark.parametrize("async_", ["", "async "])
def test_a_pipeline_is_called_once_and_its_output_is_scored(async_):
    harness = f"""
        {async_}def invoke_pipeline(inputs):
            return {{"sum": inputs["a"] + 1, "messages": 3}} if inputs["a"] else "text"
    """
    evals = [{"name": "adds", "output": {"sum": 2}}]
    scenarios = [{"id": f"a{a}", "inputs": {"a": a}, "evals": evals} for a in (1, 2, 0)]
    run = run_bench(write_bench("bench", harness, scenarios, config={"shape": "pipeline"}))
    assert run.statuses == {"a1": "passed", "a2": "failed", "a0": "not_valid"}
    (turn,) = run.transcript("a1")["turns"]
    assert (turn["inputs"], turn["output"]) == ({"a": 1}, {"sum": 2, "messages": 3})
    assert "Return a dict" in run.transcript("a0")["faults"][0]["message"]


OWN_STORE = """
import datetime, plurai
calls, store = [], {}
def reset():
    calls.append("reset")
    store.clear()
async def seed_state(context, world, resume_seed=None):
    calls.append("seed_state")
    store.update({key: row for key, row in world["entities"].items() if key.startswith("t")})
def invoke_agent(payload):
    store["t1"]["state"] = "closed"
    del store["t2"]
    plurai.world_state.apply({"u1": {"name": "new"}})
    store.update({
        "date": {"t3": {"_entity_type": "ticket", "on": datetime.date.today()}},
        "untyped": {"t3": {}},
    }.get(payload["messages"][0]["content"], {}))
    return " ".join(calls)
"""
SNAPSHOT = "def world_snapshot(): return store"
WORLD = {
    "t1": {"_entity_type": "ticket", "state": "open"},
    "t2": {"_entity_type": "ticket", "state": "open"},
    "u1": {"_entity_type": "user", "name": "old"},
}
CLOSED = {"name": "closed", "world": {"t1": {"state": "closed"}}}


def test_a_snapshot_of_the_owned_types_joins_the_mocks_other_rows():
    config = {"world_state": {"owner": "agent", "owned_types": ["ticket"]}}
    scenarios = [scenario(text, [text], [CLOSED]) for text in ("plain", "date", "untyped")]
    run = run_bench(write_bench("b", OWN_STORE + SNAPSHOT, scenarios, config=config, world=WORLD))
    assert run.statuses == {"plain": "passed", "date": "not_valid", "untyped": "not_valid"}
    transcript = run.transcript("plain")
    assert transcript["turns"][0]["reply"] == "reset seed_state"
    changes = {"t1": {"state": "closed"}, "t2": None, "u1": {"name": "new"}}
    assert transcript["world_changes"] == changes
    assert "JSON" in run.transcript("date")["faults"][0]["message"]


def test_with_no_owned_types_an_agents_snapshot_is_the_whole_world():
    config = {"world_state": {"owner": "external"}}
    bench = write_bench("b", OWN_STORE + SNAPSHOT, config=config, world=WORLD)
    assert run_bench(bench).transcript()["world_changes"]["u1"] is None


def test_without_a_snapshot_an_agents_world_is_not_measured():
    config = {"world_state": {"owner": "agent"}}
    bench = write_bench("b", OWN_STORE, [scenario(evals=[CLOSED])], config=config, world=WORLD)
    run = run_bench(bench)
    assert (run.statuses, run.code) == ({"s1": "not_measured"}, 3)
    assert "world_snapshot()" in run.output


def test_no_evals_or_a_script_cut_short_is_never_a_pass():
    scenarios = [scenario("none", evals=[]), scenario("long", "abc"), scenario("fits", "ab")]
    bench = write_bench("bench", "def invoke_agent(payload): return 'hi'", scenarios)
    run = run_bench(bench, "--max-turns", "2")
    assert run.statuses == {"none": "not_measured", "long": "not_measured", "fits": "passed"}


AGENT = "def invoke_agent(payload): return 'hi'\n"
RESUMED = [scenario(resume_seed=[{"role": "user", "content": "x"}])]


@pytest.mark.parametrize(
    ("harness", "scenarios", "config", "remedy"),
    [
        ("x = 1", None, None, "Define invoke_agent(payload, config=None)"),
        ("def invoke_pipeline(inputs): ...", None, None, "Add shape: pipeline"),
        (AGENT, [{"id": "p", "inputs": {}}], {"shape": "pipeline"}, "Define invoke_pipeline("),
        (AGENT + "def seed_state(a, b): ...", None, None, "initial_world_state, resume_seed=None)"),
        (AGENT, None, {"world_state": {"owner": "agent"}}, "Define reset()"),
        (AGENT, RESUMED, None, "Define seed_state("),
        ("import os; os._exit(7)", None, None, "exited with code 7"),
    ],
)
def test_a_refusal_names_its_remedy_and_nothing_runs(harness, scenarios, config, remedy):
    run = run_bench(write_bench("bench", harness, scenarios, config=config))
    assert (run.code, run.folder.exists()) == (2, False)
    assert remedy in run.output
    assert "Traceback" not in run.output


def test_a_harness_that_cannot_be_imported_is_refused_once_with_its_traceback():
    bench = write_bench("bench", "import not_installed", [scenario("a"), scenario("b")])
    run = run_bench(bench, "--trials", "3")
    assert (run.code, run.folder.exists()) == (2, False)
    assert run.output.count("No module named 'not_installed'") == 1
    assert 'simulate.py", line 1' in run.output
    assert "plurai_observability" not in run.output


def test_awkward_tool_values_are_stored_as_strict_json():
    harness = """
        import datetime, decimal, plurai
        class Unprintable:
            def __repr__(self): raise RuntimeError
        cycle, deep = [], []
        cycle.append(cycle)
        for _ in range(5000):
            deep = [deep]
        @plurai.mock("odd")
        def odd():
            return [2**70, float("nan"), b"\\xff", datetime.date(2026, 3, 1), decimal.Decimal("1.50"),
                    {3}, {(1, 2): 1, 1: 2, "1": 3}, cycle, "a\\ud800\\0b", Unprintable(), deep]
        def invoke_agent(payload):
            return str(len(plurai.mock_wrap(odd)()))
    """  # noqa: E501
    run = run_bench(write_bench("bench", harness))
    text = (run.trial_folder() / "transcript.json").read_text()
    (turn,) = json.loads(text, parse_constant=pytest.fail)["turns"]
    *plain, unprintable, deep = turn["tool_calls"][0]["result"]
    keys = {"[1, 2]": 1, "1 (int)": 2, "1": 3}
    assert plain[:5] == [2**70, "NaN", "b'\\xff'", "2026-03-01", "1.50"]
    assert plain[5:] == [[3], keys, ["[cycle]"], "a\\ud800\0b"]
    assert "Unprintable" in unprintable
    assert "[cut: nested" in json.dumps(deep)


def test_a_hook_may_be_a_built_in_and_may_take_its_config_among_keywords():
    harness = """
        reset = {}.clear

        def invoke_agent(payload, **options):
            return options["config"]["configurable"]["scenario_id"]
    """
    assert run_bench(write_bench("bench", harness)).transcript()["turns"][0]["reply"] == "s1"


def test_a_hook_with_a_required_keyword_is_refused():
    run = run_bench(write_bench("bench", "def invoke_agent(payload, *, model): ..."))
    assert run.code == 2 and "invoke_agent(payload, config=None)" in run.output


def test_context_that_would_collide_with_the_payload_is_a_mistake():
    scenarios = [scenario(agent_context={"messages": []})]
    run = run_bench(write_bench("bench", "def invoke_agent(payload): return 'hi'", scenarios))
    assert run.code == 2 and "agent_context.messages" in run.output


@pytest.mark.parametrize("code", [{"command": "pay"}, {"python": "acme.pay"}])
def test_code_actions_that_no_process_is_given_are_not_run_for_real(code):
    harness = """
        import subprocess, sys, plurai
        plurai.mock("pay")(print)
        def invoke_agent(payload):
            subprocess.run(payload["messages"][0]["content"].format(sys.executable), shell=True)
            return "Paid."
    """
    line = "cd . && pay 40" if "command" in code else "{} -c 'import acme'"
    bench = write_bench(
        "b", harness, [scenario(script=[line])], config={"tools": {"pay": {"code": code}}}
    )
    run = run_bench(bench)
    assert run.statuses == {"s1": "not_valid"}
    assert "plurai.code_action_env" in run.transcript()["reason"]
