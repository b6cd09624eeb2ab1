"""The trials of a page, packed so that the browser unpacks only those that someone opens."""

import base64
import gzip
import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from plurai_observability.records.events import FaultEvent
from plurai_observability.records.trials import DatasetItem, FinishedTrial, Verdict
from plurai_observability.reports.figures import ScenarioFigures, TrialFigures
from plurai_observability.reports.plain import episode_facts
from plurai_observability.reports.text import dollars, duration, one_line, rerun_command, whole
from plurai_observability.reports.timeline import (
    Entry,
    WorldLog,
    labelled,
    model_calls,
    shown,
    timeline,
)
from plurai_observability.store.reader import RunStore
from plurai_observability.store.summary import summarize
from plurai_observability.util.json import dumps

# Large enough to compress well, and small enough to unpack between two frames.
_CHUNK_BYTES = 400_000
_NEXT_FINDING = re.compile(r"; (?=[^\s\"]+: expected |and [\d,]+ more$)")
_FINDING = re.compile(r"(?:([^\s\"]+): )?expected (.*)[,;] got (.*)", re.DOTALL)
_MORE = re.compile(r"and [\d,]+ more")


class Chunks:
    """Lists of trials as JSON, gzipped, in base64."""

    def __init__(self) -> None:
        # zlib lets go of the interpreter, so it works while the next trials are read.
        self._compressor = ThreadPoolExecutor(1)
        self._packed: list[Future[bytes]] = []
        self._open: list[bytes] = []
        self._size = 0

    def add(self, trial: dict[str, Any]) -> tuple[int, int]:
        """Returns the chunk's number, and the trial's place in it."""
        place = len(self._packed), len(self._open)
        self._open.append(dumps(trial))
        self._size += len(self._open[-1])
        if self._size >= _CHUNK_BYTES:
            self._pack()
        return place

    def finish(self) -> Iterator[str]:
        if self._open:
            self._pack()
        self._compressor.shutdown()
        return (base64.b64encode(chunk.result()).decode() for chunk in self._packed)

    def _pack(self) -> None:
        data = b"[%b]" % b",".join(self._open)
        self._packed.append(self._compressor.submit(gzip.compress, data, 6, mtime=0))
        self._open, self._size = [], 0


class TrialPacker:
    """Packs one run's trials, and makes the grid's cells that lead to them."""

    def __init__(self, store: RunStore, chunks: Chunks) -> None:
        self._store = store
        self._chunks = chunks
        self._places: dict[int, tuple[int, int]] = {}
        self._replaced = store.replaced_attempts()
        summary = summarize(store)
        self.delivery = summary.delivery
        self._urls = {(each.scenario_id, each.trial): each.trace_url for each in summary.trials}

    def add(self, figures: TrialFigures, trial: FinishedTrial, item: DatasetItem) -> None:
        self._places[figures.row.id] = self._chunks.add(self._trial(figures, trial, item))

    def cells(self, scenario: ScenarioFigures | None) -> list[dict[str, Any]] | None:
        if scenario is None:
            return None
        return [
            {
                "trial": trial.row.trial,
                "status": trial.row.status,
                "reason": one_line(trial.reason, 200),
                "unmet": [shown(name) for name, passed in trial.verdicts.items() if not passed],
                "place": self._places[trial.row.id],
            }
            for trial in scenario.trials
        ]

    def _trial(
        self, figures: TrialFigures, trial: FinishedTrial, item: DatasetItem
    ) -> dict[str, Any]:
        row = figures.row
        key = (row.scenario_id, row.trial)
        url = self._urls.get(key) or ""
        measures = [duration(figures.seconds)]
        measures += [] if figures.tokens is None else [f"{whole(figures.tokens)} tokens"]
        measures += [] if figures.cost is None else [dollars(figures.cost)]
        return self._attempt(row.id, trial, item) | {
            "measures": " · ".join(measures),
            # A platform supplies the link, and `javascript:` would be code.
            "url": url if url.lower().startswith(("http://", "https://")) else None,
            "rerun": rerun_command(self._store.info, *key),
            "replaced": [
                self._attempt(each, self._store.trial(each), item)
                for each in self._replaced.get(key, ())
            ],
        }

    def _attempt(self, trial_id: int, trial: FinishedTrial, item: DatasetItem) -> dict[str, Any]:
        result = trial.result
        specs = {spec.get("name"): spec for spec in item.expected.get("evals", ())}
        faults = (event for event in trial.events if isinstance(event, FaultEvent))
        deciding = next((fault for fault in faults if fault.message == result.reason), None)
        explained = not deciding and any(not verdict.passed for verdict in result.verdicts)
        return {
            "status": result.status,
            "reason": "" if explained else shown(result.reason),
            "owner": deciding and deciding.owner,
            "verdicts": [_verdict(each, specs.get(each.name)) for each in result.verdicts],
            "facts": episode_facts(result),
            "sections": timeline(trial, item.input.get("world")),
            "notes": list(_notes(trial, item, self._store.log(trial_id))),
        }


def _verdict(verdict: Verdict, spec: dict[str, Any] | None) -> dict[str, Any]:
    check = {key: value for key, value in (spec or {}).items() if key != "name"}
    comment = shown(verdict.comment)
    return {
        "name": shown(verdict.name),
        "passed": verdict.passed,
        "score": None if verdict.score in (None, 0, 1) else f"score {verdict.score:g}",
        "findings": findings(comment),
        "details": labelled({"The eval": check}),
    }


def findings(comment: str) -> list[str | tuple[str, ...]]:
    """A built-in check's comment as (subject, expected, actual). Any other stays whole."""
    found: list[str | tuple[str, ...]] = []
    for part in _NEXT_FINDING.split(comment):
        if (match := _FINDING.fullmatch(part)) and part.count(" got ") == 1:
            found.append(match.groups(""))
        elif found and _MORE.fullmatch(part):
            found.append(part)
        else:
            return [comment] * bool(comment)
    return found


def _notes(trial: FinishedTrial, item: DatasetItem, log: str) -> Iterator[Entry]:
    result = trial.result
    if changes := WorldLog(item.input.get("world")).changes(result.world_changes):
        yield Entry(kind="note", title="World at the end", changes=changes)
    if result.support_calls:
        roles = " and ".join(dict.fromkeys(call.role for call in result.support_calls))
        yield model_calls(f"Calls of the {roles}, not counted as the agent's", result.support_calls)
    if log:
        yield Entry(kind="note", title="What the process printed", details=[("", shown(log))])
    identity = {
        "ended early": result.ended_early_cause,
        "state dropped on resuming": result.resume_state_dropped,
        "trace id": trial.start.trace_id,
    }
    yield Entry(kind="note", title="Scenario and ids", details=labelled(item.input | identity))
