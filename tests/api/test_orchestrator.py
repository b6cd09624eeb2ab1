import asyncio
import inspect
import re
import subprocess
from pathlib import Path

import pytest

import plurai
from plurai.observability import Settings, create_observability_sink
from plurai.orchestrator import (
    GraphRecursionWrap,
    Orchestrator,
    OrchestratorAdapterError,
    ThreadResult,
)
from plurai.testing import MemorySink
from plurai_observability.bridge.delivery.spool_sync import sync_spool
from tests.sinks.fake_collector import FakeCollector
from tests.sinks.fake_server import Reply
from tests.support.benches import PLURAI, run_bench, scenario, write_bench
from tests.support.model_server import ModelServer, failure

WORLD = {"n": {"_entity_type": "note", "text": ""}}
NOTED = {"name": "noted", "world": {"n": {"text": "bye"}}}
HARNESS = """
import plurai

@plurai.mock("note")
def note(text):
    plurai.world_state.apply({"n": {"text": text}})

def invoke_agent(payload, config=None):
    text = payload["messages"][0]["content"]
    plurai.mock_wrap(note)(text)
    return text.upper()
"""


def play(bench, sink=None, shape=None, **options):
    orchestrator = Orchestrator(
        simulate_path=Path(bench, "simulate.py"),
        settings=Settings(),
        observability=sink,
        shape=shape,
    )
    required = {"redrive_available": False, "allow_turn_timeout_redrive": False}
    arguments = {"scenario_set_id": "main", "scenario_id": "s1", **required, **options}
    return asyncio.run(orchestrator.run(**arguments))


def test_a_result_holds_the_conversation_and_the_sink_gets_it_and_stays_open():
    bench = write_bench("b", HARNESS, [scenario(script=["hi", "bye"], evals=[NOTED], world=WORLD)])
    sink = MemorySink()
    result = play(bench, sink, agent_version="v2")
    assert isinstance(result, ThreadResult)
    assert (result.user_messages, result.chatbot_messages) == (["hi", "bye"], ["HI", "BYE"])
    assert [event.args for event in result.tool_events] == [{"text": "hi"}, {"text": "bye"}]
    assert [turn["reply"] for turn in result.transcript_turns] == ["HI", "BYE"]
    assert (result.turns, result.ended_early, result.resume_seed) == (2, False, None)
    assert [(v.name, v.passed) for v in result.finalize.verdicts] == [("noted", True)]
    assert result.summary() == "s1: passed (2 turns, 2 tool calls)."
    (recorded,) = sink.trials
    assert (recorded.start.thread_id, recorded.start.agent_version) == (result.thread_id, "v2")
    assert not sink.closed


def test_five_turns_are_the_default_and_the_redrive_flags_are_required():
    result = play(write_bench("b", HARNESS, [scenario(script="abcdef", world=WORLD)]))
    assert (result.turns, result.ended_early_cause, result.status) == (
        5,
        "max_turns",
        "not_measured",
    )
    parameters = inspect.signature(Orchestrator.run).parameters
    for name in ("redrive_available", "allow_turn_timeout_redrive"):
        assert parameters[name].default is inspect.Parameter.empty


@pytest.mark.parametrize(("hook", "stage"), [("seed_state", "init"), ("invoke_agent", "finalize")])
def test_a_hook_that_raises_gives_an_adapter_error_with_its_cause(hook, stage):
    harness = f"{HARNESS}\ndef {hook}(*args):\n    raise KeyError('customer')"
    sink = MemorySink()
    with pytest.raises(OrchestratorAdapterError) as raised:
        play(write_bench("b", harness), sink)
    error = raised.value
    assert isinstance(error, RuntimeError) and isinstance(error.__cause__, KeyError)
    assert (error.child_exc_class, error.raised_at, error.timed_out) == ("KeyError", stage, False)
    assert error.thread_id == sink.trials[0].start.thread_id


def test_a_two_parameter_seed_state_is_told_the_signature():
    bench = write_bench("b", f"{HARNESS}\ndef seed_state(context, world): ...")
    with pytest.raises(OrchestratorAdapterError, match="initial_world_state, resume_seed=None"):
        play(bench)


def test_shape_overrides_the_benchs_declaration():
    scenarios = [{"id": "s1", "inputs": {"n": 1}, "evals": [{"name": "out", "output": {"n": 1}}]}]
    bench = write_bench("b", "def invoke_pipeline(inputs): return inputs", scenarios)
    assert play(bench, shape="pipeline").status == "passed"


