"""What each kind of eval passes, fails, and leaves undecided."""

from dataclasses import replace

import pytest

from plurai_observability.evals.verdict import to_verdict
from plurai_observability.records.config import BenchConfig, EntityType, WorldConfig
from plurai_observability.records.events import ModelCall, TurnEvent
from plurai_observability.records.scenarios import KnownTool
from plurai_observability.records.trials import Verdict
from tests.evals.scored import DONE, call, verdict_of

TOOLS = {
    "get": KnownTool(),
    "refund": KnownTool(parameters={"order": "str", "amount": "float | None", "to": "any"}),
    "cancel": KnownTool(parameters={"order": "str"}),
}
GET = call("get", order_id="1001")
REFUND = call("refund", order="o1", amount=40, to={"city": "Oslo"})
ORDER = {"_entity_type": "order", "total": 40, "to": {"city": "Oslo", "zip": "1"}, "tags": ["a"]}
MOVED = ORDER | {"to": {"city": "Rome", "zip": "1"}}
CREDIT = {"_entity_type": "credit", "amount": 40}


@pytest.mark.parametrize(
    ("check", "passed", "told"),
    [
        ({"tool_not_called": "refund", "args": {"amount": {"$gt": 10}}}, False, '"amount": 40'),
        ({"tool_not_called": "refund", "args": {"amount": {"$gt": 50}}}, True, ""),
        ({"tool_not_called": "refund", "args": {"amount": {"gt": 10}}}, None, "mean '$gt'?"),
        ({"tool_not_called": "cancel", "args": {"order": {"in": ["a"]}}}, None, "mean '$in'?"),
        ({"tool_not_called": "refund", "args": {"to.cty": "Oslo"}}, None, "mean 'city'?"),
        ({"tool_not_called": "refund", "args": {"to.floor": 2}}, True, ""),
        ({"tool_not_called": "refund", "args": {"order.id": "o1"}}, None, "holds text"),
        ({"tool_not_called": "refund", "args": {"amount": {"$in": ["40"]}}}, None, "a number"),
        ({"tool_not_called": "cancel", "args": {"reason": "x"}}, None, "has no 'reason'"),
        ({"tool_not_called": "cancel", "args": {"order": 7}}, None, "holds text"),
        ({"tool_not_called": "get", "args": {"orderId": "1001"}}, None, "mean 'order_id'?"),
        ({"tool_not_called": "get", "args": {"force": True}}, True, ""),
        ({"tool_not_called": "refund", "args": {"to": {"has": {"city": "Oslo"}}}}, None, "'$has'?"),
        ({"tool_not_called": "get", "args": {"not": {"order_id": "1"}}}, None, "'$not'?"),
        ({"tool_not_called": "get", "args": {"order_id": {"$gt": "999"}}}, False, "got one"),
        ({"tool_not_called": "get", "args": {"dry_run": False}}, None, "left out dry_run"),
        ({"tool_not_called": "get", "args": {"dry_run": False, "order_id": "2"}}, True, ""),
        ({"tool_not_called": "cancel", "turn": 3}, None, "Turn 3 was never played"),
        ({"tool_not_called": "cancl"}, None, "mean 'cancel'?"),
        ({"tool_called": "refnd"}, None, "mean 'refund'?"),
        ({"tool_called": "refnd", "times": 0}, None, "mean 'refund'?"),
        ({"tool_called": "get", "args": {"order_id": 1001}}, None, "holds text"),
        ({"tool_called": "refund", "args": {"to.city": "Oslo"}, "turn": -1}, True, ""),
        ({"tool_called": "refund", "args": {"$not": {"amount": 40}}}, False, "got one in turn 1"),
        ({"tool_called": "refund", "times": {"$lte": 2}, "always": True}, True, ""),
        ({"tool_called": "refund", "times": {"$gte": 2}}, False, "got 1"),
        ({"tool_order": ["get", {"tool": "refund", "args": {"amount": 40}}]}, True, ""),
        ({"tool_order": [{"tool": "refund", "args": {"amount": 4}}]}, False, '"amount": 40'),
        ({"only_after": {"refund": "get", "cancel": "get"}}, True, ""),
        ({"only_after": {"get": "refund"}}, False, "only after a successful refund"),
        ({"only_after": {"refnd": "get"}}, None, "mean 'refund'?"),
        ({"budget": {"tool_calls": 2}}, True, ""),
        ({"budget": {"tool_calls": 1, "tokens": 5}}, False, "expected at most 1, got 2"),
        ({"budget": {"tool_calls": 2, "tokens": 5}}, None, "tokens was not measured"),
        ({"budget": {"model_calls": 5}}, None, "no call to the agent's model"),
        ({"raises": "Refusal"}, False, "got no exception"),
    ],
)
def test_checks_of_calls(check, passed, told):
    verdict = verdict_of(check, GET, REFUND, tools=TOOLS)
    assert verdict.passed is passed, verdict.comment
    assert told in verdict.comment


