"""What a run owes to its models: the same ones throughout, no keys, and a price for each call."""

import asyncio
from pathlib import Path

import pytest

from plurai.orchestrator import Orchestrator
from plurai.testing import MemorySink
from plurai_observability.api.run import run_bench
from plurai_observability.authoring.checking.checkup import Checkup
from plurai_observability.pytest_plugin.background import BackgroundRun
from plurai_observability.records.scenarios import Selection
from plurai_observability.runner.options import RunOptions, TrialLimits
from plurai_observability.settings.settings import Settings
from plurai_observability.util.errors import UsageError
from tests.models.cast import POLITE, SHOP, cast, votes
from tests.support.benches import scenario, write_bench

LOADS_A_KEY = """
import os
def invoke_agent(payload):
    os.environ["LATE_TOKEN"] = "Zq81LEAKm3Xw"
    return os.environ["LATE_TOKEN"]
"""


def test_resume_refuses_another_judge_but_not_a_model_that_had_no_part(serve, monkeypatch):
    serve(cast(judge=[votes("pass")]))
    monkeypatch.setenv("JUDGE__MODEL", "openai/gpt-4o-mini")
    run_bench(write_bench("bench", SHOP, [scenario(evals=[POLITE])]), out="out")
    monkeypatch.setenv("SIMULATOR__MODEL", "openai/gpt-4o")
    assert run_bench(out="out", resume=True).counts["passed"] == 1
    monkeypatch.setenv("JUDGE__MODEL", "openai/gpt-4o")
    with pytest.raises(UsageError, match=r"the judge's model \(it was openai/gpt-4o-mini\)"):
        run_bench(out="out", resume=True)


def test_a_key_that_a_turn_loads_reaches_neither_the_judge_nor_its_cache(serve):
    server = serve(cast(judge=[votes("pass", "It said Zq81LEAKm3Xw.")]))
    bench = write_bench("bench", LOADS_A_KEY, [scenario(evals=[POLITE])])
    assert run_bench(bench, cache="auto").counts["passed"] == 1
    recorded = [file.read_text() for file in (bench / "model_cache").rglob("*.json")]
    assert recorded and "LEAK" not in str([recorded, server.requests])


def test_orchestrator_and_check_price_the_agents_calls():
    harness, sink = write_bench("bench", SHOP) / "simulate.py", MemorySink()
    playing = Orchestrator(simulate_path=harness, observability=sink).run(
        scenario_set_id="main",
        scenario_id="s1",
        redrive_available=False,
        allow_turn_timeout_redrive=False,
    )
    asyncio.run(playing)
    checkup = Checkup(
        harness=harness,
        settings=Settings(),
        selection=Selection(),
        limits=TrialLimits(),
        on_finding=print,
        on_playing=print,
    )
    for trial in (*sink.trials, asyncio.run(checkup.execute())):
        assert trial.events[0].model_calls[0].cost == pytest.approx(0.0035)
    assert len(sink.trials) == 1


def test_a_pytest_session_learns_of_an_outage_and_does_not_wait_for_ever():
    harness = """
        def invoke_agent(payload):
            raise type("RateLimitError", (Exception,), {"__module__": "openai", "status_code": 429})
    """
    names = [f"s{number}" for number in range(11)]
    bench = write_bench("bench", harness, [scenario(name) for name in names])
    options = RunOptions(path=bench, out=Path("out"), concurrency=1)
    run = BackgroundRun(options, Settings(), print, is_shared=False)
    run.ask(names)
    with pytest.raises(UsageError, match="the provider failed 10 trials in a row"):
        run.wait_for("s10")
    assert run.finish().summary.counts["provider_failed"] == 10
