"""A bench as it is once read and checked, with the files that its users hand over."""

import base64
import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from plurai_observability.evals.modules import EvalModules
from plurai_observability.evals.spec import Eval
from plurai_observability.records.config import BenchConfig
from plurai_observability.records.scenarios import Rows, UserFile
from plurai_observability.simulation.files import limits
from plurai_observability.simulation.files.formats import Scenario
from plurai_observability.simulation.files.mistakes import FileMistake
from plurai_observability.simulation.files.read import read_bytes
from plurai_observability.util.content_types import content_type
from plurai_observability.util.packed import PackedMap


@dataclass(frozen=True)
class Attachment:
    """A file that a user hands over. Its bytes are read only for the turn that sends it.

    `of` and `read` raise `FileMistake`.
    """

    path: Path
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "Attachment":
        return cls(path.absolute(), hashlib.sha256(_read(path)).hexdigest())

    def read(self) -> UserFile:
        data = _read(self.path)
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise FileMistake("it changed after the bench was loaded. Start again.")
        return UserFile(
            name=self.path.name,
            content_type=content_type(self.path),
            data=base64.b64encode(data).decode(),
        )


def _read(path: Path) -> bytes:
    return read_bytes(path, limits.ATTACHMENT_BYTES, "Hand over a smaller one.")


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
    """The worlds, the tables of cases and the handed-over files."""
    unread_files: list[Path] = field(default_factory=list)
    """Those under `scenarios/` that are no set, and that no set names."""


def with_offset(now: str) -> str:
    """A scenario's `now` in ISO 8601, as UTC unless it says otherwise. Raises `ValueError`."""
    moment = datetime.fromisoformat(now)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