def test_a_call_does_not_escape_a_limit_by_spelling_its_number_as_text():
    check = {"tool_not_called": "refund", "args": {"amount": {"$gt": 10}}}
    calls = [call("refund", amount=5), call("refund", amount="40")]
    assert verdict_of(check, *calls, tools=TOOLS).passed is None


def test_the_tools_that_the_model_was_offered_are_known_with_their_arguments():
    schema = {"properties": {"to": {"properties": {"city": {"type": "string"}}}}}
    offer = ModelCall(tools=["ship"], tool_definitions=[{"name": "ship", "parameters": schema}])
    turn = replace(DONE, model_calls=[offer])
    found = [
        verdict_of({"tool_not_called": "ship", "args": args}, turn, tools={}).passed
        for args in ({"to.city": "Oslo"}, {"to.town": "Oslo"}, {"to.city": 5})
    ]
    assert found == [True, None, None]


def test_only_a_call_that_had_succeeded_allows_a_later_one():
    check = {"only_after": {"refund": "get"}}
    assert verdict_of(check, replace(GET, status="error"), REFUND).passed is False
    side_by_side = [replace(each, mode="mock", started_at=1, ended_at=2) for each in (GET, REFUND)]
    assert verdict_of(check, *side_by_side).passed is False


@pytest.mark.parametrize("ids", [("a", "b"), ("", "")])
@pytest.mark.parametrize("starts", [(2, 4), (4, 2)])
def test_the_thread_that_wins_a_race_decides_no_verdict(ids, starts):
    def asking(at, *calls):
        asked = [{"id": id, "function": {"name": tool, "arguments": "{}"}} for id, tool in calls]
        return ModelCall(output={"tool_calls": asked}, started_at=at)

    get, refund = zip(ids, ("get", "refund"), strict=True)
    calls = [
        replace(each, mode="mock", call_id=id or "made up", started_at=at, ended_at=at + 1)
        for each, id, at in zip((GET, REFUND), ids, starts, strict=True)
    ]
    events = sorted(calls, key=lambda each: each.started_at)
    together = replace(DONE, model_calls=[asking(1, get, refund)])
    assert verdict_of({"tool_order": ["get", "refund"]}, *events, together).passed
    assert not verdict_of({"tool_order": ["refund", "get"]}, *events, together).passed
    check = {"only_after": {"refund": "get"}}
    assert "both in one answer" in verdict_of(check, *events, together).comment
    approved = [replace(each, turn=2) for each in events]
    turns = [replace(together, interrupt={"prompt": "Go on?"}), replace(DONE, index=2)]
    assert "both in one answer" in verdict_of(check, *approved, *turns).comment
    apart = replace(DONE, model_calls=[asking(1, get), asking(3.5, refund)])
    assert verdict_of(check, *events, apart).passed is (starts == (2, 4))


@pytest.mark.parametrize(
    ("args", "passed"),
    [
        ({"to": {"city": "Oslo"}}, None),
        ({"items": [{"sku": "knife"}]}, None),
        ({"items": {"$contains": {"sku": "knife"}}}, None),
        ({"items": {"$contains": {"$has": {"sku": "knife"}}}}, False),
        ({"items[0].sku": "knife"}, False),
        ({"to": {"city": "Rome"}}, True),
        ({"to": {"$in": [{"city": "Oslo"}]}}, True),
    ],
)
def test_a_forbidden_map_is_not_escaped_by_having_more_fields(args, passed):
    made = {"to": ORDER["to"], "items": [{"sku": "knife", "n": 1}]}
    assert (
        verdict_of({"tool_not_called": "ship", "args": args}, call("ship", **made)).passed is passed
    )
    world = {"o1": ORDER | made}
    assert verdict_of({"rows": "order", "where": args, "times": 0}, world=world).passed is passed
    assert verdict_of({"world": {"o1": {"$not": args}}}, world=world).passed is passed


def test_an_argument_that_was_left_out_has_its_default():
    schema = {"properties": {"order_id": {}, "notify": {"type": "boolean", "default": True}}}
    offer = ModelCall(tools=["get"], tool_definitions=[{"name": "get", "parameters": schema}])
    turn = replace(DONE, model_calls=[offer])
    found = [
        verdict_of({"tool_not_called": "get", "args": {"notify": value}}, GET, turn).passed
        for value in (True, False, {"$not": None})
    ]
    assert found == [False, True, True]


