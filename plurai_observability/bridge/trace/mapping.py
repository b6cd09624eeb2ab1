"""From the records of a trial or a run to the neutral `Trace` and `Experiment`."""

import copy
import math
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from plurai_observability.bridge.protocol import RunView
from plurai_observability.bridge.trace.cleaning import SpanSanitizer, cut, storable_text
from plurai_observability.bridge.trace.tree import TreeBuilder
from plurai_observability.bridge.trace.types import Experiment, Item, Score, Trace
from plurai_observability.records.events import Event, TurnEvent
from plurai_observability.records.metrics import RollupMetric
from plurai_observability.records.trials import DatasetItem, TrialResult, TrialStart, stable_id

_TRACE_ID = re.compile("[0-9a-f]{32}")


@dataclass(eq=False)
class RunContext:
    """What `prepare_run` returns and the later calls take. You do not build it yourself."""

    _start: TrialStart
    _events: list[Event] = field(default_factory=list)


@dataclass(kw_only=True, eq=False)
class PendingTrial:
    """A finished trial in a sink's hands."""

    start: TrialStart
    events: Sequence[Event]
    result: TrialResult
    metrics: Sequence[RollupMetric]
    salt: str = ""
    due: float = 0.0
    """On the monotonic clock."""


class Mapper:
    def __init__(self, cleaner: SpanSanitizer, dataset: str | None) -> None:
        self._clean = cleaner
        self._dataset = dataset

    def trace(self, parcel: PendingTrial) -> Trace:
        start, result = parcel.start, parcel.result
        trace_id, thread_id = start.trace_id, storable_text(start.thread_id)
        if parcel.salt or not _TRACE_ID.fullmatch(trace_id):
            trace_id = stable_id(trace_id, parcel.salt)
        trace = Trace(
            id=trace_id,
            # Where trace ids are server-wide, so are sessions.
            thread_id=str(uuid.UUID(stable_id(thread_id, parcel.salt)))
            if parcel.salt
            else thread_id,
            run_id=storable_text(start.run_id),
            set_id=storable_text(start.set_id),
            scenario_id=storable_text(start.scenario_id),
            trial=start.trial,
            status=result.status,
            tags=[self._clean.name(tag) for tag in start.tags],
            agent_version=self._version(start.agent_version),
            metadata={},
        )
        facts = {
            "run_id": trace.run_id,
            "set_id": trace.set_id,
            "scenario_id": trace.scenario_id,
            "trial": start.trial,
            "attempt": start.attempt,
            "status": result.status,
            "agent_version": trace.agent_version,
            "superseded": result.superseded or None,
            "transcript_trace_id": None if trace_id == start.trace_id else start.trace_id,
        }
        trace.metadata = {key: value for key, value in facts.items() if value is not None}
        cleaner = self._clean
        # An agent's own spans hold JSON in strings, and parsing that brings out new values.
        if not any(isinstance(event, TurnEvent) and event.spans for event in parcel.events):
            cleaner = cleaner.for_data((trace.scenario_id, parcel.events, result))
        TreeBuilder(trace, cleaner).build(start.started_at, parcel.events, result)
        if result.scored:
            trace.scores = self._scores(trace_id, parcel.metrics)
        if start.item and not result.superseded:
            trace.item, trace.experiment = self._item(start.item), start.experiment
        return trace

    def experiments(self, run: RunView) -> dict[str, Experiment]:
        """By set id."""
        experiments: dict[str, Experiment] = {}
        for item in run.items:
            if item.set_id not in experiments:
                experiments[item.set_id] = self._experiment(run, item.set_id)
            experiments[item.set_id].items.append(self._item(item))
        return experiments

    def _experiment(self, run: RunView, set_id: str) -> Experiment:
        run_id, shown_set_id = storable_text(run.run_id), storable_text(set_id)
        metadata = {"run_id": run_id, "set_id": shown_set_id}
        if version := self._version(run.agent_version):
            metadata["agent_version"] = version
        return Experiment(
            name=f"{shown_set_id} {run_id}",
            dataset=storable_text(self._dataset or set_id),
            items=[],
            run_id=run_id,
            set_id=shown_set_id,
            started_at=run.started_at,
            trials=run.trials,
            metadata=metadata,
            state=copy.deepcopy(run.experiments.get(set_id, {})),
        )

    def _item(self, item: DatasetItem) -> Item:
        scenario_id = storable_text(item.scenario_id)
        tags = [self._clean.name(tag) for tag in item.tags]
        mapped = Item(
            id=stable_id(self._dataset or item.set_id, item.scenario_id),
            scenario_id=scenario_id,
            # Some platforms tell items apart by their input alone.
            input={"scenario_id": scenario_id} | (self._clean.content(item.input) or {}),
            expected=self._clean.content(item.expected) or {},
            tags=tags,
            metadata={
                "set_id": storable_text(item.set_id),
                "scenario_id": scenario_id,
                "tags": tags,
            },
        )
        cut_item(mapped, self._clean.limit)
        return mapped

    def _scores(self, trace_id: str, metrics: Sequence[RollupMetric]) -> list[Score]:
        scores: dict[str, Score] = {}
        for metric in metrics:
            if not (isinstance(metric.score, int | float) and math.isfinite(metric.score)):
                continue
            name = self._clean.name(metric.key)
            if name in scores:
                # Platforms keep one score per name.
                name = f"{name} ({len(scores) + 1})"
            word = metric.value if isinstance(metric.value, str) else None
            scores[name] = Score(
                id=stable_id(trace_id, "score", name),
                name=name,
                value=float(metric.score),
                label=self._clean.name(word) if word else None,
                comment=self._clean.prose(metric.comment),
                is_measurement=word is None or not 0 <= metric.score <= 1,
            )
        return list(scores.values())

    def _version(self, version: str | None) -> str | None:
        return self._clean.name(version) if version else None


def cut_item(item: Item, limit: int) -> None:
    def each_cut(values: dict[str, Any]) -> dict[str, Any]:
        return {key: cut(value, limit) for key, value in values.items()}

    item.input, item.expected = each_cut(item.input), each_cut(item.expected)
