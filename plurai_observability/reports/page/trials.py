"""The trials of a page, packed so that the browser unpacks only those that someone opens."""

import base64
import gzip
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from plurai_observability.records.events import FaultEvent, ModelCall, TurnEvent
from plurai_observability.records.status import deciding_fault
from plurai_observability.records.trials import SCORED, DatasetItem, FinishedTrial
from plurai_observability.reports.figures import ScenarioFigures, TrialFigures
from plurai_observability.reports.page.prompts import packed_calls
from plurai_observability.reports.page.verdicts import packed_verdict
from plurai_observability.reports.plain import episode_facts
from plurai_observability.reports.text import dollars, duration, integer, one_line, rerun_command
from plurai_observability.reports.timeline import (
    Entry,
    WorldLog,
    labelled,
    model_entry,
    shown,
    timeline,
    total_reward,
    usage_text,
)
from plurai_observability.store.reader import RunStore
from plurai_observability.store.summary import summarize
from plurai_observability.util.json import dumps

# Large enough to compress well, and small enough to unpack between two frames of the browser's.
_CHUNK_BYTES = 400_000
_DECIDED_BY_VERDICTS = ("passed", "failed", "not_measured")


class Chunks:
    """Lists of trials as JSON, gzipped, in base64."""

    def __init__(self) -> None:
        # zlib releases the GIL, so one chunk is compressed while the next trials are read.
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
                "reason": one_line(trial.reason, 300),
                "failed": [shown(n) for n, passed in trial.verdicts.items() if passed is False],
                "undecided": [shown(n) for n, passed in trial.verdicts.items() if passed is None],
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
        measures += [] if figures.tokens is None else [f"{integer(figures.tokens)} tokens"]
        measures += [] if figures.cost is None else [dollars(figures.cost)]
        return self._attempt(row.id, trial, item) | {
            "measures": " · ".join(measures),
            # A platform supplies the link, and a `javascript:` link would run as code.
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
        faults = [event for event in trial.events if isinstance(event, FaultEvent)]
        owner = deciding_fault(faults)[1].owner if faults else None
        has_unmet = not all(verdict.passed for verdict in result.verdicts)
        is_explained = not faults and result.status in _DECIDED_BY_VERDICTS and has_unmet
        turns = (event for event in trial.events if isinstance(event, TurnEvent))
        calls = [call for turn in turns for call in turn.model_calls]
        identity = {
            "ended early": result.ended_early_cause,
            "state dropped on resuming": result.resume_state_dropped,
            "trace id": trial.start.trace_id,
        }
        return {
            "status": result.status,
            "reason": "" if is_explained else shown(result.reason),
            "owner": None if owner == "agent" and result.status not in SCORED else owner,
            "verdicts": [packed_verdict(each, specs.get(each.name)) for each in result.verdicts],
            "facts": labelled({"Total reward": total_reward(trial.events)}) + episode_facts(result),
            "sections": timeline(trial, item.input.get("world")),
            "support": _support(result.support_calls, len(calls)),
            "notes": list(_notes(trial, item, self._store.log(trial_id))),
            "scenario": labelled(item.input | identity),
            **packed_calls(calls, result.support_calls),
        }


def _support(calls: list[ModelCall], first_place: int) -> dict[str, Any] | None:
    if not calls:
        return None
    roles = " and ".join(dict.fromkeys(call.role for call in calls))
    title = f"Calls of the {roles}, not counted as the agent's"
    return {
        "title": " · ".join(filter(None, (title, usage_text(calls)))),
        "entries": [model_entry(call, place) for place, call in enumerate(calls, first_place)],
    }


def _notes(trial: FinishedTrial, item: DatasetItem, log: str) -> Iterator[Entry]:
    if changes := WorldLog(item.input.get("world")).changes(trial.result.world_changes):
        yield Entry(kind="note", title="World at the end", changes=changes)
    if log:
        yield Entry(kind="note", title="What the process printed", details=[("", shown(log))])
