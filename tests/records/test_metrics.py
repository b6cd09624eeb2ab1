import pytest

from plurai.observability import RollupMetric
from plurai_observability.records.events import ModelCall, ToolEvent, TurnEvent
from plurai_observability.records.metrics import rollup
from plurai_observability.records.trials import TrialResult, Verdict

CALL = ModelCall(input_tokens=10, output_tokens=5)
EVENTS = [
    ToolEvent(turn=1, tool="refund", status="error"),
    ToolEvent(turn=1, tool="approve", status="interrupted"),
    TurnEvent(index=1, started_at=1, ended_at=3.5, model_calls=[CALL]),
]
VERDICTS = [
    Verdict(name="refunded", passed=False, score=0.0, comment="still shipped"),
    Verdict(name="polite", passed=None, score=None),
]


def test_decided_evals_come_first_and_our_own_tokens_do_not_count():
    result = TrialResult(status="failed", ended_at=4, verdicts=VERDICTS, support_calls=[CALL])
    first, *rest = rollup(EVENTS, result)
    assert first == RollupMetric("refunded", 0.0, "still shipped", "fail")
    assert [(row.key, row.score) for row in rest] == [
        ("passed", 0),
        ("turns", 1),
        ("tool_errors", 1),
        ("latency_seconds", 2.5),
        ("tokens", 15),
    ]


@pytest.mark.parametrize("status", ["not_valid", "provider_failed", "not_measured"])
def test_an_unscored_trial_posts_nothing(status):
    assert rollup(EVENTS, TrialResult(status=status, ended_at=4, verdicts=VERDICTS)) == []
