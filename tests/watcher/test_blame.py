"""Whose failure a turn is, from the model calls that were seen."""

import pytest

from plurai_observability.records.events import ModelCall
from plurai_observability.watcher.blame import failure_fault, waiting_fault
from tests.support.benches import run_bench, scenario, write_bench
from tests.support.model_server import HANG, ModelServer, failure
from tests.watcher.agent import LOOP, asks, by_first_words

HARNESS = """
import contextlib, os, time, plurai
from loop import ask, converse

def seed_state(context, world, resume_seed):
    if context.get("broken"):
        raise KeyError("rows")

def invoke_agent(payload):
    say = lambda text: ask([{"role": "user", "content": text}])["content"]
    match payload["messages"][0]["content"].split():
        case ["try", *texts]:
            for text in texts:
                with contextlib.suppress(Exception):
                    return say(text)
            return "Sorry."
        case ["die", text]:
            with contextlib.suppress(Exception):
                say(text)
            os._exit(3)
        case ["loop"]:
            return converse(payload["messages"], ["think"], lambda *_: time.sleep(0.02))
        case ["unseen"]:
            raise plurai.ProviderFault("The vector store's model is down.")
        case [text]:
            return say(text)
"""
SCRIPTS = {
    "ok": ["Fine."],
    "down": [503],
    "bad": [400],
    "hang": [HANG],
    "loop": [asks("think")],
    "quote": [failure(401, "Incorrect API key provided: k3y-9f8e7d6c5b4a39281706")],
}
CASES = {
    "try down": "provider_failed",
    "try down ok": "passed",
    "try down bad": "passed",
    "down": "provider_failed",
    "bad": "agent_raised",
    "die down": "provider_failed",
    "die ok": "agent_raised",
    "unseen": "provider_failed",
    "quote": "provider_failed",
}


def play(scenarios, *flags):
    bench = write_bench("bench", HARNESS, scenarios, files={"loop.py": LOOP})
    with ModelServer(by_first_words(SCRIPTS)) as server:
        env = {"MODEL_URL": server.url, "SHOP_MODEL_KEY": "k3y-9f8e7d6c5b4a39281706"}
        return run_bench(bench, *flags, env=env), server


def test_the_last_call_decides_whatever_the_agent_makes_of_its_error():
    injected = {
        "copes": scenario("copes", ["try ok ok"], inject=[{"model": 429, "call": 1}]),
        "gives up": scenario("gives up", ["try ok"], inject=[{"model": "timeout"}]),
        "crashes": scenario("crashes", ["ok"], inject=[{"model": 503}]),
    }
    hook = scenario("hook", ["ok"], agent_context={"broken": True})
    run, _ = play([*(scenario(text, [text]) for text in CASES), *injected.values(), hook])
    others = {"copes": "passed", "gives up": "passed", "crashes": "agent_raised"}
    assert run.statuses == CASES | others | {"hook": "agent_raised"}, run.output
    assert run.transcript("hook")["reason"] == "KeyError: 'rows' (in seed_state)"
    first, second = run.transcript("copes")["turns"][0]["model_calls"]
    assert (first["injected"], "429" in first["error"], second["output"]["content"]) == (
        True,
        True,
        "Fine.",
    )
    assert run.transcript("die ok")["turns"][0]["model_calls"][0]["cost"] > 0
    stored = b"".join(file.read_bytes() for file in run.folder.rglob("*") if file.is_file())
    assert b"Incorrect API key" in stored and b"9f8e7d6c5b4a" not in stored


def test_a_hang_is_the_providers_and_a_loop_is_the_agents_with_every_call_kept():
    run, server = play([scenario(text, [text]) for text in ("hang", "loop")], "--turn-timeout", "4")
    assert run.statuses == {"hang": "provider_failed", "loop": "timed_out"}
    (waited,) = run.transcript("hang")["turns"][0]["model_calls"]
    assert waited["input"] == [{"role": "user", "content": "hang"}]
    looped = run.transcript("loop")["turns"][0]["model_calls"]
    served = [call for call in server.calls if call.request.messages[0]["content"] == "loop"]
    # The last request may have been on its way when the process was ended.
    assert len(served) > 1 and abs(len(looped) - len(served)) <= 1
    assert all(len(call["input"]) == 1 for call in looped)


def call(start, end, owner=None, **fields):
    return ModelCall(started_at=start, ended_at=end, error_owner=owner, **fields)


@pytest.mark.parametrize(
    ("calls", "is_providers"),
    [
        ([call(1, 2), call(3, 4, "provider")], True),
        ([call(1, 2, "provider"), call(3, 4)], False),
        ([call(1, 2, "provider"), call(3, 4, "agent")], False),
        # A guardrail's call beside the failed one is no fallback.
        ([call(1, 3, "provider"), call(2, 4)], True),
        ([call(1, 2, "provider", injected=True)], False),
        ([], False),
    ],
)
def test_only_a_later_call_makes_up_for_a_failure(calls, is_providers):
    assert (failure_fault(calls) is not None) == is_providers


@pytest.mark.parametrize(
    ("calls", "is_providers"),
    [
        ([call(1, 0)], True),
        ([call(n, n + 1) for n in range(1, 99)] + [call(99, 0)], False),
        ([call(1, 2, "provider"), call(30, 31, "provider"), call(99, 0)], True),
        ([call(1, 2, "provider"), call(70, 71), call(99, 0)], True),
        ([call(1, 2, "provider"), call(3, 4)], False),
        ([call(1, 0), call(2, 3)], True),
    ],
)
def test_a_timeout_is_the_providers_when_half_the_time_brought_no_answer(calls, is_providers):
    assert (waiting_fault(calls, now=100, limit=100) is not None) == is_providers
