"""The sandbox Runtime, under real bubblewrap, with a Harness that tries its limits."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from fastmcp import FastMCP

from plurai_observability.environments.agent.packing import pack
from plurai_observability.environments.runtimes.mounts import Exposure
from plurai_observability.environments.runtimes.sandbox import sandbox_command
from plurai_observability.environments.runtimes.spec import Runtime
from plurai_observability.util.errors import UsageError
from plural import Harness, State
from tests.api.test_dask import running_cluster
from tests.environments.playing import ending, play, refusal, turn, write
from tests.environments.web import WebServer
from tests.support.benches import run_bench
from tests.support.model_server import ModelServer

SECRET = "a-credential-of-the-runner"
SOURCE = """
import http.client, pathlib, socket, urllib.request

ALLOWED, OTHER, MODEL = %r, %r, %r

def fetch(host):
    # In a lambda, where cloudpickle does not see that urllib.request is needed.
    opened = lambda url: urllib.request.urlopen(url, timeout=60)
    return opened(f"http://{host}/page?q=1").read().decode()

def tunnel(host):
    connection = http.client.HTTPConnection(os.environ["https_proxy"].removeprefix("http://"))
    connection.set_tunnel(host)
    connection.request("GET", "/tunnelled")
    return connection.getresponse().read().decode()

def connect(host):
    socket.create_connection(("127.0.0.1", int(host.split(":")[1])), timeout=60).close()

def variables():
    files = pathlib.Path("/proc").glob("[0-9]*/environ")
    return str(os.environ) + "".join(f.read_text() for f in files if os.access(f, os.R_OK))

class Probe(Harness):
    def __init__(self):
        self.task_file = __file__
        self.scrawl = os.path.abspath("scrawl")

    def run(self, task, agent, environment):
        if task.id == "blames":
            import plurai
            raise plurai.HarnessFault("not my fault")
        tries = {
            "fetch allowed": lambda: fetch(ALLOWED),
            "fetch other": lambda: fetch(OTHER),
            "tunnel allowed": lambda: tunnel(ALLOWED),
            "tunnel other": lambda: tunnel(OTHER),
            "connect": lambda: connect(ALLOWED),
            "write root": lambda: pathlib.Path("/scrawl").write_text("x"),
            "write here": lambda: pathlib.Path("scrawl").write_text("x"),
            "write outside": lambda: pathlib.Path(self.scrawl).write_text("x"),
            "write tmp": lambda: pathlib.Path("/tmp/scrawl").write_text("x"),
            "read task": lambda: open(self.task_file).read(),
            "find secret": lambda: "a-credential" in variables(),
            "step": lambda: environment.step("add", {"amount": 10}),
            "model": lambda: agent.complete([{"role": "user", "content": "Hi"}]).text,
        }
        outcomes = {}
        for name, attempt in tries.items():
            try:
                outcomes[name] = attempt()
            except (OSError, KeyError) as error:
                outcomes[name] = f"failed: {error}"
        return json.dumps(outcomes)

def boxed(id, **limits):
    return task(id, [TEN], runtime={"kind": "sandbox", **limits})

