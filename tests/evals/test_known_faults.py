"""Each small bench that once got a wrong verdict now gets a right one."""

import json
import shutil

import pytest

from plurai_observability.util.errors import UsageError
from tests.models.cast import play

REFUSED = {"evals/yaml-comma-script", "evals/yaml-no-is-true"}
CASES = [
    "evals/called-but-rejected",
    "evals/choice-without-interrupt",
    "evals/float-noise",
    "evals/inject-never-fires",
    "evals/int-entity-id",
    "evals/not-called-misspelt",
    "evals/python-eval-list",
    "evals/python-eval-object",
    "evals/reply-only-last-text",
    "evals/seed-state-not-a-dict",
    "evals/silent-agent",
    "evals/subfolder-ignored",
    "evals/typographic-text",
    "runs/slow-pattern",
    *sorted(REFUSED),
]


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_is_right(shared, case):
    bench = shutil.copytree(shared / "faults" / case, "bench")
    expected = json.loads((shared / "faults" / case / "expected.json").read_text())
    if case in REFUSED:
        with pytest.raises(UsageError, match=expected["or_refused_naming"]):
            play(bench)
        return
    statuses = play(bench).statuses
    for name, right in expected["statuses"].items():
        assert statuses[name] in right, name
