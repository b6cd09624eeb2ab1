"""The examples in docs/scenarios.md work as printed."""

import asyncio
import re

from plurai_observability.records.config import BenchConfig
from plurai_observability.records.events import ToolEvent
from plurai_observability.records.scenarios import Played, TrialKey
from plurai_observability.simulation.backend.embedded import EmbeddedBackend
from tests.support import REPOSITORY
from tests.support.bench_files import write_files


def test_the_manuals_set_config_and_python_eval_make_a_bench():
    page = (REPOSITORY / "docs/scenarios.md").read_text(encoding="utf-8")
    scenarios, checks, config = re.findall(r"```(?:yaml|python)\n(.*?)```", page, re.DOTALL)
    files = {
        "scenarios/refunds.yaml": scenarios,
        "checks.py": checks,
        "plurai.config.yaml": config,
        "evals/limit.yaml": "- " + re.search(r"`(\{name: within limit.*?)`", page)[1],
    }
    backend = EmbeddedBackend(write_files(files))
    key = TrialKey(set_id="refunds", scenario_id="late-order", eval_set_id="limit")
    events = [ToolEvent(turn=1, tool="refund_order", args={"amount": 60})]

    verdicts = asyncio.run(backend.score(key, Played(events=events, written={}))).verdicts

    assert backend.bench.config == BenchConfig(shape="dialog")
    assert verdicts[-1].comment == "expected at most 50, got 60"
