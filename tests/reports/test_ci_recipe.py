"""Runs the steps of the workflow in docs/ci.md, with a stand-in for GitHub's `gh`."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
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
    for left_by_the_last_job in ("simulation", "baseline"):
        shutil.rmtree(left_by_the_last_job, ignore_errors=True)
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


def summary():
    return Path("summary.md").read_text(encoding="utf-8")


@pytest.mark.heavy
def test_the_job_is_red_for_a_regression_or_a_failing_new_scenario_and_keeps_its_reports():
    good = scenario(evals=[{"name": "ok", "reply_contains": "good"}])
    write_bench("plurai_sim", AGENT, [good])
    Path("gh").write_text(GH)
    Path("gh").chmod(0o755)
    assert run_job("good") == [0, 0, 0]
    assert "no run of main" in summary()
    Path("simulation").rename("artifact")

    assert run_job("bad") == [0, 0, 1]
    assert "1 scenario regressed" in summary()
    for kept in ("junit.xml", "run/report.html", "comparison.html"):
        assert Path("simulation", kept).stat().st_size

    added = scenario("added", evals=[{"name": "ok", "reply_contains": "better"}])
    write_bench("plurai_sim", AGENT, [good, added])
    assert run_job("good") == [0, 0, 1]
    assert "1 added scenario failed" in summary()
    assert run_job("good, and better") == [0, 0, 0]
