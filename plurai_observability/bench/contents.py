"""A bench as it is once read and checked."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from plurai_observability.bench.attachments import Attachment
from plurai_observability.bench.eval_modules import EvalModules
from plurai_observability.bench.formats import Eval, Scenario
from plurai_observability.records.packed import PackedMap
from plurai_observability.records.scenarios import Rows
from plurai_observability.world.config import BenchConfig


@dataclass(kw_only=True)
class ScenarioSet:
    id: str
    file: Path
    world: Rows = field(default_factory=dict)
    evals: list[Eval] = field(default_factory=list)
    scenarios: PackedMap[Scenario] = field(default_factory=PackedMap)
    """By id, in file order."""
    attachments: dict[str, Attachment] = field(default_factory=dict)
    """By the path as a turn gives it."""


@dataclass(kw_only=True)
class Bench:
    folder: Path
    config: BenchConfig
    modules: EvalModules
    sets: dict[str, ScenarioSet] = field(default_factory=dict)
    eval_sets: dict[str, list[Eval]] = field(default_factory=dict)
    data_files: set[Path] = field(default_factory=set)
    """The worlds and the handed-over files."""


def with_offset(now: str) -> str:
    """A scenario's `now` in ISO 8601, as UTC unless it says otherwise. Raises `ValueError`."""
    moment = datetime.fromisoformat(now)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
