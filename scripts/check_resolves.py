"""Checks that installing us changes nothing in an agent's environment. It installs nothing.

For each kind of agent, uv resolves the newest environment that the agent could have. With every
version in that held fixed, our dependencies must still resolve. They are read from pyproject.toml,
because a package index may have a stranger's package under our name.
"""

import re
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from environments import ROOT, uv

AGENTS = {
    "LangGraph": ["langgraph", "langchain", "langchain-openai", "langchain-anthropic"],
    "LangGraph with MCP": ["langgraph", "langchain-mcp-adapters"],
    "OpenAI Agents": ["openai-agents"],
    "Pydantic AI": ["pydantic-ai"],
    "Google ADK": ["google-adk"],
    "Strands": ["strands-agents"],
    "CrewAI": ["crewai"],
    "openai 1.109": ["openai==1.109.*"],
    "langsmith 0.4.60": ["langsmith==0.4.60"],
    "langfuse 3.10.7": ["langfuse==3.10.7"],
    "braintrust 0.3.15": ["braintrust==0.3.15"],
}
EXTRAS = ["models", "server", "langsmith", "langfuse", "arize", "braintrust", "otlp", "apps"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


class Conflict(Exception):
    pass


def requirements_of(extras: Iterable[str]) -> list[str]:
    """The base install's and these extras', with our references to ourselves spelt out."""
    found = list(PROJECT["dependencies"])
    for extra in extras:
        for line in PROJECT["optional-dependencies"][extra]:
            ours = re.fullmatch(rf"{PROJECT['name']}\[(.*)\]", line)
            found += requirements_of(ours[1].split(",")) if ours else [line]
    return list(dict.fromkeys(found))


def resolve(program: Path, requirements: list[str]) -> list[str]:
    """The exact version of each package that would be installed."""
    command = [program, "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate"]
    done = subprocess.run(
        [*command, "--python", sys.executable],
        input="\n".join(requirements),
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode:
        raise Conflict(done.stderr.strip())
    return done.stdout.splitlines()


def problems_beside(program: Path, agent: list[str]) -> list[str]:
    def conflict(extras: list[str]) -> str | None:
        try:
            resolve(program, installed + requirements_of(extras))
        except Conflict as error:
            return f"[{','.join(extras) or 'no extra'}]: {error}"
        return None

    try:
        installed = resolve(program, agent)
    except Conflict as error:
        return [f"The agent's own libraries do not resolve: {error}"]
    # Where all of the extras resolve together, each resolves alone.
    if not conflict(EXTRAS):
        return []
    if base := conflict([]):
        return [base]
    return list(filter(None, (conflict([extra]) for extra in EXTRAS)))


def main() -> int:
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(partial(problems_beside, uv()), AGENTS.values()))
    for name, problems in zip(AGENTS, results, strict=True):
        print(f"{'FAILED' if problems else 'ok':8}{name}", *problems, sep="\n")
    return 1 if any(results) else 0


if __name__ == "__main__":
    sys.exit(main())
