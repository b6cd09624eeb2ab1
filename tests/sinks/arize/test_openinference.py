"""The attributes of spans, as they leave."""

import re

import pytest
from openinference.semconv import trace as conventions

from plurai_observability.records.events import AgentSpan, TurnEvent
from tests.sinks.arize.fake_ax import FakeAx
from tests.sinks.fake_collector import FakeCollector
from tests.sinks.rig import only
from tests.support.benches import run_bench, scenario, write_bench


@pytest.fixture
def platform():
    with FakeAx() as fake:
        yield fake


def sent(rig, trial):
    rig.deliver([trial])
    return [span for span, _ in rig.server.received]


def test_messages_keep_their_parts_under_names_that_the_conventions_define(rig):
    trial = rig.trial(tool_result='{"status": "shipped"}')
    call = trial.events[1].model_calls[0]
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    asked = {"id": "c1", "function": {"name": "get_order", "arguments": '{"id": 1}'}}
    call.cost = 0.5
    call.input = [
        {"role": "user", "content": [{"type": "text", "text": "Look"}, picture, {"other": 1}]},
        {"role": "tool", "content": {"n": 1}, "tool_call_id": "c0", "name": "count"},
    ]
    call.output = {"role": "assistant", "content": None, "tool_calls": [asked]}
    spans = sent(rig, trial)

    model = only(spans, name="gpt-4o").attributes
    expected = {
        "input_messages.0.message.contents.0.message_content.text": "Look",
        "input_messages.0.message.contents.1.message_content.type": "image",
        "input_messages.0.message.contents.2.message_content.text": '{"other": 1}',
        "input_messages.1.message.content": '{"n": 1}',
        "input_messages.1.message.tool_call_id": "c0",
        "output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"id": 1}',
        "token_count.prompt_details.cache_read": 900,
        "token_count.total": 1050,
    }
    assert {name: model.get(f"llm.{name}") for name in expected} == expected
    assert only(spans, name="get_order").attributes["output.mime_type"] == "application/json"

    defined = {
        value
        for name, group in vars(conventions).items()
        if name.endswith("Attributes")
        for value in vars(group).values()
        if isinstance(value, str)
    }
    used = {
        part
        for span in spans
        for name in span.attributes
        if not name.startswith("eval.")
        for part in re.split(r"\.\d+\.", name)
    }
    assert used - defined == {"message_content.image.image.url"}


def test_a_conversation_that_ends_unanswered_is_shown_whole(rig):
    trial = rig.trial()
    trial.events.append(TurnEvent(index=2, user="Hello?\n" + "Anyone? " * 20))
    spans = sent(rig, trial)
    shown = only(spans, parent_id=None).attributes["input.value"]
    assert re.findall(r"(\w+): (\w+)", shown) == [
        ("User", "Where"),
        ("Agent", "It"),
        ("User", "Hello"),
    ]
    assert f"turn 2: Hello? {'Anyone? ' * 5}Any…" in [span.name for span in spans]


def test_a_pipeline_shows_its_inputs_and_output_as_json(rig):
    trial = rig.trial()
    trial.events = [TurnEvent(index=1, inputs={"a": 1}, output={"b": 2})]
    root, turn = sent(rig, trial)
    assert (turn.name, root.attributes["input.value"]) == ("turn 1", '{"a": 1}')
    (experiment,) = rig.server.experiments.values()
    assert experiment["runs"][0]["output"] == '{"b": 2}'


def test_an_agents_own_retriever_stays_a_retriever(rig):
    trial = rig.trial()
    at, kind = trial.start.started_at, {"openinference.span.kind": "RETRIEVER"}
    trial.events[1].spans = [
        AgentSpan(
            span_id="r", parent_id=None, name="search", started_at=at, ended_at=at, attributes=kind
        )
    ]
    assert only(sent(rig, trial), name="search").attributes.items() >= kind.items()


REGISTERS = """
    import os
    from phoenix.otel import register

    provider = register(endpoint=os.environ["OWN_COLLECTOR"], project_name="production")

    @provider.get_tracer("shop").chain
    def plan(question):
        return f"a plan for {question}"

    def invoke_agent(payload, config):
        return plan(payload["messages"][-1]["content"])
"""


def test_an_agent_that_calls_register_is_captured_and_sends_nothing_itself(rig):
    with FakeCollector() as own:
        bench = write_bench("bench", REGISTERS, [scenario("s1", ["o1"])])
        run = run_bench(bench, "--require-delivery", env={"OWN_COLLECTOR": f"{own.url}/v1/traces"})
    assert (run.code, own.requests) == (0, []), run.output
    spans = rig.platform.spans()
    step = only(spans, name="plan")
    assert "a plan for o1" in step.text and only(spans, id=step.parent_id).name == "turn 1: o1"


def test_a_failed_trial_is_red_and_its_run_has_the_agents_totals(rig):
    trial = rig.trial()
    trial.result.status, trial.result.reason = "failed", "refunded twice"
    trial.events[1].model_calls[0].cost = 0.25
    assert only(sent(rig, trial), parent_id=None).error == "refunded twice"
    (experiment,) = rig.server.experiments.values()
    totals = {"token_count": 1050, "total_cost": 0.25, "execution_status": "COMPLETED"}
    assert experiment["runs"][0].items() >= totals.items()
