from tests.support import EXAMPLES
from tests.support.benches import run_bench


def test_the_example_passes():
    run = run_bench(EXAMPLES / "support_desk")
    assert (run.code, run.summary["counts"]["passed"]) == (0, 8)
    _, confirmed = run.transcript("gateway-timeout")["turns"]
    calls = [(call["tool"], call["status"]) for call in confirmed["tool_calls"]]
    assert calls == [("refund_order", "error"), ("get_order", "ok")]


def test_the_bench_catches_the_bug_that_the_switch_turns_on():
    run = run_bench(EXAMPLES / "support_desk", env={"SUPPORT_DESK_BUG": "1"})
    assert [id for id, status in run.statuses.items() if status != "passed"] == ["gateway-timeout"]
    assert "o1.paid_back: expected 40, got 80" in run.output
    assert run.code == 1
