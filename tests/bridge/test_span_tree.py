import json

import pytest

from plurai_observability.bridge import AGENT_CLOCK
from plurai_observability.bridge.protocol import PendingTrial
from plurai_observability.bridge.trace.cleaning import SpanSanitizer, cut_span
from plurai_observability.bridge.trace.mapping import Mapper
from plurai_observability.bridge.trace.tree import SUPPORT_BRANCH
from plurai_observability.records.events import AgentSpan, ModelCall, ToolEvent, TurnEvent
from plurai_observability.records.metrics import RollupMetric
from plurai_observability.records.prompts import PromptPacker
from plurai_observability.records.redaction import Redactor
from plurai_observability.testing.samples import sample_trial
from plurai_observability.util.json import dumps


def trace_of(trial, metrics=()):
    mapper = Mapper(SpanSanitizer(Redactor(), record_content=True, limit=1_000_000), None)
    return mapper.trace(PendingTrial(**vars(trial), metrics=metrics))


def with_events(*events):
    trial = sample_trial("r1", started_at=100)
    trial.events = events
    return trace_of(trial)


def of_kind(trace, kind):
    return [span for span in trace.spans if span.kind == kind]


def own(name, parent=None, start=101, end=102, kind="LLM", tokens=None):
    attributes = {"openinference.span.kind": kind, "llm.token_count.prompt": tokens}
    return AgentSpan(
        span_id=name,
        parent_id=parent,
        name=name,
        started_at=start,
        ended_at=end,
        attributes=attributes,
    )


def test_the_root_holds_the_conversation():
    root = with_events(
        TurnEvent(index=0, reply="Hello"),
        TurnEvent(index=1, user="Refund", interrupt={"prompt": "Sure?"}),
        TurnEvent(index=2, interrupt_choice=False, reply="Kept"),
    ).root
    assert [m["content"] for m in root.messages] == ["Hello", "Refund", "Sure?", "false", "Kept"]
    assert (root.input, root.output) == ("Refund", "Kept")


def test_a_pipeline_shows_its_inputs_and_output():
    root, turn = with_events(TurnEvent(index=1, inputs={"a": 1}, output={})).spans
    assert (root.input, root.output) == (turn.input, turn.output) == ({"a": 1}, {})


def test_our_own_model_calls_sit_apart_from_the_agents():
    trial = sample_trial("r1")
    trial.result.support_calls = [ModelCall(role="judge", model="m", input_tokens=5)]
    trace = trace_of(trial)
    assert [span.name for span in of_kind(trace, "model")] == ["gpt-4o"]
    branch, judge = of_kind(trace, "step")
    assert (branch.name, judge.name, judge.parent) == (SUPPORT_BRANCH, "judge: m", branch)
    assert (judge.input_tokens, judge.metadata["judge_tokens_in"]) == (None, 5)


def test_events_without_times_or_a_turn_fall_inside_the_trial():
    trace = with_events(ToolEvent(turn=9, tool="t", status="interrupted"), TurnEvent(index=1))
    assert [span.start_us for span in trace.spans] == [100_000_000] * 3
    assert not any(span.error for span in trace.spans)


def test_cutting_again_keeps_the_full_size_and_the_shape_of_messages():
    asked = {"function": {"name": "f", "arguments": "a" * 9000}}
    call = ModelCall(input=[{"content": "q" * 5000}], output={"tool_calls": [asked]})
    (span,) = of_kind(with_events(TurnEvent(index=1, model_calls=[call])), "model")
    for limit in (2000, 300):
        cut_span(span, limit)
    assert span.input == [
        {"role": "user", "content": "q" * 300 + "… [cut: 5000 characters in full]"}
    ]
    assert span.output["tool_calls"][0]["function"]["arguments"].endswith(
        "9000 characters in full]"
    )


def test_numbers_that_no_platform_stores_are_left_out():
    trial = sample_trial("r1")
    trial.events[1].model_calls[0].input_tokens = 1e30
    trace = trace_of(trial, [RollupMetric("a", float("nan")), RollupMetric("b", 7)])
    assert of_kind(trace, "model")[0].input_tokens is None
    assert [(score.name, score.is_measurement) for score in trace.scores] == [("b", True)]


@pytest.mark.parametrize("parent", ["framework", None], ids=["nested", "side by side"])
def test_a_call_that_two_instrumentors_saw_counts_once(parent):
    spans = [own("framework", tokens=10), own("provider", parent, 101.1, 101.9, tokens=10)]
    trace = with_events(TurnEvent(index=1, spans=spans, model_calls=[ModelCall(model="m")]))
    assert [(s.model, s.input_tokens) for s in of_kind(trace, "model")] == [("m", 10)]


def test_calls_that_only_the_instrumentor_saw_are_kept():
    spans = [own("guard", tokens=3), own("reply", None, 103, 104, tokens=10), own("t", kind="TOOL")]
    trace = with_events(TurnEvent(index=1, spans=spans, model_calls=[ModelCall(input_tokens=10)]))
    assert [span.input_tokens for span in of_kind(trace, "model")] == [3, 10]
    assert [span.name for span in of_kind(trace, "tool")] == ["t"]


