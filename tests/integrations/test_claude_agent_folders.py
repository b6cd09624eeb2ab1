"""What a confined Claude agent's file tools and shell can see, without starting the CLI."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from plurai_observability.integrations.claude_agent_sdk.folders import Folders
from plurai_observability.integrations.claude_agent_sdk.jail import jailed_program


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
