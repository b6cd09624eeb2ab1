"""A Runtime that has limits and no `kind` enforces them, or the run is refused."""

import pytest

from tests.environments.playing import play, refusal, turn
from tests.environments.web import WebServer
from tests.support.model_server import ModelServer

FETCHES = """
import urllib.request

class Fetcher(Harness):
    capabilities = ["network_fetch"]

    def run(self, task, agent, environment):
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(%r, timeout=60).read().decode()
        except OSError:
            return "unreachable"

benchmark = Benchmark([
    task("unnamed", runtime={"network": "no-network"}),
    task("local", runtime={"network": "no-network", "kind": "local"}),
])
agent = Agent(harness=Fetcher())
"""


def test_no_network_holds_unless_the_local_runtime_is_asked_for():
    with WebServer() as web:
        run = play(FETCHES % web.url)
    assert (turn(run, "unnamed")["reply"], turn(run, "local")["reply"]) == ("unreachable", '["ok"]')
    assert len(web.requests) == 1
    runtimes = [run.transcript(task)["receipt"]["runtime"] for task in ("unnamed", "local")]
    assert [(r["kind"], r["isolated"]) for r in runtimes] == [("sandbox", True), ("local", False)]


@pytest.fixture
def no_bubblewrap(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def test_without_a_sandbox_the_run_is_refused_and_names_the_way_out(no_bubblewrap):
    said = refusal(FETCHES % "http://127.0.0.1:9")
    assert "The Task 'unnamed'" in said and "bubblewrap" in said and '"kind": "local"' in said


def test_the_native_loop_runs_no_code_of_its_own_and_needs_no_sandbox(no_bubblewrap, caplog):
    source = """
    benchmark = Benchmark([task("a", runtime={"network": "no-network", "read_only_root": True})])
    agent = Agent("openai/m", base_url=%r)
    """
    with ModelServer(["Done."]) as model:
        assert play(source % model.url).statuses == {"a": "passed"}
    assert "isolates nothing" not in caplog.text