def test_spans_whose_parents_loop_or_are_missing_still_appear():
    spans = [own(name, parent, kind="CHAIN") for name, parent in ("ab", "ba", "cc", "dz")]
    trace = with_events(TurnEvent(index=1, spans=spans))
    assert sorted(span.name for span in of_kind(trace, "step")) == list("abcd")


@pytest.mark.parametrize(
    ("path", "usage"),
    [
        ("openinference/openai-agents-openinference.spans.json", "llm.token_count.prompt"),
        ("otel-genai/pydantic-ai.spans.json", "gen_ai.usage.input_tokens"),
    ],
)
def test_real_instrumented_traces_keep_their_shape_and_tokens(shared, path, usage):
    rows = json.loads((shared / "data/traces" / path).read_text(encoding="utf-8"))
    spans = [
        AgentSpan(
            span_id=row["span_id"],
            parent_id=row["parent_span_id"],
            name=row["name"],
            started_at=int(row["start_time"]) / 1e9,
            ended_at=int(row["end_time"]) / 1e9,
            attributes=row["attributes"],
        )
        for row in rows
    ]
    counts = [row["attributes"][usage] for row in rows if usage in row["attributes"]]
    trace = with_events(TurnEvent(index=1, spans=spans))
    models = of_kind(trace, "model")
    assert len(trace.spans) == len(rows) + 2
    assert sorted(span.input_tokens for span in models) == sorted(counts)
    assert all(span.model and span.input[0]["role"] == "system" for span in models)
    assert any(span.output.get("tool_calls") for span in models)
    assert of_kind(trace, "tool")


def test_ids_never_change_since_a_newer_release_may_finish_a_delivery():
    trace = trace_of(sample_trial("r1"), [RollupMetric("passed", 1)])
    assert trace.id == "c05e4441903ca31d66d16445ef68a6d6"
    assert trace.scores[0].id == "9a82dde32435721e13efd0a0d2c68fe4"
    assert trace.item.id == "778f91d0d20d6db85d68b7f2d500d090"
    assert [span.id for span in trace.spans] == [
        "24e614b6216681e6",
        "24e614b6216681e7",
        "24e614b6216681e9",
        "24e614b6216681e8",
    ]


def long_conversation(turns, words):
    """Each call is sent the system prompt and all that was said before."""
    packer, said, events = PromptPacker(), [{"role": "system", "content": "Rules."}], []
    for index in range(turns):
        said.append({"role": "user", "content": f"question {index}. " + "word " * words})
        call = ModelCall(output={"role": "assistant", "content": f"answer {index}."})
        packer.pack(call, [dumps(message) for message in said], [])
        said.append(call.output)
        events.append(TurnEvent(index=index, model_calls=[call]))
    return of_kind(with_events(*events), "model"), said[:-1]


@pytest.mark.parametrize("words", [0, 400, 8000])
def test_a_long_history_gives_way_to_a_marker_and_the_newest_messages_stay(words):
    calls, said = long_conversation(80, words)
    assert calls[0].input == said[:2]
    system, marker, *kept = calls[-1].input
    assert system == said[0] and kept == said[-len(kept) :]
    assert marker["content"].startswith(f"[{len(said) - 1 - len(kept)} earlier messages")
    assert len(kept) <= 101 and sum(len(dumps(message)) for message in kept[:-1]) <= 32_000


def test_a_retried_call_keeps_its_own_times_and_only_the_answer_has_the_spans_tokens():
    tries = [
        ModelCall(watched=True, error="429", started_at=101.125, ended_at=101.25),
        ModelCall(watched=True, input_tokens=10, started_at=101.5, ended_at=101.75),
    ]
    trace = with_events(TurnEvent(index=1, spans=[own("sdk", tokens=10)], model_calls=tries))
    assert [(s.error, s.input_tokens, s.start_us) for s in of_kind(trace, "model")] == [
        ("429", None, 101_125_000),
        (None, 10, 101_500_000),
    ]


def test_the_agents_clock_leaves_out_gaps_and_tools_that_a_model_played():
    trial = sample_trial("r1", started_at=100)
    trial.start.experiment = {AGENT_CLOCK: True}
    trial.events = [
        ToolEvent(turn=1, tool="played", mode="model", started_at=102, ended_at=105),
        TurnEvent(index=1, started_at=101, ended_at=106),
        TurnEvent(index=2, started_at=110, ended_at=111),
    ]
    trace = trace_of(trial)
    times = [(span.start_us / 1e6, span.end_us / 1e6) for span in trace.spans]
    assert times == [(101, 104), (101, 103), (102, 102), (103, 104)] and trace.agent_seconds == 3
    assert trace.spans[-1].metadata["true_start_time"] == "1970-01-01T00:01:50+00:00"
