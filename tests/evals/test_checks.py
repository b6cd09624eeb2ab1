import asyncio

import pytest

from plurai_observability.records.events import ToolEvent, TurnEvent
from plurai_observability.records.scenarios import Played, TrialKey
from plurai_observability.simulation.backend.embedded import EmbeddedBackend
from tests.support.bench_files import one_set, write_files
from tests.support.benches import scenario

KEY = TrialKey(set_id="main", scenario_id="s1")
ORDER = {"_entity_type": "order", "status": "shipped", "paid": 1, "items": [{"sku": "a", "n": 1}]}
WORLD = {"o1": ORDER, "o2": ORDER, "o3": ORDER}
EVENTS = [
    ToolEvent(turn=1, tool="get", args={"id": "o1", "full": True}),
    TurnEvent(index=1, reply="Your CAFÉ order has shipped."),
    ToolEvent(turn=2, tool="refund", args={"id": "o1"}, status="error"),
    ToolEvent(turn=2, tool="refund", args={"id": "o1"}),
    TurnEvent(index=2, reply="Refunded $40."),
]
WRITTEN = {
    "o1": {**ORDER, "status": "refunded", "id": "o1"},
    "o2": None,
    "r1": {"_entity_type": "refund", "amount": 40},
}
CHANGES = {"o1": {"status": "refunded"}, "o2": None, "r1": {"_entity_type": "refund", "amount": 40}}


def score(check, written=WRITTEN):
    entry = scenario(evals=[{"name": "e", **check}], world={"o3": {"status": "lost"}})
    backend = EmbeddedBackend(write_files(one_set(entry, world=WORLD)))
    return asyncio.run(backend.score(KEY, Played(events=EVENTS, written=written)))


@pytest.mark.parametrize(
    "check",
    [
        {"world": {"o1": {"status": "refunded", "id": "o1", "note": None}, "o2": None}},
        {"world": {"o3": {"status": "lost", "paid": 1.0}, "r1": {}}},
        {"world_changes": CHANGES},
        {"world_changes": {**CHANGES, "r1": {"amount": 40}}},
        {"tool_called": "get", "args": {"id": "o1"}},
        {"tool_called": "refund", "times": 2},
        {"tool_called": "refund", "status": "error", "turn": 2, "times": 1},
        {"tool_called": "cancel", "times": 0},
        {"tool_not_called": "refund", "turn": 1},
        {"tool_order": ["get", "refund", "refund"]},
        {"reply_contains": "cafe\u0301"},
        {"reply_not_contains": "sorry"},
        {"reply_matches": r"\$\d+"},
    ],
)
def test_passes(check):
    (verdict,) = score(check).verdicts
    assert (verdict.name, verdict.passed, verdict.score, verdict.comment) == ("e", True, 1.0, "")


@pytest.mark.parametrize(
    ("check", "comment"),
    [
        ({"world": {"o1": {"status": "open"}}}, 'o1.status: expected "open", got "refunded"'),
        ({"world": {"o1": {"items": [{"sku": "a", "n": 2}]}}}, "o1.items[0].n: expected 2, got 1"),
        ({"world": {"o1": {"tax": 0}}}, "o1.tax: expected 0, got no such field"),
        ({"world": {"o2": {}}}, "o2: expected {}, got no such entity"),
        ({"world": {"r1": None}}, "r1: expected no such entity, got {"),
        ({"world_changes": {}}, 'o1.status: expected no change, got "refunded"; o2: expected no'),
        (
            {"world_changes": {"o1": CHANGES["o1"], "o2": None}},
            'r1: expected no change, got {"_entity_type": ',
        ),
        ({"world_changes": {**CHANGES, "o3": None}}, "o3: expected a deletion, got no change"),
        ({"world_changes": {**CHANGES, "x": {"a": 1}}}, 'x: expected {"a": 1}, got no such entity'),
        (
            {"world_changes": {**CHANGES, "o3": {"status": "found"}}},
            'o3.status: expected a change to "found", got no change (still "lost")',
        ),
        ({"tool_called": "cancel"}, "expected a call to cancel, got calls only to get, refund"),
        ({"tool_called": "refund", "times": 1}, "expected 1 call to refund, got 2"),
        (
            {"tool_called": "get", "args": {"id": "o2"}},
            'expected a call to get with {"id": "o2"}, got one in turn 1 (id: expected "o2", got',
        ),
        (
            {"tool_not_called": "refund", "status": "error"},
            'expected no call to refund of status error, got one in turn 2 with {"id": "o1"}',
        ),
        ({"tool_order": ["refund", "get"]}, "expected refund, then get; got get, refund, refund"),
        ({"reply_contains": "sorry"}, 'expected a reply containing "sorry", got 2 others, the'),
        (
            {"reply_not_contains": "REFUNDED"},
            'expected no reply containing "REFUNDED", got "Refunded $40." in turn 2',
        ),
        ({"reply_matches": "refunded"}, "expected a reply matching /refunded/"),
    ],
)
def test_fails_with_expected_against_actual(check, comment):
    (verdict,) = score(check).verdicts
    assert (verdict.passed, verdict.score) == (False, 0.0)
    assert verdict.comment.startswith(comment)


def test_changes_count_from_the_scenarios_own_start():
    assert score({"reply_contains": "a"}).world_changes == CHANGES
    assert score({"world_changes": {}}, written={}).verdicts[0].passed


@pytest.mark.parametrize("check", [{"world": {"o2": None}}, {"world_changes": {}}])
def test_an_unknown_world_decides_nothing(check):
    (verdict,) = score(check, written=None).verdicts
    assert (verdict.passed, verdict.score) == (None, None)
    assert "world_snapshot()" in verdict.comment


def test_a_pipelines_output_is_compared_by_field():
    evals = [
        {"name": "right", "output": {"label": "spam"}},
        {"name": "long", "output": {"text": "x" * 500 + "a"}},
    ]
    backend = EmbeddedBackend(write_files(one_set({"id": "s1", "inputs": {}, "evals": evals})))
    turn = TurnEvent(index=1, inputs={}, output={"label": "spam", "text": "x" * 500 + "b"})
    right, long = asyncio.run(backend.score(KEY, Played(events=[turn], written={}))).verdicts
    assert right.passed
    assert long.comment == f'text: expected "…{"x" * 20}a", got "…{"x" * 20}b"'
