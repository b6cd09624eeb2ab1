"""The docker Runtime, against a stand-in for the CLI. No engine runs, so no limit is enforced."""

import itertools
import json
import os
import sys
from pathlib import Path

import pytest

from plurai_observability.environments.runtimes.docker import PYTHON_VERSION, docker_command
from plurai_observability.environments.runtimes.mounts import Exposure
from plurai_observability.environments.runtimes.spec import Runtime
from tests.environments.playing import ending, play, refusal

# For `run` it starts Python with no installed library but those that are mounted, as in an image.
STAND_IN = """
import csv, json, os, sys, tempfile

arguments = sys.argv[1:]
with open(os.environ["DOCKER_LOG"], "a") as log:
    print(json.dumps(arguments), file=log)
if arguments[0] == os.environ.get("DOCKER_FAILS"):
    sys.exit("it is not there")
if arguments[0] == "run":
    library = tempfile.mkdtemp()
    for flag, value in zip(arguments, arguments[1:]):
        if flag == "--mount":
            mount = dict(field.partition("=")[::2] for field in next(csv.reader([value])))
            os.symlink(mount["source"], os.path.join(library, os.path.basename(mount["target"])))
    command = arguments[arguments.index("--") + 2 :]
    os.execve(sys.executable, [sys.executable, "-S", *command], {"PYTHONPATH": library})
"""
SOURCE = """
class Player(ByTask):
    def t(self, agent, environment):
        environment.step("add", {"amount": 10})

runtime = {"kind": "docker", "network": "no-network", "read_only_root": True}
benchmark, agent = Benchmark([task("t", [TEN], runtime=runtime)]), Agent(harness=Player())
"""


@pytest.fixture
def docker_calls(tmp_path, monkeypatch):
    program, log = tmp_path / "docker", tmp_path / "docker.log"
    program.write_text(f"#!{sys.executable}\n{STAND_IN}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_LOG", str(log))
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


def values(command, flag):
    return [value for name, value in itertools.pairwise(command) if name == flag]


def test_a_trial_gets_a_container_with_the_limits_which_is_then_removed(docker_calls):
    assert ending(play(SOURCE), "t") == ("passed", "terminated")
    *_, started, removed = docker_calls()
    assert values(started, "--network") == ["none"] and "--read-only" in started
    assert values(started, "--") == [f"python:{PYTHON_VERSION}-slim"]
    assert all(mount.endswith(",readonly") for mount in values(started, "--mount"))
    assert os.getcwd() not in json.dumps(started)
    assert removed == ["rm", "--force", *values(started, "--name")]


@pytest.mark.parametrize(
    ("fails", "said"),
    [
        ("version", "needs a running Docker engine"),
        ("image", f"docker pull python:{PYTHON_VERSION}-slim"),
        ("run", "cannot start in the docker Runtime"),
    ],
)
def test_docker_that_is_unavailable_is_refused(docker_calls, monkeypatch, fails, said):
    monkeypatch.setenv("DOCKER_FAILS", fails)
    assert said in refusal(SOURCE)


def test_an_allowlist_has_no_network_but_the_proxys_socket():
    runtime = Runtime(kind="docker", network="allowlist", image="ours:1")
    command = docker_command(runtime, Exposure(proxy=Path("/tmp/a,b")), "name")
    assert values(command, "--network") == ["none"] and "--read-only" not in command
    assert 'type=bind,target=/plurai/proxy,"source=/tmp/a,b",readonly' in command
    assert "--network" not in docker_command(Runtime(kind="docker"), Exposure(), "name")
