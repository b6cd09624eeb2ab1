"""Drafts a bench's files, and writes all of them or none."""

import contextlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from plurai_observability.authoring.starting.agents import Agent, Tool
from plurai_observability.reports.text import argument
from plurai_observability.simulation.files.config import CONFIG_NAME
from plurai_observability.simulation.files.schemas import json_schemas
from plurai_observability.simulation.setup import HARNESS_FILE
from plurai_observability.util.errors import UsageError

Framework = Literal["python", "langgraph"]

_TEMPLATES = Path(__file__).with_name("templates")


@dataclass
class Draft:
    files: dict[str, str]
    """The text of each, by its path from the bench folder."""
    notes: list[str] = field(default_factory=list)


def sample(framework: Framework) -> Draft:
    sources = {
        HARNESS_FILE: f"{framework}/simulate.py",
        "sample_agent.py": f"{framework}/sample_agent.py",
        "sample_tools.py": "sample_tools.py",
        CONFIG_NAME: CONFIG_NAME,
        "scenarios/orders.yaml": "orders.yaml",
    }
    files = {
        name: (_TEMPLATES / f"{source}.txt").read_text(encoding="utf-8")
        for name, source in sources.items()
    }
    return Draft(files | _schemas())


def around(target: str | None, folder: Path, mcp_servers: Iterable[str] = ()) -> Draft:
    """Imports the agent, in a child process, and asks each server for its list of tools."""
    from plurai_observability.authoring.starting import existing, inspector

    _require_free(folder, existing.FILES)
    if target is None:
        agent = Agent(notes=[f"No agent was named, so finish reply in {HARNESS_FILE}."])
    else:
        agent = inspector.inspect_agent(target, folder)
    served = [tool for server in mcp_servers for tool in _served_tools(server)]
    agent.tools = list({tool.name: tool for tool in (*agent.tools, *served)}.values())
    return Draft(existing.files(agent, folder) | _schemas(), list(existing.notes(agent)))


def write(folder: Path, draft: Draft) -> None:
    _require_free(folder, draft.files)
    written = []
    try:
        for name, text in draft.files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8", errors="backslashreplace") as file:
                written.append(path)
                file.write(text)
    except OSError as error:
        for path in written:
            with contextlib.suppress(OSError):
                path.unlink()
        raise UsageError(
            f"The bench cannot be written: {error}. Name a folder that can be written to."
        ) from error


def _served_tools(server: str) -> list[Tool]:
    from plurai_observability.environments.apps.mcp import list_mcp_tools

    return [
        Tool(
            name=tool["name"],
            description=tool["description"] or tool["name"],
            parameters=tool["parameters"],
            is_served=True,
        )
        for tool in list_mcp_tools(server)
    ]


def _require_free(folder: Path, names: Iterable[str]) -> None:
    if taken := [argument(folder / name) for name in names if os.path.lexists(folder / name)]:
        raise UsageError(
            f"Nothing was written, because that would overwrite {', '.join(taken)}. "
            "Name another folder."
        )


def _schemas() -> dict[str, str]:
    return {
        f"schemas/{name}.json": json.dumps(schema, indent=2) + "\n"
        for name, schema in json_schemas().items()
    }
