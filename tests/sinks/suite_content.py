"""What a trial looks like once it is on the platform."""

import time
from dataclasses import replace
from pathlib import Path

import pytest

from plurai_observability.records.events import AgentSpan, FaultEvent, ModelCall, ToolEvent
from plurai_observability.records.metrics import RollupMetric
from plurai_observability.records.trials import Verdict
from plurai_observability.store.reader import RunStore
from plurai_observability.store.summary import summarize
from plurai_observability.testing.samples import awkward_values
from tests.sinks.rig import PATIENCE, SAMPLE_SCORES, SAMPLE_SPANS, only, send_trial


def own_spans(at):
    """An instrumentor's view of the sample trial's turn, with one step that only it saw."""
    usage = {"llm.token_count.prompt": 1000, "llm.token_count.completion": 50}
    rows = [
        ("graph", None, 0.13, 1, {"openinference.span.kind": "AGENT", **usage}),
        ("get_order", "graph", 0.24, 0.38, {"openinference.span.kind": "TOOL"}),
        ("search_docs", "graph", 0.4, 0.45, {"input.value": "PRIVATE query", "k": "PRIVATE"}),
        ("ChatOpenAI", "graph", 0.5, 1, {"openinference.span.kind": "LLM", **usage}),
    ]
    return [
        AgentSpan(
            span_id=name,
            parent_id=parent,
            name=name,
            started_at=at + start,
            ended_at=at + end,
            attributes=attributes,
        )
        for name, parent, start, end, attributes in rows
    ]


def fill_every_field(trial):
    """Puts a different `PRIVATE-…` word in every field that holds content. Returns the words."""
    words = []

    def word(name):
        words.append(f"PRIVATE-{name}-")
        return words[-1]

    tool, turn = trial.events
    tool.args, tool.result, tool.status = {"a": word("args")}, word("result"), "denied"
    tool.refusal, tool.world_changes = {"why": word("refusal")}, {"o1": {"s": word("write")}}
    turn.user, turn.reply = word("user"), word("reply")
    turn.agent_state, turn.files = {"k": word("state")}, [{"name": word("file")}]
    turn.interrupt, turn.interrupt_choice = {"prompt": word("prompt")}, word("choice")
    turn.channel_inputs, turn.input_context = {"k": word("channel")}, [{"k": word("context")}]
    turn.appended_output = [{"k": word("appended")}]
    call = turn.model_calls[0]
    call.input = [{"role": "user", "content": word("question")}]
    asked = {"id": "c", "function": {"name": "get_order", "arguments": f'{{"a":"{word("call")}"}}'}}
    call.output = {"role": "assistant", "content": word("answer"), "tool_calls": [asked]}
    fault = FaultEvent(owner="agent", message=word("fault"), traceback=word("stack"), turn=1)
    trial.events.append(fault)
    result = trial.result
    result.status, result.reason = "agent_raised", word("reason")
    result.world_changes = {"o1": {"s": word("world")}}
    result.receipt = {"denied": {"shell": word("receipt")}}
    result.verdicts[0].comment = word("comment")
    result.support_calls = [ModelCall(role="judge", output={"content": word("judge")})]
    if item := trial.start.item:
        item.input, item.expected = {"k": "PRIVATE-item"}, {"k": "PRIVATE-expected"}
    return words


def with_a_slow_simulator(trial):
    """Two turns of 0.875 seconds, between which a simulator and then a judge work for longer."""
    at, (_, turn) = trial.start.started_at, trial.events
    call = replace(turn.model_calls[0], started_at=at + 4.5, ended_at=at + 5, cost=0.25)
    later = replace(turn, index=2, model_calls=[call], started_at=at + 4.125, ended_at=at + 5)
    trial.events.append(later)
    trial.result.ended_at = at + 8
    trial.result.support_calls = [
        replace(call, role=role, cost=3.0, started_at=at + start, ended_at=at + start + 2.5)
        for role, start in (("simulator", 1.25), ("judge", 5.25))
    ]
    return trial


