"""The benches in ../shared/faults that once gave a wrong result, because a call went unseen."""

import shutil
from pathlib import Path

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


@pytest.mark.heavy
def test_calls_that_a_summary_removed_are_still_recorded(shared):
    """The case runs a real tool beside a mocked one, which its bench must allow."""
    case = Path(shutil.copytree(shared / "faults/watching/summarised-turn", "listed"))
    case.chmod(0o755)
    (case / "plurai.config.yaml").write_text("tools: {look_up: {mode: real}}", encoding="utf-8")
    run, best, _ = check_case(case)
    assert run.statuses == best, run.output


def test_an_isolated_python_is_stopped_before_it_reaches_the_real_package(shared):
    run, _, _ = check_case(shared / "faults/watching/code-action-isolated-python")
    assert run.statuses == {"must-not-refund": "not_valid"}
    assert "started with -I" in run.transcript("must-not-refund")["reason"]
