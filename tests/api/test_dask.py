"""A real scheduler and real worker processes, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import REPOSITORY
from tests.support.benches import (
    PLURAI,
    Run,
    is_running,
    run_bench,
    scenario,
    wait_until,
    write_bench,
)

pytestmark = pytest.mark.xdist_group("dask")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
WORKER_KEY = "only-the-workers-know-this"


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.scratch = folder / "tmp"
        self.scratch.mkdir()
        self._start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        file = folder / "scheduler.json"
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self):
        worker, log = self._start("worker", self.address, "--nthreads", "2", "--no-nanny")
        wait_until(lambda: "Registered to" in log.read_text())
        return worker

    def _start(self, command, *arguments):
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.dask_{command}", *arguments, *LOOPBACK],
                cwd=self.folder,
                env={**os.environ, "TMPDIR": str(self.scratch), "SHOP_API_KEY": WORKER_KEY},
                stdout=output,
                stderr=output,
            )
        self.processes.append(process)
        return process, log


@contextmanager
def running_cluster(folder):
    cluster = Cluster(folder)
    try:
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("dask")) as running:
        running.add_worker()
        running.add_worker()
        yield running


def outcomes(run):
    transcripts = [run.transcript(t["scenario_id"], t["trial"]) for t in run.summary["trials"]]
    return [(t["status"], t["verdicts"], t["world_changes"], len(t["turns"])) for t in transcripts]


def test_verdicts_equal_a_local_runs_and_nothing_stays_on_the_workers(cluster):
    bench = REPOSITORY / "examples/support_desk"
    remote = run_bench(bench, "--trials", 2, "--dask", cluster.address)
    assert remote.code == 0, remote.output
    assert outcomes(remote) == outcomes(run_bench(bench, "--trials", 2, out="local"))
    assert not list(cluster.scratch.glob("plurai-*"))


def test_the_agents_package_and_the_world_travel_and_secrets_do_not(cluster):
    harness = """
        import os, plurai
        from shop import agent

        def invoke_agent(payload):
            status = plurai.world_state.get_entity("o1")["status"]
            return f"{agent.greet()} {status} {os.path.exists('.env')} {os.environ['SHOP_API_KEY']}"
    """
    files = {
        "../shop/__init__.py": "",
        "../shop/agent.py": "def greet():\n    from shop import words\n    return words.HELLO",
        "../shop/words.py": "HELLO = 'héllo'",
        "../data/world.json": '{"o1": {"_entity_type": "order", "status": "open"}}',
        "../.env": "OTHER=1",
    }
    bench = write_bench("my bench", harness, files=files, world="../../data/world.json")
    run = run_bench(bench, "--dask", cluster.address)
    assert run.transcript()["turns"][0]["reply"] == "héllo open False [redacted]"


def test_a_package_that_the_workers_lack_is_named(cluster, tmp_path_factory):
    installed = tmp_path_factory.mktemp("installed")
    (installed / "only_here.py").touch()
    bench = write_bench("b", "import only_here\ndef invoke_agent(payload): return 'hi'")
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(installed)])
    run = run_bench(bench, "--dask", cluster.address, env={"PYTHONPATH": path})
    assert (run.code, run.folder.exists()) == (2, False)
    assert "The Dask worker tcp://127.0.0.1" in run.output
    assert "No module named 'only_here'" in run.output


def test_killing_a_worker_loses_and_doubles_no_trial(cluster):
    harness = """
        import os, pathlib, time

        def invoke_agent(payload):
            folder = pathlib.Path(payload["folder"])
            if payload["messages"][0]["content"] == "first":
                (folder / f"{os.getpid()}.began").touch()
            while not (folder / "go").exists():
                time.sleep(0.02)
            return "done"
    """
    context = {"folder": str(Path.cwd())}
    scenarios = [scenario(f"s{n}", ["first"], agent_context=context) for n in range(24)]
    doomed = cluster.add_worker()
    command = [PLURAI, "run", write_bench("b", harness, scenarios), "--out", "out"]
    with subprocess.Popen([*command, "--dask", cluster.address, "--concurrency", "24"]) as driver:
        wait_until(lambda: len(list(Path().glob("*.began"))) == 6)
        children = [int(file.stem) for file in Path().glob("*.began")]
        doomed.kill()
        wait_until(lambda: sum(map(is_running, children)) == 4)
        Path("go").touch()
    run = Run(Path("out"), driver.returncode, "")
    assert (run.code, run.summary["counts"]["passed"]) == (0, 24)
    assert [turns for *_, turns in outcomes(run)] == [1] * 24
    assert len(list(Path().glob("*.began"))) == 26
    wait_until(lambda: not list(cluster.scratch.glob("plurai-*")))


def test_an_address_with_no_scheduler_is_refused():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        run = run_bench(REPOSITORY / "examples/support_desk", "--dask", address)
    assert run.code == 2
    assert "No Dask scheduler answers" in run.output and "Traceback" not in run.output


def test_a_run_outlasts_its_host_and_workers_and_resumes_after_its_scheduler(tmp_path_factory):
    harness = """
        import os, pathlib, time
        def invoke_agent(payload):
            pathlib.Path(payload["folder"], f"{os.getpid()}.began").touch()
            time.sleep(int(os.environ.get("WAIT", 600)))
            return "done"
    """
    bench = write_bench("b", harness, [scenario(agent_context={"folder": str(Path.cwd())})])
    log = Path("driver.log")
    with running_cluster(tmp_path_factory.mktemp("doomed")) as doomed, log.open("w") as output:
        worker = doomed.add_worker()
        command = [PLURAI, "run", bench, "--out", "out", "--dask", doomed.address]
        driver = subprocess.Popen(command, stdout=output, stderr=output)
        doomed.processes.append(driver)
        wait_until(lambda: list(Path().glob("*.began")))
        host = subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(worker.pid)])
        os.kill(int(host), signal.SIGKILL)
        wait_until(lambda: len(list(Path().glob("*.began"))) == 2)
        worker.kill()
        wait_until(lambda: "has no worker" in log.read_text())
        wait_until(lambda: not list(doomed.scratch.glob("plurai-*")))
        doomed.processes[0].kill()
        assert driver.wait() == 3
    assert "The Dask cluster cannot go on" in log.read_text()
    assert "Traceback" not in log.read_text()
    assert run_bench(bench, "--resume", env={"WAIT": "0"}).statuses == {"s1": "passed"}