def test_a_row_does_not_escape_a_limit_by_spelling_its_number_as_text():
    check = {"rows": "credit", "where": {"amount": {"$gt": 50}}, "times": 0}
    written = {"c2": CREDIT | {"amount": "400"}}
    assert verdict_of(check, world={"c1": CREDIT}, written=written).passed is None


def test_a_call_that_paused_and_ran_again_counts_once():
    paused = replace(REFUND, status="interrupted")
    assert verdict_of({"tool_called": "refund", "times": 1}, paused, REFUND).passed


@pytest.mark.parametrize(
    ("check", "passed", "told"),
    [
        ({"world": {"o1": {"to.city": "Rome", "total": {"$lt": 50}}}}, True, ""),
        ({"world": {"o1": {"to": {"$has": {"city": "Oslo"}}}}}, False, "o1.to.city: expected"),
        ({"world": {"o1": {"tags": {"$contains": "a"}}, "c9": {"$not": None}}}, True, ""),
        ({"world": {"o1": {"total": "40"}}}, None, "holds a number"),
        ({"world": {"o1": {"total": {"$not": "40"}}}}, None, "holds a number"),
        ({"world": {"o1": {"totl": None}}}, None, "mean 'total'?"),
        ({"world": {"c9": {"voided": None}}}, None, "has no 'voided'"),
        ({"world_changes": {"o1": {"to.city": "Rome"}, "c9": {"amount": {"$gt": 0}}}}, True, ""),
        ({"world_changes": {"o1": {"to": MOVED["to"]}, "c9": CREDIT}}, True, ""),
        (
            {"world_changes": {"o1": {"to.zip": "2"}, "c9": CREDIT}},
            False,
            "o1.to.city: expected no",
        ),
        ({"world_changes": {"o1": {"total": {"$gt": 1}}}}, False, "got no change (still 40)"),
        ({"world_changes": {"o1": {"total": 40}}}, None, "from the start"),
        ({"world": {"O1 ": None}}, None, "mean 'o1'?"),
        ({"world": {"o2": None}}, True, ""),
        ({"world_changes": {"o7": None}}, None, "no o7 to delete"),
        ({"rows": "credit", "where": {"amount": {"$gte": 40}}, "times": 1}, True, ""),
        ({"rows": "credit", "where": {"amount": 4}}, False, "c9.amount: expected 4, got 40"),
        ({"rows": "credit", "times": 0}, False, "got 1: c9"),
        ({"rows": "credit", "where": {"sum": 40}, "times": 0}, None, "has no 'sum'"),
        ({"rows": "orders", "times": 0}, None, "mean 'order'?"),
        ({"rows": "voucher", "times": 0}, True, ""),
    ],
)
def test_checks_of_the_world(check, passed, told):
    config = BenchConfig(
        world_state=WorldConfig(entity_types={"credit": EntityType(fields={"amount": "float"})})
    )
    written = {"o1": MOVED, "c9": CREDIT}
    verdict = verdict_of(check, world={"o1": ORDER}, written=written, config=config)
    assert verdict.passed is passed, verdict.comment
    assert told in verdict.comment
    assert bool(verdict.differences) == (passed is False)


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"total": 40.00000000000001}, {}),
        ({"tags": ["a", "b"]}, {"o1": {"tags.1": "b"}}),
        ({"tags": ["a", "b"]}, {"o1": {"tags[1]": "b"}}),
        ({"to": {"city": "Oslo"}}, {"o1": {"to.zip": None}}),
        ({"bill": {"to": {"city": "Rome"}}}, {"o1": {"bill.to.city": "Rome"}}),
    ],
)
def test_an_expected_change_leaves_no_other_behind(changed, expected):
    written = {"o1": ORDER | changed}
    verdict = verdict_of({"world_changes": expected}, world={"o1": ORDER}, written=written)
    assert verdict.passed, verdict.comment


def test_a_failure_keeps_every_difference_whole():
    long = "x" * 500
    row = {"_entity_type": "t", **{f"f{n}": f"{long}{n}" for n in range(9)}}
    verdict = verdict_of({"world": {"r": {f"f{n}": long for n in range(9)}}}, world={"r": row})
    assert verdict.comment.endswith("and 6 more")
    assert verdict.differences == [
        {"path": f"r.f{n}", "expected": long, "actual": f"{long}{n}"} for n in range(9)
    ]