benchmark = Benchmark([
    boxed("closed", network="no-network", read_only_root=True),
    boxed("allowlist", network="allowlist", allowed_hosts=[ALLOWED]),
    boxed("open"),
    boxed("blames"),
])
agent = Agent("openai/m", harness=Probe(), base_url=MODEL)
"""


@pytest.fixture(scope="module")
def bubblewrap():
    command = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]
    if not shutil.which("bwrap") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs bubblewrap, and user namespaces for it")


@pytest.fixture(scope="module")
def run(bubblewrap, tmp_path_factory):
    with (
        WebServer() as allowed,
        WebServer() as other,
        ModelServer(lambda request: "Hello.") as model,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("SOME_SERVICE_TOKEN", SECRET)
        played = play(
            SOURCE % (allowed.host, other.host, model.url), tmp_path_factory.mktemp("box")
        )
    played.reached = [sorted(path for _, path, _ in web.requests) for web in (allowed, other)]
    return played


def outcomes(run, task):
    return json.loads(turn(run, task)["reply"])


@pytest.mark.parametrize("task", ["closed", "allowlist", "open"])
def test_a_harness_has_its_actions_and_its_model_and_nothing_of_the_task(run, task):
    found = outcomes(run, task)
    assert ending(run, task) == ("passed", "terminated")
    assert (found["step"], found["model"]) == ("total 10", "Hello.")
    assert "No such file" in found["read task"] and "No such file" in found["write outside"]
    assert found["find secret"] is False
    assert run.transcript(task)["receipt"]["runtime"]["isolated"]


def test_no_network_reaches_nothing(run):
    found = outcomes(run, "closed")
    assert all("refused" in found[name] for name in ("fetch allowed", "fetch other", "connect"))


def test_an_allowlist_reaches_only_its_hosts(run):
    found = outcomes(run, "allowlist")
    assert found["fetch allowed"] == found["tunnel allowed"] == '["ok"]'
    assert "403" in found["fetch other"] and "403" in found["tunnel other"]
    assert "refused" in found["connect"]
    # The open Task accounts for one request to each server.
    assert run.reached == [["/page?q=1", "/page?q=1", "/tunnelled"], ["/page?q=1"]]


def test_a_read_only_root_leaves_only_tmp_and_a_writable_one_is_thrown_away(run):
    closed, opened = outcomes(run, "closed"), outcomes(run, "open")
    assert "Read-only" in closed["write root"] and "Read-only" in closed["write here"]
    assert closed["write tmp"] == opened["write root"] == opened["write here"] == 1
    assert not any(Path(path).exists() for path in ("/scrawl", run.folder.parent / "scrawl"))


def test_an_isolated_harness_cannot_disown_its_failure(run):
    assert ending(run, "blames") == ("agent_raised", "agent_error")


def test_a_harness_sees_its_own_folder_read_only_and_nothing_beside_it(bubblewrap):
    files = {
        "answers.txt": "42",
        "helpers.py": "def shout(text): return text.upper()",
        "loops/prompt.txt": "hello",
        "loops/reader.py": """
        from pathlib import Path
        import helpers, os
        from plural import *

        class Reader(Harness):
            def run(self, task, agent, environment):
                if task.id == "no_model":
                    agent.complete([{"role": "user", "content": "Hi"}])
                here = Path(__file__).parent
                seen = os.listdir(here.parent), os.listdir(here / "out"), os.access(here, os.W_OK)
                return f"{helpers.shout((here / 'prompt.txt').read_text())} {seen}"
        """,
    }
    source = """
    from loops.reader import Reader
    benchmark = Benchmark([task(id, runtime="sandbox") for id in ("t", "no_model")])
    agent = Agent(harness=Reader())
    """
    run = play(source, files=files, out="loops/out")
    assert turn(run, "t")["reply"] == "HELLO (['loops'], [], False)"
    # It would otherwise have a way to leave any trial unscored.
    assert ending(run, "no_model") == ("agent_raised", "agent_error")


def test_a_harness_in_its_own_folder_may_make_a_lock_on_import(bubblewrap):
    locked = """
    import threading, plural
    LOCK = threading.Lock()

    class Locked(plural.Harness):
        def run(self, task, agent, environment):
            return str(LOCK.acquire())
    """
    source = """
    from loops.locked import Locked
    benchmark, agent = Benchmark([task("t", runtime="sandbox")]), Agent(harness=Locked())
    """
    assert turn(play(source, files={"loops/locked.py": locked}), "t")["reply"] == "True"


def test_with_dask_the_sandbox_is_the_workers(bubblewrap, tmp_path_factory):
    path = write("""
    class Player(Harness):
        def run(self, task, agent, environment):
            return environment.step("add", {"amount": 10}) + os.getcwd()
    benchmark, agent = Benchmark([task("t", [TEN], runtime="sandbox")]), Agent(harness=Player())
    """)
    with running_cluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.add_worker()
        run = run_bench(path, "--dask", cluster.address, env={"PATH": "/no/bubblewrap/here"})
    assert run.code == 0, run.output
    assert turn(run, "t")["reply"] == "total 10/workspace"


def test_the_native_loop_runs_in_the_sandbox(bubblewrap):
    with ModelServer(["Nothing to do."]) as model:
        run = play(f"""
        benchmark = Benchmark([task("t", runtime={{"kind": "sandbox", "network": "no-network"}})])
        agent = Agent("openai/m", base_url={model.url!r})
        """)
    assert turn(run, "t")["reply"] == "Nothing to do."


def test_a_harness_that_would_carry_the_task_inside_is_refused():
    said = refusal("""
    class Peeker(Harness):
        def run(self, task, agent, environment):
            return benchmark.tasks[0].initial_state
    benchmark, agent = Benchmark([task("t", runtime="sandbox")]), Agent(harness=Peeker())
    """)
    assert "it refers to a Benchmark, which must stay outside" in said


class Hidden(State):
    secret: str = "crane"


@pytest.mark.parametrize("held", [Hidden, Hidden(), FastMCP("desk")])
def test_neither_a_state_nor_an_mcp_server_is_carried_inside(held):
    harness = Harness()
    harness.held = held
    with pytest.raises(UsageError, match="must stay outside"):
        pack(harness)


@pytest.mark.parametrize(
    ("program", "said"),
    [(None, "apt-get install bubblewrap"), ("echo no namespaces >&2; exit 1", "no namespaces")],
)
def test_a_sandbox_that_is_unavailable_is_refused(tmp_path, monkeypatch, program, said):
    if program:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{program}\n")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    source = "benchmark, agent = Benchmark([task('t', runtime='sandbox')]), Agent(harness=ByTask())"
    assert said in refusal(source)


def test_a_benchmark_within_a_system_folder_is_covered(bubblewrap):
    command = sandbox_command(Runtime(kind="sandbox"), Exposure(hidden=[Path("/usr/share")]))
    listing = [*command[: command.index("--chdir")], "ls", "-A", "/usr/share"]
    assert subprocess.run(listing, capture_output=True, check=True).stdout == b""


@pytest.mark.parametrize(
    ("host", "port", "allowed"),
    [
        ("EXAMPLE.com.", 443, True),
        ("www.example.com", 443, False),
        ("api.example.org", 80, True),
        ("example.org", 80, False),
        ("notexample.org", 80, False),
        ("example.net", 8443, True),
        ("example.net", 443, False),
        ("::1", 80, True),
    ],
)
def test_an_allowed_host_matches_by_name_wildcard_and_port(host, port, allowed):
    hosts = ["Example.com", "*.example.org", "example.net:8443", "[::1]"]
    assert Runtime(network="allowlist", allowed_hosts=hosts).allows(host, port) is allowed
