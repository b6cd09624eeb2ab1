"""What there is to know about a bench: its tools, its entities, its scenarios and its policy."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from plurai_observability.evals.modules import EvalModules
from plurai_observability.mocks.world import TYPE
from plurai_observability.models.prompts import filled
from plurai_observability.process.pool import ChildPool
from plurai_observability.records.config import HarnessInfo
from plurai_observability.records.redaction import Redactor
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.files.config import CONFIG_NAME, load_config
from plurai_observability.simulation.files.contents import Bench
from plurai_observability.simulation.files.discovery import files_under
from plurai_observability.simulation.files.formats import Scenario
from plurai_observability.simulation.files.limits import MEGABYTE
from plurai_observability.simulation.files.loading import load_bench
from plurai_observability.simulation.files.mistakes import FileMistake
from plurai_observability.simulation.files.read import SUFFIXES, read_bytes
from plurai_observability.simulation.setup import PROGRAM, find_harness, inspect_harness
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_text

_EXAMPLES = 2
_EXAMPLE_CHARACTERS = 4000
# Recorded conversations are real users' words, and teach nothing about the world.
_RECORDED = ("resume_seed", "mock_answers")


@dataclass(kw_only=True)
class Subject:
    bench: Bench
    tools: dict[str, dict[str, Any]]
    """Each tool's descriptor, with its `mode`."""
    policy: str
    redactor: Redactor

    @property
    def scenarios(self) -> list[Scenario]:
        return [each for found in self.bench.sets.values() for each in found.scenarios.values()]

    @property
    def mocked_tools(self) -> list[str]:
        return [name for name, tool in self.tools.items() if tool["mode"] in ("mock", "model")]

    def example_scenarios(self) -> list[dict[str, Any]]:
        """They show what the harness expects, such as the keys of `agent_context`."""
        written = [s for s in self.scenarios if "from-trace" not in s.get("tags", ())]
        examples = [{k: v for k, v in s.items() if k not in _RECORDED} for s in written]
        return [each for each in examples if _is_short(each)][:_EXAMPLES]

    def example_entities(self) -> list[dict[str, Any]]:
        """One of each type."""
        worlds: list[Mapping[str, Any]] = [found.world for found in self.bench.sets.values()]
        worlds += [scenario.get("world", {}) for scenario in self.scenarios]
        examples: dict[str, dict[str, Any]] = {}
        for entity_id, row in chain.from_iterable(world.items() for world in worlds):
            if row and TYPE in row and row[TYPE] not in examples and _is_short(row):
                examples[row[TYPE]] = {entity_id: row}
        return list(examples.values())


async def read_subject(
    path: Path, policy: Path | None, settings: Settings, on_note: Callable[[str], None]
) -> Subject:
    """Imports the harness in a child. Raises `UsageError` for a bench with mistakes."""
    harness = find_harness(path)
    policy_text = _read_policy(policy) if policy else ""
    bench = _bench(harness.parent)
    redactor = Redactor(settings.secrets(), bench.config.redact)
    pool = ChildPool(
        harness.resolve(),
        bench.config,
        private_prefixes=settings.private_prefixes(),
        isolation="fresh",
        fork=False,
        on_secrets=redactor.add_secrets,
        on_note=on_note,
        program=PROGRAM,
    )
    try:
        tools = _tools(bench, await inspect_harness(pool, harness, redactor))
    finally:
        await pool.close()
    if not (tools or policy_text):
        raise UsageError(
            f"{harness.parent} names no tool, so a model has nothing to write about. Give "
            f"--policy FILE, or describe the tools with @plurai.mock or in {CONFIG_NAME}."
        )
    return Subject(bench=bench, tools=tools, policy=policy_text, redactor=redactor)


def _bench(folder: Path) -> Bench:
    """It may have no scenarios yet."""
    if any(file.suffix.lower() in SUFFIXES for file in files_under(folder / "scenarios")):
        return load_bench(folder)
    return Bench(folder=folder, config=load_config(folder), modules=EvalModules(folder))


def _tools(bench: Bench, harness: HarnessInfo) -> dict[str, dict[str, Any]]:
    tools = {}
    for name in harness.tools:
        configured = bench.config.tools.get(name)
        declared = asdict(configured.descriptor) if configured and configured.descriptor else {}
        usual = configured.mode if configured else "mock" if name in harness.mocks else "observe"
        mode = harness.routed.get(name, usual)
        tools[name] = filled(**harness.descriptors.get(name, declared), mode=mode)
    return tools


def _read_policy(path: Path) -> str:
    try:
        data = read_bytes(path, MEGABYTE, "Give only the rules that the agent must follow.")
        text = data.decode(json.detect_encoding(data))
    except FileMistake as mistake:
        raise UsageError(f"--policy {path}: {mistake}") from None
    except UnicodeDecodeError:
        raise UsageError(f"--policy {path} is not UTF-8 text. Save it as plain text.") from None
    if not text.strip():
        raise UsageError(f"--policy {path} is empty. Write the agent's rules in it.")
    return "\n".join(text.strip().splitlines())


def _is_short(value: object) -> bool:
    return len(to_text(value)) <= _EXAMPLE_CHARACTERS