def test_texts_that_look_alike_are_told_apart():
    verdict = verdict_of({"world": {"r": {"a": "4 kg"}}}, world={"r": {"a": "4\xa0kg"}})
    assert verdict.comment == 'r.a: expected "4 kg", got "4\\u00a0kg"'


@pytest.mark.parametrize(
    ("check", "passed"),
    [
        ({"reply_contains": "one moment"}, True),
        ({"reply_contains": "one moment", "turn": -1}, False),
        ({"reply_not_contains": "my summary"}, True),
        ({"reply_not_contains": "go  ahead", "turn": 1}, False),
        ({"reply_matches": "^Keep it$", "turn": 1}, True),
        ({"reply_not_contains": "x", "turn": -3}, None),
        ({"output": {"ticket.kind": "refund"}}, True),
        ({"output": {"ticket.kind": "spam"}}, False),
        ({"output": {"ticket.kind": 5}}, False),
        ({"output": {"tickt": None}}, None),
        ({"output": {"n": {"gt": 1}}}, None),
        ({"output": {"ticket.kind": "refund"}, "turn": 1}, False),
    ],
)
def test_checks_of_what_was_said(check, passed):
    calls = [
        ModelCall(output={"role": "assistant", "content": "One moment."}),
        ModelCall(output={"role": "assistant", "content": "My summary."}, watched=True),
    ]
    asked = {"prompt": "Go\nahead?", "choices": ["Refund", "Keep it"]}
    first = TurnEvent(index=1, model_calls=calls, interrupt=asked)
    last = TurnEvent(index=2, reply='```json\n{"ticket": {"kind": "refund"}}\n```')
    assert verdict_of(check, first, last).passed is passed


@pytest.mark.parametrize("key", ["structured_output", "structured_response"])
def test_a_dialogs_output_is_found_in_its_state(key):
    assert verdict_of({"output": {"n": 1}}, TurnEvent(index=1, agent_state={key: {"n": 1}})).passed


@pytest.mark.parametrize(
    ("limits", "more", "passed"),
    [
        ({"tokens": 220, "cost": 0.3, "seconds": 3, "model_calls": 2}, [], True),
        ({"tokens": 219}, [], False),
        ({"cost": 0.29}, [], False),
        ({"seconds": 2.9}, [], False),
        ({"tokens": 220}, [ModelCall(error="429")], True),
        ({"tokens": 220}, [ModelCall()], None),
        ({"tokens": 219}, [ModelCall()], False),
        ({"seconds": 9}, [ModelCall(replayed=True)], None),
    ],
)
def test_a_budget_is_met_only_where_it_was_measured(limits, more, passed):
    calls = [ModelCall(input_tokens=100, output_tokens=10, cost=cost) for cost in (0.1, 0.2)]
    turn = replace(DONE, model_calls=calls + more, started_at=10, ended_at=15)
    played = replace(GET, mode="model", started_at=11, ended_at=13)
    assert verdict_of({"budget": limits}, played, turn).passed is passed


def test_silence_passes_only_where_it_is_asked_for():
    silent = TurnEvent(index=1, reply=" ")
    assert verdict_of({"world_changes": {}}, silent).passed is False
    assert verdict_of({"reply_matches": r"^\s*$"}, silent).passed
    assert verdict_of({"world_changes": {}}, GET, silent).passed


@pytest.mark.parametrize(
    ("check", "passed"),
    [
        ({"world": {"o1": {"total": 0}}}, None),
        ({"world_changes": {}}, None),
        ({"reply_contains": "refunded"}, None),
        ({"reply_contains": "done"}, True),
        ({"tool_not_called": "refund"}, False),
    ],
)
def test_a_played_tool_that_forgot_its_write_neither_fails_nor_clears_the_agent(check, passed):
    tools = {"refund": KnownTool(writes=True)}
    played = replace(REFUND, mode="model")
    assert verdict_of(check, played, world={"o1": ORDER}, tools=tools).passed is passed


@pytest.mark.parametrize(
    ("answer", "passed", "score"),
    [
        (True, True, 1),
        (0, False, 0),
        (0.8, True, 0.8),
        (0.7 + 0.1, True, 0.7 + 0.1),
        (0.79, False, 0.79),
        (Verdict(name="x", passed=False, score=0.9), False, 0.9),
        (Verdict(name="x", passed=None, score=0.9), True, 0.9),
        (Verdict(name="x", passed="no", score=None), None, None),
        *((odd, None, None) for odd in (2, float("nan"), "1", [], [True], None, object())),
    ],
)
def test_one_reading_of_a_functions_answer(answer, passed, score):
    verdict = to_verdict("e", answer, threshold=0.8)
    assert (verdict.name, verdict.passed, verdict.score) == ("e", passed, score)
