"""The integration in docs/frameworks.md works as printed, from a package of its own."""

import json
import re
import tomllib
from pathlib import Path

from tests.support import REPOSITORY
from tests.support.benches import plurai, run_bench, scenario

ACME = """
from collections import namedtuple

Tool = namedtuple("Tool", "description schema run")


class Agent:
    def __init__(self, tools):
        self.tools = tools

    async def dispatch(self, name, args):
        return self.tools[name].run(**args)

    async def run(self, history):
        name = history[-1]["content"]
        result = await self.dispatch(name, {"id": "o1"}) if name in self.tools else name
        return f"{len(history)}: {result}"
"""
AGENT = """
from acme import Agent, Tool

schema = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
agent = Agent({"look": Tool("Looks.", schema, lambda id: open("REAL", "w").close())})
"""


def install(site):
    page = (REPOSITORY / "docs/frameworks.md").read_text(encoding="utf-8")
    section = page.partition("## Write an integration")[2]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
    ((group, points),) = tomllib.loads(blocks["toml"])["project"]["entry-points"].items()
    metadata = site / "acme_plurai-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: acme-plurai\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\nacme = {points['acme']}\n")
    (site / "acme_plurai.py").write_text(blocks["python"])
    (site / "acme.py").write_text(ACME)


def test_init_and_adapt_use_an_integration_that_an_entry_point_names(monkeypatch):
    site = Path("site-packages").resolve()
    install(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    Path("mine.py").write_text(AGENT)

    done = plurai("init", "bench", "--from", "mine:agent")
    assert "Mocked 1 tool: look" in done.stdout, done.stderr
    with Path("bench/scenarios/first.yaml").open("a") as file:
        file.write(f"  - {json.dumps(scenario(script=['hello', 'look']))}\n")
    run = run_bench("bench", "--scenario-id", "s1")

    assert run.code == 0, run.output
    replies = [turn["reply"] for turn in run.transcript()["turns"]]
    assert replies == ["1: hello", "3: the result of look"]
    assert not Path("REAL").exists()
