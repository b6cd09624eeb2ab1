"""The snippets of docs/harness.md and docs/python-api.md work as printed."""

import re
import subprocess
import sys

from tests.sinks.fake_collector import FakeCollector
from tests.support import REPOSITORY
from tests.support.benches import scenario, write_bench

TOOLS = "def refund_order(order_id): raise AssertionError('the real tool ran')"
AGENT = """
    from plurai import MockToolError
    from tools import refund_order

    def answer(history):
        try:
            return f"{refund_order(history[-1]['content'])} after {len(history)} messages"
        except MockToolError as error:
            return error.message
"""
REFUND = scenario(
    "refund",
    ["o9", "o1"],
    [
        {"name": "refused", "reply_contains": "no order o9"},
        {"name": "remembered", "reply_contains": "done after 2 messages"},
        {"name": "refunded", "world_changes": {"o1": {"status": "refunded"}}},
    ],
    world={"o1": {"_entity_type": "order", "status": "shipped"}},
)


def snippets(page):
    text = (REPOSITORY / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def output_of(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_python_api_plays_the_harness_of_the_manual(monkeypatch):
    (harness,) = snippets("harness.md")
    write_bench("plurai_sim", harness, [REFUND], files={"tools.py": TOOLS, "agent.py": AGENT})
    with FakeCollector() as collector:
        for name, value in collector.environment().items():
            monkeypatch.setenv(name, value)
        whole, single, own, mocks = map(output_of, snippets("python-api.md"))
    assert whole.startswith("2 {1: 1.0, 2: 1.0} ")
    assert single == "refund: passed (2 turns, 2 tool calls).\n"
    assert own.split()[1] == "delivered"
    assert mocks == "{'o1': {'_entity_type': 'order', 'total': 40, 'id': 'o1'}} []\n"
    assert len({span.trace_id for span in collector.spans()}) == 4
