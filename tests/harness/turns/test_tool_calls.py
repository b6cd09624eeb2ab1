"""Each execution appears once, whether the engine, the messages or the trail saw it."""

import pytest
from langchain_core.messages import ToolMessage

from tests.harness.turns.turns import Trial, listed, ran, result, says


def entry(call_id, tool="find", status="ok", **fields):
    return {"tool": tool, "args": {}, "call_id": call_id, "result": 1, "status": status, **fields}


def chain(*calls):
    return [message for call in calls for message in (says("", call), result(call[0]))]


def test_three_sightings_of_one_call_are_the_engines_own_event():
    seen = ran("find", {}, result={"n": 1})
    returned = {"messages": chain(("c", "find", {})), "tool_trail": [entry("c")]}
    answer = Trial(["find"]).read(returned, seen=[seen])
    assert len(answer.tool_calls) == 1
    assert answer.tool_calls[0] is seen
    assert (seen, answer.problems) == (ran("find", {}, result={"n": 1}, call_id="c"), [])


def test_repeated_ids_pair_each_result_with_the_call_before_it():
    messages = [
        says("", ("c", "a", {})),
        result("c", "A"),
        says("", ("c", "b", {})),
        result("c", "B"),
    ]
    calls = Trial().read(messages).tool_calls
    assert [(call.tool, call.result) for call in calls] == [("a", "A"), ("b", "B")]


@pytest.mark.parametrize(
    "as_seen",
    [
        lambda n: {"n": str(n)},
        lambda n: {"n": n},
        lambda n: {"n": float(n), "limit": 10},
    ],
)
def test_parallel_calls_match_through_coercion_and_defaults(as_seen):
    messages = [
        says("", ("c1", "f", {"n": "1"}), ("c2", "f", {"n": "2"})),
        result("c1"),
        result("c2"),
    ]
    answer = Trial(["f"]).read(messages, seen=[ran("f", as_seen(2)), ran("f", as_seen(1))])
    assert ([call.call_id for call in answer.tool_calls], answer.problems) == (["c2", "c1"], [])


def test_arguments_that_the_agent_rewrote_still_match():
    answer = Trial(["f"]).read(chain(("c", "f", {"day": "today"})), seen=[ran("f", {"day": 3})])
    assert (listed(answer), answer.problems) == ([("f", "c", "ok")], [])


@pytest.mark.parametrize("rejected", [{}, {"n": "3"}])
def test_a_call_rejected_before_the_engine_does_not_take_its_retrys_place(rejected):
    messages = [says("", ("c1", "f", rejected)), result("c1", "Error: try again")]
    answer = Trial(["f"]).read(messages + chain(("c2", "f", {"n": "3"})), seen=[ran("f", {"n": 3})])
    assert (listed(answer), answer.problems) == ([("f", "c1", "error"), ("f", "c2", "ok")], [])


@pytest.mark.parametrize("known_id", ["c", ""])
def test_a_tool_that_ran_twice_under_one_id_appears_twice(known_id):
    seen = [ran("f", {}, status="error", call_id=known_id), ran("f", {}, call_id=known_id)]
    answer = Trial(["f"]).read(chain(("c", "f", {})), seen=seen)
    assert listed(answer) == [("f", "c", "error"), ("f", "c", "ok")]


def test_real_and_mocked_calls_keep_their_order_and_get_times():
    seen = [ran("code", {}, started_at=0, ended_at=1), ran("m", {}, started_at=7, ended_at=10)]
    messages = [*chain(("c1", "real", {}), ("c2", "m", {})), says("Done")]
    answer = Trial(["m"]).read(messages, seen=seen)
    assert [(c.tool, c.call_id, c.started_at, c.ended_at) for c in answer.tool_calls] == [
        ("code", "call_1_1", 0, 1),
        ("real", "c1", 3, 5),
        ("m", "c2", 7, 10),
    ]
    assert [(c.started_at, c.ended_at) for c in answer.model_calls] == [(1, 3), (5, 7), (10, 12)]


@pytest.mark.parametrize(
    "returned", [chain(("c", "find", {})), {"messages": "Found.", "tool_trail": [entry("c")]}]
)
def test_a_mocked_tool_that_succeeded_without_the_engine_is_a_problem(returned):
    answer = Trial(["find"]).read(returned)
    (problem,) = answer.problems
    assert "'find' returned a result without reaching its mock" in problem
    assert listed(answer) == [("find", "c", "ok")]


@pytest.mark.parametrize(
    "failure",
    [
        ToolMessage("rejected", tool_call_id="c", status="error"),
        result("c", '{"error": "bad arguments"}'),
        result("c", "TypeError: missing argument"),
    ],
)
def test_a_mocked_tool_that_failed_before_the_engine_is_no_problem(failure):
    answer = Trial(["find"]).read([says("", ("c", "find", {})), failure])
    assert (listed(answer), answer.problems) == ([("find", "c", "error")], [])


def test_arguments_that_are_not_json_are_kept_as_written():
    message = says("", ("c", "find", {}))
    message["tool_calls"][0]["function"]["arguments"] = "{oops"
    (call,) = Trial().read([message]).tool_calls
    assert (call.args, call.status) == ({"arguments": "{oops"}, "error")


def test_the_trail_reports_all_four_statuses():
    refusal = {"by": "harness", "reason": "too much"}
    trail = [
        entry("1", "pay", "denied", refusal=refusal),
        entry("2", "pay"),
        entry("3", "fly", "not_dispatchable"),
        entry("4", "web", "error", args='{"q": 1}'),
    ]
    answer = Trial(["pay"]).read({"messages": "No.", "tool_trail": trail}, seen=[ran("pay", {})])
    assert listed(answer) == [(e["tool"], e["call_id"], e["status"]) for e in trail]
    assert (answer.tool_calls[0].refusal, answer.tool_calls[3].args) == (refusal, {"q": 1})
    assert (answer.reply, answer.problems) == ("No.", [])


@pytest.mark.parametrize("trail_id", ["c", "its own"])
def test_a_denial_in_the_trail_explains_the_result_in_the_messages(trail_id):
    returned = {
        "messages": chain(("c", "find", {})),
        "tool_trail": [entry(trail_id, status="denied")],
    }
    answer = Trial(["find"]).read(returned)
    assert (listed(answer), answer.problems) == ([("find", trail_id, "denied")], [])


@pytest.mark.parametrize(
    ("trail", "named"),
    [
        ("find", "Return a list"),
        (["find"], "names no tool"),
        ([entry(None)], "has no call_id"),
        ([entry("c"), entry("c")], "Entry 2 of tool_trail (find) repeats the call_id 'c'"),
        ([entry("c", status="success")], "ok, error, not_dispatchable, denied"),
        ([entry("c", args=[1])], "args that are not a map"),
        ([entry("c", refusal="no")], "refusal that is not a map"),
    ],
)
def test_a_malformed_trail_is_a_problem(trail, named):
    (problem,) = Trial().read({"messages": "ok", "tool_trail": trail}).problems
    assert named in problem


def test_a_result_that_arrives_a_turn_late_adds_no_second_call():
    trial = Trial()
    assert listed(trial.read([says("", ("c", "render", {}))])) == [("render", "c", "ok")]
    late = ToolMessage("shown", tool_call_id="c", name="render")
    assert trial.read([late, says("Anything else?")]).tool_calls == []
