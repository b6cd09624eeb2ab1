"""What a confined Claude agent's file tools and shell can see, without starting the CLI."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from plurai_observability.integrations.claude_agent_sdk.folders import Folders
from plurai_observability.integrations.claude_agent_sdk.jail import jailed_program
from tests.support.benches import run_bench, write_bench

LOOKS = """
import shutil, subprocess, types
from pathlib import Path
from plurai_observability.integrations.claude_agent_sdk import folders, jail

def invoke_agent(payload):
    view, files = folders.Folders().view(["data"]), sorted(Path("data").resolve().iterdir())
    options = types.SimpleNamespace(cli_path="cat", env={})
    cat = jail.jailed_program(shutil, options, view, None, "Bash")
    printed = subprocess.run([cat, *files], capture_output=True, text=True).stdout
    return f"{[file.name for file in files if view.may_read(file)]} {printed}"
"""


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_the_answers_are_hidden_at_any_depth():
    project = Path("project").resolve()
    files = [project / name for name in ("ci/notes.txt", "ci/night/out/run.sqlite")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(file.name)
    view = Folders().view([str(project)])
    assert [file.name for file in files if view.may_read(file)] == ["notes.txt"]
    assert not view.may_search(project / "ci")
    cat = jailed_program(shutil, SimpleNamespace(cli_path="cat", env={}), view, None, "Bash")
    assert subprocess.run([cat, *files], capture_output=True, text=True).stdout == "notes.txt"


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_world_file_outside_the_bench_is_hidden():
    files = {"../data/world.json": '{"o1": {"_entity_type": "order"}}', "../data/a.txt": "notes"}
    run = run_bench(write_bench("bench", LOOKS, files=files, world="../../data/world.json"))
    assert run.code == 0, run.output
    assert run.transcript()["turns"][0]["reply"] == "['a.txt'] notes"