class ContentTests:
    def test_tokens_cost_and_latency_are_the_agents_alone(self, rig):
        rig.deliver([with_a_slow_simulator(rig.trial())])
        spans = rig.platform.spans()
        assert [(s.kind, s.model) for s in spans if s.model] == [("model", "gpt-4o")] * 2
        assert sum((s.input_tokens or 0) + (s.output_tokens or 0) for s in spans) == 2100
        assert sum(span.cost or 0 for span in spans) == 0.25
        latencies = [row.seconds for row in rig.platform.rows()]
        assert latencies == pytest.approx([1.75] * rig.platform.has_datasets, abs=0.002)
        assert "judge_tokens_in" in only(spans, name="judge: gpt-4o").text
        for span in (span for span in spans if span.parent_id):
            parent = only(spans, id=span.parent_id)
            assert parent.start <= span.start <= span.end <= parent.end

    def test_a_model_span_shows_the_prompt_as_sent_its_reasoning_and_its_failure(self, rig):
        trial = rig.trial()
        turn = trial.events[1]
        (first,) = turn.model_calls
        first.input = [{"role": "system", "content": "Be brief."}, *first.input]
        first.prompt, first.tools = [[0, 2]], ["get_order"]
        first.tool_definitions = [{"name": "get_order", "description": "Finds an order."}]
        again = {"input": [], "tool_definitions": [], "prompt": [[0, 4]], "agent": "billing"}
        thanks = [{"role": "user", "content": "Thanks."}]
        failed = ModelCall(**again | {"input": thanks}, model="busy", error="429: slow down")
        turn.model_calls += [failed, replace(first, **again, model="last", reasoning="Pondered.")]
        rig.deliver([trial])

        spans = rig.platform.spans()
        last = only(spans, model="last")
        words = ["Be brief.", "Where is order o1?", "Thanks.", "Finds an order.", "Pondered."]
        assert [word for word in [*words, "billing"] if word not in last.text] == []
        assert [span.model for span in spans if span.error] == ["busy"]
        assert "slow down" in only(spans, model="busy").text

    def test_a_live_conversation_has_its_user_tags_and_scores_and_no_experiment(self, rig):
        metrics = [RollupMetric("solved", 1.0, "Thumbs up.", 1.0), RollupMetric("stars", 4.5)]
        rig.record_live(rig.sink(), "web", tags=["mobile"], metrics=metrics)
        root = only(rig.platform.spans(), parent_id=None)
        assert (root.user_id, root.error) == ("user-7", False) and "mobile" in root.text
        assert "not_measured" not in root.text and "run_id" not in root.text
        assert {s.name: s.value for s in rig.platform.scores()} == {"solved": 1, "stars": 4.5}
        assert only(rig.platform.scores(), name="solved").comment == "Thumbs up."
        assert rig.platform.rows() == rig.platform.items() == []

    def test_a_trial_is_a_tree_at_its_true_times_with_scores(self, rig):
        trial = rig.trial()
        trial.events[1].model_calls[0].cost = 0.25
        folder = rig.deliver([trial])

        rig.assert_holds_samples(1)
        spans, at = rig.platform.spans(), trial.start.started_at
        root, model, tool = (
            only(spans, parent_id=None),
            only(spans, kind="model"),
            only(spans, kind="tool"),
        )
        turn = only(spans, parent_id=root.id)
        assert model.parent_id == tool.parent_id == turn.id
        times = [time - at for span in (root, turn, tool, model) for time in (span.start, span.end)]
        whole = [0.125, 1] if rig.platform.root_is_latency else [0, 2]
        assert times == pytest.approx([*whole, 0.125, 1, 0.25, 0.375, 0.5, 1], abs=0.002)
        assert root.thread_id == trial.start.thread_id
        assert not any(span.error for span in spans)
        for span, words in [
            (root, ["Where is order o1?", "left our warehouse", "orders", "v7.1", "passed"]),
            (turn, ["Where is order o1?", "left our warehouse"]),
            (tool, ["get_order", "order-o1", "shipped on Monday"]),
            (model, ["Where is order o1?", "left our warehouse"]),
        ]:
            assert [word for word in words if word not in span.text] == []
        assert model.model == "gpt-4o"
        assert model.cost == 0.25 or not rig.platform.keeps_cost
        scores = rig.platform.scores()
        assert {s.name: s.value for s in scores} == pytest.approx(SAMPLE_SCORES, abs=0.001)
        assert only(scores, name="answered").comment == "The reply has the word."
        with RunStore(folder) as store:
            assert bool(summarize(store).trials[0].trace_url) == rig.platform.has_urls

    def test_cached_tokens_are_counted_once_on_the_model_call_alone(self, rig):
        rig.deliver([rig.trial()])
        counted = [s for s in rig.platform.spans() if s.input_tokens or s.output_tokens]
        assert [(s.kind, s.input_tokens, s.output_tokens) for s in counted] == [("model", 1000, 50)]

    def test_every_field_reaches_the_platform_and_failures_show_as_errors(self, rig):
        trial = rig.trial()
        words = fill_every_field(trial)
        rig.deliver([trial])
        stored, spans = rig.everything_stored(), rig.platform.spans()
        assert [word for word in words if word not in stored] == []
        assert only(spans, kind="tool").error and only(spans, parent_id=None).error
        assert only(spans, name="agent fault").error
        assert only(rig.platform.scores(), name="passed").value == 0

    def test_without_content_only_structure_timings_and_scores_leave(self, rig):
        trial = rig.trial()
        fill_every_field(trial)
        trial.events[1].spans = own_spans(trial.start.started_at)
        rig.deliver([trial], record_content="false")
        assert not [request.target for request in rig.server.requests if b"PRIVATE" in request.body]
        assert "PRIVATE" not in rig.everything_stored()
        spans = rig.platform.spans()
        assert only(spans, model="gpt-4o").input_tokens == 1000
        assert only(spans, kind="tool").error
        assert {score.name for score in rig.platform.scores()} == set(SAMPLE_SCORES)

    def test_an_episodes_rewards_and_stop_reason_leave_even_without_content(self, rig):
        trial = rig.trial()
        step, turn = trial.events
        step.app, step.reward, step.rewards = "wordle", 0.6875, {"closeness": 0.6875}
        trial.events = [step, replace(step, reward=3.0, rewards={}), turn]
        trial.result.stop_reason = "terminated"
        rig.deliver([trial], record_content="false")
        spans = rig.platform.spans()
        (rewarded,) = (span for span in spans if "closeness" in span.text)
        assert "wordle" in rewarded.text and "0.6875" in rewarded.text
        root = only(spans, parent_id=None)
        assert "3.6875" in root.text and "terminated" in root.text

    def test_an_unscored_trial_is_traced_and_posts_no_score(self, rig):
        trial = rig.trial()
        trial.result.status = "provider_failed"
        rig.deliver([trial])
        assert "provider_failed" in only(rig.platform.spans(), parent_id=None).text
        assert rig.platform.scores() == []
        assert [row.scores for row in rig.platform.rows()] == [{}] * rig.platform.has_datasets

    def test_the_agents_own_spans_nest_under_the_turn_and_double_nothing(self, rig):
        trial = rig.trial()
        trial.events[1].spans = own_spans(trial.start.started_at)
        rig.deliver([trial])
        spans = rig.platform.spans()
        graph = only(spans, name="graph")
        assert "turn 1" in only(spans, id=graph.parent_id).name
        inside = [
            only(spans, kind="model"),
            only(spans, kind="tool"),
            only(spans, name="search_docs"),
        ]
        assert [span.parent_id for span in inside] == [graph.id] * 3
        assert len(spans) == SAMPLE_SPANS + 2
        assert sum(span.input_tokens or 0 for span in spans) == 1000

    def test_a_programs_own_values_are_cleaned_and_redacted(self, rig, monkeypatch):
        monkeypatch.setenv("SHOP_API_TOKEN", "shop-0123456789abcdef")
        values = awkward_values() | {"keys": f"shop-0123456789abcdef {rig.platform.secret}"}
        trial = rig.trial(tool_result=values)
        trial.events[0].tool = "get\0order\ud800"
        trial.events[1].reply = "a\ud800b\0c"
        trial.result.verdicts = [Verdict(name="odd\0", passed=True, score=1, comment="x\0y\ud800z")]
        sink = rig.sink()
        send_trial(sink, trial)
        sink.close(PATIENCE)

        tool = only(rig.platform.spans(), kind="tool")
        readable = [str(2**70), str(2**70 + 1), "NaN", "Infinity", "xff", "2026-03-01T09:00:00"]
        readable += ["19.90", "only", "tuple key", "[cycle]", "Unprintable", "u0000here", "ud800b"]
        assert [word for word in [*readable, "[redacted]"] if word not in tool.text] == []
        assert tool.name.endswith(r"get\u0000order\ud800")
        assert only(rig.platform.scores(), name=r"odd\u0000").comment == r"x\u0000y\ud800z"
        stored = rig.everything_stored()
        assert "shop-0123456789abcdef" not in stored and rig.platform.secret not in stored

    def test_no_child_starts_before_its_parent(self, rig):
        trial = rig.trial(started_at=float(int(time.time()) - 10))
        tool, turn = trial.events
        turn.started_at = trial.start.started_at
        tool.started_at = turn.started_at - 0.001
        rig.deliver([trial])
        spans = rig.platform.spans()
        assert len(spans) == SAMPLE_SPANS
        assert all(s.start >= only(spans, id=s.parent_id).start for s in spans if s.parent_id)

    def test_a_run_synced_a_day_later_arrives(self, rig):
        rig.deliver([rig.trial(started_at=time.time() - 25 * 3600)])
        rig.assert_holds_samples(1)

    def test_seventy_input_messages_push_out_nothing(self, rig):
        trial = rig.trial()
        messages = [{"role": "user", "content": f"message {n}."} for n in range(70)]
        trial.events[1].model_calls[0].input = messages
        rig.deliver([trial])
        model = only(rig.platform.spans(), kind="model")
        assert (model.model, model.input_tokens) == ("gpt-4o", 1000)
        assert model.thread_id == trial.start.thread_id
        assert "message 0." in model.text and "message 69." in model.text

    def test_a_trace_of_1500_spans_arrives_whole(self, rig):
        trial = rig.trial()
        more = [ToolEvent(turn=1, tool="ping") for _ in range(1500 - SAMPLE_SPANS)]
        trial.events = [*more, *trial.events]
        rig.deliver([trial])
        spans = rig.platform.spans()
        assert len(spans) == len({span.id for span in spans}) == 1500

    def test_other_vendors_variables_change_nothing(self, rig, monkeypatch):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-other-key=another-vendors")
        Path(".env").write_text("LANGSMITH_TRACING=false\nLANGFUSE_TIMEOUT=5\nCOLOUR=blue\n")
        rig.deliver([rig.trial()])
        assert not [r for r in rig.server.requests if "another-vendors" in str(r.headers)]

    def test_building_makes_no_request_and_shows_no_key(self, rig):
        sink = rig.sink()
        assert rig.server.requests == []
        assert rig.platform.secret not in f"{sink!r} {sink.config!r} {sink.destination}"
