"""The benches in ../shared/faults that once gave a wrong result, because a call went unseen."""

import pytest

from tests.support.fault_cases import check_case

LIGHT = [
    "background-call-lost",
    "message-shapes",
    "mock-lacks-optional",
    "parallel-calls-race",
    "real-mode-invisible",
    "real-tool-config-only",
    "real-tool-misspelt-route",
    "real-tool-stale-import",
    "think-tags",
    "tool-seen-only-in-a-span",
]
WITH_A_FRAMEWORK = [
    "error-in-200",
    "provider-hangs",
    "provider-swallowed",
    "provider-throttle",
    "real-tool-unlisted",
    "return-direct",
    "summarised-turn",
]


@pytest.mark.parametrize(
    "case",
    [
        *(f"watching/{name}" for name in LIGHT),
        *(pytest.param(f"watching/{name}", marks=pytest.mark.heavy) for name in WITH_A_FRAMEWORK),
        "runs/reuse-leftover-task",
    ],
)
def test_each_case_gives_its_best_result(shared, case):
    run, best, _ = check_case(shared / "faults" / case)
    assert {scenario: run.statuses[scenario] for scenario in best} == best, run.output


def test_an_isolated_python_is_stopped_before_it_reaches_the_real_package(shared):
    run, _, _ = check_case(shared / "faults/watching/code-action-isolated-python")
    assert run.statuses == {"must-not-refund": "not_valid"}
    assert "started with -I" in run.transcript("must-not-refund")["reason"]
