import os
from pathlib import Path

from tests.sinks.fake_collector import FakeCollector
from tests.support import EXAMPLES
from tests.support.benches import plurai, scenario, write_bench

TOOLS = """
    from pathlib import Path

    def get_order(order_id):
        Path("ran-for-real").touch()
"""
REPLIES = """
seen = []
def invoke_agent(payload, config):
    seen.append(payload)
    return "ok"
"""


def check(harness, *scenarios, options=(), env=None, config=None, **files):
    files = {f"{name}.py": text for name, text in {"tools": TOOLS, **files}.items()}
    bench = write_bench("bench", harness, list(scenarios), config=config, files=files)
    done = plurai("check", bench, *options, env=env)
    return done.returncode, done.stdout + done.stderr


def test_a_sound_bench_plays_one_scenario_and_leaves_nothing_behind():
    with FakeCollector() as collector:
        done = plurai("check", EXAMPLES / "support_desk", env=collector.environment())
    assert done.stdout.splitlines() == [
        "Playing order-status",
        "Note: Mocks that this scenario did not call: open_ticket, refund_order. "
        "To try one, choose a scenario that needs it with --scenario-id.",
        "Smoke run: passed. No problems found.",
    ]
    assert (done.returncode, done.stderr, collector.requests, os.listdir()) == (0, "", [], [])


def test_every_trap_that_shows_on_import_is_named_at_once_with_its_remedy():
    harness = """
        import asyncio, plurai, tools

        plurai.apply_mocks(tools, {"get_order": "mock", "refund": "mock"})

        def seed_state(context, world): ...

        async def invoke_agent(payload, config=None):
            return asyncio.run(answer(payload["messages"]))
    """
    code, output = check(harness, scenario(script=["one", "two"]))
    assert code == 2
    for text in (
        "Define it as seed_state(initial_agent_context, initial_world_state, resume_seed=None)",
        "bench/simulate.py, line 9: invoke_agent calls asyncio.run(), which fails",
        'Register a handler with @plurai.mock("get_order")',
        "Warning: The harness seems to keep no history",
        "Smoke run: not played. 2 errors, 3 warnings.",
    ):
        assert text in output


def test_a_real_tool_that_the_agent_took_hold_of_first_goes_to_its_mock():
    harness = """
        import agent, plurai, tools

        plurai.mock("get_order")(lambda order_id: {})
        plurai.apply_mocks(tools, {"get_order": "mock"})

        def invoke_agent(payload, config):
            return str(agent.get_order("o1"))
    """
    code, output = check(harness, agent="from tools import get_order")
    assert code == 0, output
    assert not Path("ran-for-real").exists()


def test_a_tool_that_ran_because_its_mock_has_the_wrong_name_is_named():
    harness = """
        import plurai

        plurai.mock("getOrder")(lambda order_id: {})
        plurai.mock("print")(lambda: None)
        plurai.mock_wrap(print)

        def invoke_agent(payload, config):
            call = {"tool": "get_order", "args": {}, "call_id": "1", "result": 1, "status": "ok"}
            return {"messages": "ok", "tool_trail": [call]}
    """
    code, output = check(harness)
    assert "The tool 'get_order', which the bench does not name, has run" in output
    assert "Note: The harness seems to keep no history" in output
    assert (code, output.splitlines()[-1]) == (3, "Smoke run: not_valid. 1 error.")


def test_a_mock_that_the_chosen_scenario_expects_is_named():
    harness = "import plurai, tools\nplurai.mock('get_order')(lambda order_id: {})\n"
    harness += "plurai.mock_wrap(tools.get_order)" + REPLIES
    expects = scenario("s2", evals=[{"name": "looked", "tool_called": "get_order"}])
    code, output = check(harness, scenario(), expects, options=["--scenario-id", "s2"])
    assert code == 1
    assert "Error: The eval 'looked' failed" in output
    assert "Mocks that this scenario did not call: get_order" in output


def test_a_tool_that_is_routed_during_a_turn_draws_no_warning():
    harness = "import plurai, tools\nplurai.mock('get_order')(lambda order_id: {})\n"
    harness += "def build(): return plurai.mock_wrap(tools.get_order)" + REPLIES
    code, output = check(harness)
    assert (code, output.splitlines()[-1]) == (0, "Smoke run: passed. No problems found.")


def test_a_misspelt_argument_that_makes_an_eval_always_pass_is_named():
    harness = "import plurai, tools\nplurai.mock('get_order')(lambda order_id: {})\n"
    harness += "plurai.apply_mocks(tools, {'get_order': 'mock'})" + REPLIES
    evals = [
        {"name": name, "tool_not_called": "get_order", "args": {name: "o1"}}
        for name in ("order_id", "order")
    ]
    _, output = check(harness, scenario(evals=evals))
    assert "with the argument 'order', and the mock names only order_id" in output
    assert output.endswith("1 warning.\n")


def test_a_key_that_a_graph_lacks_leads_to_agent_context_past_the_librarys_frames():
    harness = """
        from langgraph.graph import MessagesState, StateGraph
        graph = StateGraph(MessagesState).add_node("greet", lambda state: state["employee"])
        def invoke_agent(payload, config):
            return graph.set_entry_point("greet").compile().invoke(payload)
    """
    _, output = check(harness)
    assert "give the scenario agent_context: {'employee': ...}" in output
    assert output.count('File "') == output.count('simulate.py", line') == 2


def test_a_hook_that_raises_is_shown_with_its_line_and_without_secrets_or_escapes():
    secret = "q7Zk2LmW9xTb4RvN8sHd3FgJ"
    harness = """
        import os
        def invoke_agent(payload, config):
            raise KeyError(os.environ["SHOP_KEY"]) from ValueError("\\x1b[2J")
    """
    Path(".env").write_text("MODEL=small\n")
    code, output = check(harness, env={"SHOP_KEY": secret})
    assert code == 1
    assert 'simulate.py", line 4' in output
    assert "call dotenv.load_dotenv()" in output
    assert secret not in output
    assert "\x1b" not in output


def test_an_opener_with_no_message_is_explained():
    harness = "def invoke_agent(payload, config): return payload['messages'][-1]['content']"
    _, output = check(harness, config={"agent": {"io": {"may_open": True}}})
    assert 'payload["messages"] is empty on the first call' in output


def test_a_trial_that_cannot_be_scored_exits_with_3():
    code, output = check(REPLIES, scenario(evals=[]))
    assert (code, "Error: The scenario has no evals" in output) == (3, True)


def test_a_harness_that_cannot_be_imported_exits_with_2():
    code, output = check("def invoke_agent(:")
    assert (code, "SyntaxError" in output) == (2, True)


def test_a_mistake_in_the_config_exits_with_2():
    code, output = check(REPLIES, config={"shpae": "dialog"})
    assert (code, "Did you mean 'shape'?" in output) == (2, True)


def test_arguments_that_a_tool_refuses_are_named():
    harness = """
        import plurai, tools

        plurai.mock("get_order")(lambda order_id: {})

        def invoke_agent(payload, config):
            return plurai.mock_wrap(tools.get_order)("o1", fast=True)
    """
    _, output = check(harness)
    assert "Warning: Invalid arguments for get_order: unexpected fast. The agent got" in output
