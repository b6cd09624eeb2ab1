"""`--cache` for the agent's own model calls."""

import json
import shutil
from pathlib import Path

from tests.support.benches import plurai, run_bench, scenario, write_bench
from tests.support.model_server import ModelServer, failure
from tests.watcher.agent import LOOP, asks

KEY = "k3y-9f8e7d6c5b4a39281706"
HARNESS = """
import os, uuid, plurai
from loop import converse

os.environ["SHOP_MODEL_KEY"]

@plurai.mock("open_ticket")
def handler(request):
    ticket = plurai.world_state.generate_uuid()
    plurai.world_state.apply({ticket: {"_entity_type": "ticket"}})
    assert request == REQUEST
    return ticket

@plurai.mock_wrap
def open_ticket(request): ...

REQUEST = f"req-{uuid.uuid4().hex}"

def invoke_agent(payload, config):
    thread = config["configurable"]["thread_id"]
    system = f"{os.environ.get('TONE', 'Be kind')}. This is {REQUEST} of {thread}."
    messages = [{"role": "system", "content": system}, *payload["messages"]]
    return converse(messages, ["open_ticket"], lambda _, args: open_ticket(**args))
"""
CONFIG = {"cache": {"ignore": ["req-[0-9a-f]+"]}}
EVALS = [{"name": "opened", "tool_called": "open_ticket", "times": 1}]


def model(request):
    system, asked, *rest = request.messages
    if asked["content"] == "leak":
        return f"My key is {KEY}."
    if rest:
        return f"Your ticket is {rest[-1]['content']}."
    return asks("open_ticket", request=system["content"].split()[4])


def test_a_recorded_bench_replays_with_no_key_no_request_and_no_cost():
    bench = write_bench(
        "b", HARNESS, [scenario(evals=EVALS)], config=CONFIG, files={"loop.py": LOOP}
    )
    with ModelServer(model) as server:
        live, offline = {"MODEL_URL": server.url, "SHOP_MODEL_KEY": KEY}, {"MODEL_URL": server.url}
        recorded = run_bench(bench, "--cache", "record", "--trials", "2", out="recorded", env=live)
        assert (recorded.code, len(server.calls)) == (0, 4), recorded.output
        replayed = run_bench(bench, "--cache", "replay", "--trials", "2", env=offline)
        assert (replayed.code, len(server.calls)) == (0, 4), replayed.output
        replies = [
            run.transcript(trial=n)["turns"][0]["reply"]
            for run in (recorded, replayed)
            for n in (1, 2)
        ]
        assert replies[:2] == replies[2:] and replies[0] != replies[1]
        assert recorded.summary["usage"]["agent"]["cost"] > 0
        assert not replayed.summary["usage"].get("agent", {}).get("cost")

        compared = plurai("compare", "recorded", "out").stdout
        assert "Tokens per trial" in compared and "Latency" not in compared

        changed = {"TONE": "Be curt"}
        missed = run_bench(bench, "--cache", "replay", out="missed", env=offline | changed)
        assert (missed.statuses, len(server.calls)) == ({"s1": "not_valid"}, 4)
        assert "--scenario-id s1 --cache replay" in missed.output
        reason = missed.transcript()["reason"]
        assert "messages[0].content" in reason and "Be kind" in reason and "Be curt" in reason

        for out in ("first", "second"):
            assert run_bench(bench, "--cache", "auto", out=out, env=live | changed).code == 0
            assert len(server.calls) == 6
    assert json.loads(Path("b/model_cache/agent/variables.json").read_text()) == ["SHOP_MODEL_KEY"]


def test_an_outage_while_recording_keeps_the_earlier_recording():
    bench = write_bench("b", HARNESS, config=CONFIG, files={"loop.py": LOOP})
    kept = []
    for script, status in ((model, "passed"), (lambda request: failure(503), "provider_failed")):
        with ModelServer(script) as server:
            env = {"MODEL_URL": server.url, "SHOP_MODEL_KEY": KEY}
            run = run_bench(bench, "--cache", "record", out=status, env=env)
        assert run.statuses == {"s1": status}
        kept.append(Path("b/model_cache/agent/s1.1.json").read_text())
    assert kept[0] == kept[1]


def test_no_secret_is_recorded_and_an_older_cache_leaves_the_agent_alone():
    bench = write_bench(
        "b", HARNESS, [scenario(script=["leak"])], config=CONFIG, files={"loop.py": LOOP}
    )
    with ModelServer(model) as server:
        env = {"MODEL_URL": server.url, "SHOP_MODEL_KEY": KEY}
        unrecorded = run_bench(bench, "--cache", "replay", out="unrecorded", env=env)
        assert "This trial has no recording" in unrecorded.transcript()["reason"]
        assert run_bench(bench, "--cache", "record", out="recorded", env=env).code == 0
        assert not any(KEY in file.read_text() for file in Path("b/model_cache").rglob("*.json"))
        withheld = run_bench(bench, "--cache", "replay", out="withheld", env=env)
        assert "redaction changes it" in withheld.transcript()["reason"]

        shutil.rmtree("b/model_cache/agent")
        Path("b/model_cache/0123.json").write_text("{}")
        assert run_bench(bench, "--cache", "replay", env=env).code == 0
        assert len(server.calls) == 2
