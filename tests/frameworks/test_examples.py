"""Each example in examples/frameworks runs with no key."""

import pytest

from tests.support import EXAMPLES
from tests.support.benches import plurai, run_bench

pytestmark = pytest.mark.frameworks

FRAMEWORKS = ["langgraph", "openai_agents", "pydantic_ai", "google_adk", "strands"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_desk_refunds_only_what_the_user_approves(framework, monkeypatch):
    for key in ("OPENAI_API_KEY", "GOOGLE_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(key)
    bench = EXAMPLES / f"frameworks/{framework}_desk"

    run = run_bench(bench, "--isolation", "reuse", "--concurrency", "1")

    assert (run.code, run.summary["counts"]["passed"]) == (0, 3), run.output
    assert "Warning" not in run.output
    assert run.transcript("approved")["turns"][-1]["reply"] == "Order o1 is refunded."

    explored = plurai("explore", bench, "--scenario-id", "already-refunded", "--out", "explored")
    assert (explored.returncode, "No finding" in explored.stdout) == (0, True), explored.stdout
