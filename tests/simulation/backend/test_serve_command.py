"""`plurai serve` and `plurai run`, as two processes that share no scenario file."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

from tests.support.benches import PLURAI, plurai, run_bench, scenario, write_bench

HARNESS = """
    import plurai

    @plurai.mock("refund")
    def mock_refund(order_id):
        plurai.world_state.apply({order_id: {"status": "refunded"}})
        return "refunded"

    @plurai.mock_wrap
    def refund(order_id):
        raise NotImplementedError

    def invoke_agent(payload, config=None):
        content = payload["messages"][-1]["content"]
        if not isinstance(content, str):
            return f"Got {content[-1]}"
        return refund(content) if content in plurai.world_state.entities else "Hello."
"""
SCENARIOS = [
    scenario("right", ["hi", "o1"], [{"name": "e", "world": {"o1": {"status": "refunded"}}}]),
    scenario("wrong", ["o1"], [{"name": "e", "world_changes": {}}]),
    scenario("code", ["o1"], [{"name": "e", "python": "checks:once"}]),
    scenario("unsure", ["hi"], [{"name": "e", "python": "checks:once"}]),
    scenario(
        "file",
        [{"text": "See", "files": ["../note.txt"]}],
        [{"name": "e", "reply_contains": "data:text/plain;base64,aGk="}],
    ),
]


def test_a_run_gives_the_same_verdicts_embedded_and_served():
    whole = write_bench(
        "whole",
        HARNESS,
        SCENARIOS,
        config={"agent.io": {"input": ["text", "file"]}},
        files={"checks.py": "def once(t): return t.tool_calls[0].turn == 1", "note.txt": "hi"},
        world={"o1": {"_entity_type": "order", "status": "shipped"}},
    )
    Path("agent").mkdir()
    for name in ("simulate.py", "plurai.config.yaml"):
        shutil.copy(whole / name, "agent")
    key = {"BACKEND__API_KEY": "a-key-for-this-test"}

    command = [PLURAI, "serve", whole, "--port", "0", "--show-expected"]
    with subprocess.Popen(
        command, env=os.environ | key, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = {"BACKEND__URL": re.search(r"http://127\S+", server.stdout.readline())[0]}
            served = run_bench("agent", out="served", env=url | key)
            keyless = run_bench("agent", out="keyless", env=url)
        finally:
            server.terminate()
    embedded = run_bench(whole, out="embedded")

    assert (served.code, embedded.code) == (1, 1), served.output
    assert served.statuses == embedded.statuses
    assert served.statuses == {
        "right": "passed",
        "wrong": "failed",
        "code": "passed",
        "unsure": "not_measured",
        "file": "passed",
    }
    for name in served.statuses:
        for part in ("verdicts", "world_changes"):
            assert served.transcript(name)[part] == embedded.transcript(name)[part]
    assert keyless.code == 2
    assert "BACKEND__API_KEY" in keyless.output


def test_a_server_that_cannot_start_says_why_without_a_traceback():
    bench = write_bench("bench", "")
    with socket.create_server(("127.0.0.1", 0)) as own:
        done = plurai("serve", bench, "--port", own.getsockname()[1])
    assert done.returncode == 2
    assert "--port 0" in done.stderr
    assert "Traceback" not in done.stderr
