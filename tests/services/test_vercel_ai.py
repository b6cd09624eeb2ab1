"""The TypeScript example, on the real Vercel AI SDK. scripts/test_heavy.py installs that."""

import pytest

from tests.support import EXAMPLES
from tests.support.benches import run_bench
from tests.support.model_server import ModelServer, failure

EXAMPLE = EXAMPLES / "vercel_ai"


def test_the_lock_file_names_no_download_address():
    assert '"resolved"' not in (EXAMPLE / "package-lock.json").read_text(encoding="utf-8")


@pytest.mark.heavy
def test_it_runs_with_no_key_and_every_call_is_recorded():
    run = run_bench(EXAMPLE, "--concurrency", "1")
    assert (run.code, run.summary["counts"]["passed"]) == (0, 3), run.output
    turns = run.transcript("reserve")["turns"]
    assert [turn["reply"] for turn in turns] == ["b1 is free.", "It is reserved."]
    assert [[call["tool"] for call in turn["tool_calls"]] for turn in turns] == [
        ["find_bikes"],
        ["reserve_bike"],
    ]
    model_calls = [call for turn in turns for call in turn["model_calls"]]
    assert [(call["input_tokens"], call["parameters"]["stream"]) for call in model_calls] == [
        (11, True)
    ] * 4
    assert run.transcript("booking-system-down")["turns"][1]["reply"] == "I could not reserve it."


@pytest.mark.heavy
def test_the_services_500_after_an_outage_is_the_providers():
    with ModelServer(lambda request: failure(503, headers={"retry-after-ms": 1})) as server:
        env = {"EXAMPLE_MODEL": "m", "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "test"}
        run = run_bench(EXAMPLE, "--scenario-id", "none-free", env=env)
    assert run.statuses == {"none-free": "provider_failed"}, run.output
    assert len(run.transcript("none-free")["turns"][0]["model_calls"]) == 3