@pytest.mark.parametrize("allowed", [True, False])
def test_a_turn_timeout_is_redriven_only_where_allowed(allowed):
    harness = """
        import pathlib, time

        def invoke_agent(payload):
            if not pathlib.Path("tried").exists():
                pathlib.Path("tried").touch()
                time.sleep(600)
            return "second time"
    """
    sink = MemorySink()
    options = {"redrive_available": True, "allow_turn_timeout_redrive": allowed, "turn_timeout": 3}
    if allowed:
        assert play(write_bench("b", harness), sink, **options).status == "passed"
    else:
        with pytest.raises(OrchestratorAdapterError) as raised:
            play(write_bench("b", harness), sink, **options)
        assert raised.value.timed_out
    recorded = [(trial.result.status, trial.result.scored) for trial in sink.trials]
    assert recorded == (
        [("timed_out", False), ("passed", True)] if allowed else [("timed_out", True)]
    )


def test_a_provider_failure_is_replayed_once_from_the_start_and_a_bad_request_is_the_agents():
    harness = """
        import os, openai

        client = openai.OpenAI(base_url=os.environ["MODEL_URL"], api_key="k", max_retries=0)

        def invoke_agent(payload):
            try:
                answer = client.chat.completions.create(model="m", messages=payload["messages"])
            except openai.OpenAIError as error:
                raise RuntimeError("the framework wrapped it") from error
            return answer.choices[0].message.content
    """
    asked = []

    def model(request):
        asked.append(text := request["messages"][0]["content"])
        flaky = 429 if asked.count("flaky") == 1 else None
        status = {"flaky": flaky, "down": 503, "bad": 400}.get(text)
        return failure(status) if status else "fine"

    scenarios = [scenario(name, [f"hi {name}", name]) for name in ("flaky", "down", "bad")]
    with ModelServer(model) as server:
        run = run_bench(write_bench("b", harness, scenarios), env={"MODEL_URL": server.url})
    assert run.statuses == {"flaky": "passed", "down": "provider_failed", "bad": "agent_raised"}
    assert [asked.count(f"hi {name}") for name in ("flaky", "down", "bad")] == [2, 2, 1]
    assert sum(run.summary["counts"].values()) == 3
    assert run.transcript("down")["faults"][0]["owner"] == "provider"


@pytest.mark.parametrize(("first", "status"), [("loop", "not_measured"), ("hi", "agent_raised")])
def test_a_recursion_limit_counts_only_once_the_agent_has_spoken(first, status):
    harness = """
        from langgraph.graph import START, MessagesState, StateGraph

        builder = StateGraph(MessagesState).add_node("again", lambda state: {})
        app = builder.add_edge(START, "again").add_edge("again", "again").compile()

        def invoke_agent(payload):
            if payload["messages"][0]["content"] == "hi":
                return "hello"
            return app.invoke(payload, {"recursion_limit": 5})
    """
    with pytest.raises(GraphRecursionWrap) as raised:
        play(write_bench("b", harness, [scenario(script=[first, "loop"])]))
    error = raised.value
    assert isinstance(error, OrchestratorAdapterError)
    assert (error.turn_idx, error.cause_class) == (1 if first == "loop" else 2, "unknown")
    assert (error.thread_id, error.result.status) == (error.result.thread_id, status)


def test_the_world_can_live_in_the_programs_own_mock_service():
    bench = write_bench("b", HARNESS, [scenario(script=["bye"], evals=[NOTED], world=WORLD)])
    with plurai.MockService(port=0, handlers={}) as service:
        result = play(bench, mock_service_url=service.url)
        state = plurai.MockServiceClient(service.url).get_full_state(result.thread_id)
    assert (result.status, state["n"]["text"]) == ("passed", "bye")


@pytest.mark.parametrize("limit", ["max_turns", "turn_timeout", "scenario_time_budget"])
def test_a_limit_of_nothing_is_refused_and_not_held_against_the_agent(limit):
    with pytest.raises(ValueError, match=f"{limit} is 0"):
        play(write_bench("b", HARNESS), **{limit: 0})


def test_without_a_client_the_settings_may_name_a_served_backend(monkeypatch):
    served = write_bench("served", "", [scenario(script=["bye"], evals=[NOTED], world=WORLD)])
    Path("simulate.py").write_text(HARNESS)
    command = [PLURAI, "serve", served, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            monkeypatch.setenv(
                "BACKEND__URL", re.search(r"http://[\d.:]+\d", server.stdout.readline())[0]
            )
            assert play(".").status == "passed"
        finally:
            server.terminate()


def test_a_trial_that_meets_an_outage_waits_in_the_spool_for_sync(monkeypatch):
    with FakeCollector() as collector:
        for name, value in collector.environment().items():
            monkeypatch.setenv(name, value)
        collector.fault = lambda request: Reply(503)
        sink = create_observability_sink()
        result = play(write_bench("b", HARNESS, [scenario(world=WORLD)]), sink)
        sink.close(0)
        collector.fault = lambda request: None
        with create_observability_sink() as later:
            assert sync_spool(Path("runs/spool"), later, 200).delivered == 1
    assert {span.trace_id for span in collector.spans()} == {result.trial.start.trace_id}
