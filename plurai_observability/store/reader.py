"""Reads a run folder."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from plurai_observability.records.events import events_from_json, from_fields
from plurai_observability.records.trials import (
    DatasetItem,
    FinishedTrial,
    RunKind,
    Status,
    TrialResult,
    TrialStart,
)
from plurai_observability.store import database
from plurai_observability.util.json import loads

TRIALS_FOLDER = "trials"


@dataclass(kw_only=True)
class RunInfo:
    run_id: str
    started_at: float
    kind: RunKind = "bench"
    trials: int = 1
    """Per scenario."""
    agent_version: str | None = None
    harness: str = ""
    """The path of `simulate.py`, or of the Benchmark's file."""
    fingerprint: dict[str, str] = field(default_factory=dict)
    """A hash for each part of the bench, which `--resume` compares."""
    options: dict[str, Any] = field(default_factory=dict)


class TrialRow(NamedTuple):
    """A counted attempt, without its events."""

    id: int
    set_id: str
    scenario_id: str
    trial: int
    status: Status
    folder: str
    """Relative to the run folder, with forward slashes."""


class RunStore:
    """An open run, for one thread. It may be read while the run is still being written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.connection = database.connect(folder)
        (info,) = self.connection.execute("SELECT info FROM run").fetchone()
        self.info = from_fields(RunInfo, _with_kind(loads(info)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def items(self) -> Iterator[DatasetItem]:
        for (item,) in self.connection.execute("SELECT item FROM scenarios ORDER BY position"):
            yield from_fields(DatasetItem, loads(item))

    def item(self, scenario_id: str) -> DatasetItem:
        query = "SELECT item FROM scenarios WHERE scenario_id = ?"
        (item,) = self.connection.execute(query, (scenario_id,)).fetchone()
        return from_fields(DatasetItem, loads(item))

    def planned_trials(self) -> int:
        (scenarios,) = self.connection.execute("SELECT count(*) FROM scenarios").fetchone()
        return int(scenarios) * self.info.trials

    def rows(self) -> Iterator[TrialRow]:
        """The attempt that counts of each finished trial, in the bench's order."""
        query = f"""
            SELECT t.id, s.set_id, s.scenario_id, t.trial, t.status,
                   '{TRIALS_FOLDER}/' || s.folder || '/' || t.trial
            FROM scenarios s JOIN trials t USING (scenario_id)
            WHERE t.finished IS NOT NULL AND NOT t.superseded ORDER BY s.position, t.trial"""
        return map(TrialRow._make, self.connection.execute(query))

    def trial(self, trial_id: int) -> FinishedTrial:
        query = "SELECT start, result FROM trials WHERE id = ?"
        start, result = self.connection.execute(query, (trial_id,)).fetchone()
        query = "SELECT event FROM events WHERE trial_id = ? ORDER BY id"
        events = self.connection.execute(query, (trial_id,))
        return FinishedTrial(
            from_fields(TrialStart, loads(start)),
            events_from_json(loads(event) for (event,) in events),
            TrialResult.from_json(loads(result)),
        )

    def replaced_attempts(self) -> dict[tuple[str, int], list[int]]:
        """The ids of the attempts that a redrive replaced, by scenario id and trial."""
        query = "SELECT scenario_id, trial, id FROM trials WHERE superseded ORDER BY attempt"
        replaced: dict[tuple[str, int], list[int]] = {}
        for scenario_id, trial, trial_id in self.connection.execute(query):
            replaced.setdefault((scenario_id, trial), []).append(trial_id)
        return replaced

    def log(self, trial_id: int) -> str:
        """What the trial's process printed."""
        query = "SELECT log FROM trials WHERE id = ?"
        return self.connection.execute(query, (trial_id,)).fetchone()[0] or ""


def _with_kind(info: dict[str, Any]) -> dict[str, Any]:
    """The first release stored no kind. Only a Benchmark's fingerprint has this part."""
    return {"kind": "benchmark" if "the Tasks" in info.get("fingerprint", ()) else "bench"} | info
