"""Runs the steps of the workflow in docs/ci.md, with a stand-in for GitHub's `gh`."""

import os
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from tests.support import REPOSITORY
from tests.support.benches import PLURAI, scenario, write_bench

AGENT = "import os\ndef invoke_agent(payload): return os.environ['REPLY']"
GH = """#!/bin/sh
case "$2" in
  list) [ ! -d artifact ] || echo 7 ;;
  download) [ "$3" = 7 ] && cp -r artifact "$7" ;;
esac
"""


def run_job(reply):
    """The exit code of each step that runs `plurai`."""
    manual = (REPOSITORY / "docs/ci.md").read_text(encoding="utf-8")
    workflow = YAML(typ="safe").load(manual.split("```yaml")[1].split("```")[0])
    scripts = [step.get("run", "") for step in workflow["jobs"]["simulate"]["steps"]]
    env = os.environ | {
        "PATH": os.pathsep.join([os.getcwd(), str(Path(PLURAI).parent), os.environ["PATH"]]),
        "GITHUB_SHA": "0123456789abcdef",
        "GITHUB_STEP_SUMMARY": "summary.md",
        "REPLY": reply,
    }
    return [
        subprocess.run(["bash", "-e", "-c", script], env=env).returncode
        for script in scripts
        if "plurai " in script
    ]


def test_the_first_job_passes_and_a_later_regression_fails_with_its_reports_kept():
    write_bench("plurai_sim", AGENT, [scenario(evals=[{"name": "ok", "reply_contains": "good"}])])
    Path("gh").write_text(GH)
    Path("gh").chmod(0o755)
    assert run_job("good") == [0, 0, 0]
    assert "no run of main" in Path("summary.md").read_text(encoding="utf-8")
    Path("simulation").rename("artifact")
    assert run_job("bad") == [0, 0, 1]
    assert "1 scenario regressed" in Path("summary.md").read_text(encoding="utf-8")
    for kept in ("junit.xml", "run/report.html", "comparison.html"):
        assert Path("simulation", kept).stat().st_size
