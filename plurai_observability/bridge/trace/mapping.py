"""From the records of a trial or a run to the neutral `Trace` and `Experiment`."""

import copy
import math
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from plurai_observability.bridge.protocol import PendingTrial, RunView
from plurai_observability.bridge.trace.cleaning import SpanSanitizer, cut, storable_text
from plurai_observability.bridge.trace.clock import AGENT_CLOCK, use_agent_clock
from plurai_observability.bridge.trace.tree import TreeBuilder
from plurai_observability.bridge.trace.types import Experiment, Item, Score, Trace
from plurai_observability.records.events import Event, TurnEvent
from plurai_observability.records.metrics import RollupMetric, agent_seconds, run_results
from plurai_observability.records.trials import DatasetItem, TrialStart, stable_id

_TRACE_ID = re.compile("[0-9a-f]{32}")
# In an experiment's state, so that its traces derive their items' ids from the same dataset.
_PULLED_FROM = "pulled_from"


@dataclass(eq=False)
class RunContext:
    """What `prepare_run` returns and the later calls take. You do not build it yourself."""

    _start: TrialStart
    _events: list[Event] = field(default_factory=list)


class Mapper:
    """`dataset` names every set's dataset.

    Without it, a set goes to the dataset that it was pulled from, or to one named after itself.
    """

    def __init__(self, sanitizer: SpanSanitizer, dataset: str | None) -> None:
        self._sanitizer = sanitizer
        self._dataset = dataset

    def trace(self, pending: PendingTrial) -> Trace:
        start, result = pending.start, pending.result
        trace_id, thread_id = start.trace_id, storable_text(start.thread_id)
        if pending.salt or not _TRACE_ID.fullmatch(trace_id):
            trace_id = stable_id(trace_id, pending.salt)
        trace = Trace(
            id=trace_id,
            # Where trace ids are server-wide, so are sessions.
            thread_id=str(uuid.UUID(stable_id(thread_id, pending.salt)))
            if pending.salt
            else thread_id,
            run_id=storable_text(start.run_id),
            set_id=storable_text(start.set_id),
            scenario_id=storable_text(start.scenario_id),
            trial=start.trial,
            status=result.status,
            tags=[self._sanitizer.name(tag) for tag in start.tags],
            agent_version=self._version(start.agent_version),
            metadata={},
            user_id=self._sanitizer.name(start.user_id) if start.user_id else None,
            live=start.live,
            agent_seconds=agent_seconds(pending.events),
            id_scheme=pending.id_scheme,
        )
        of_trial = {
            "run_id": trace.run_id,
            "set_id": trace.set_id,
            "scenario_id": trace.scenario_id,
            "trial": start.trial,
            "attempt": start.attempt,
            "status": result.status,
        }
        facts: dict[str, Any] = ({} if trace.live else of_trial) | {
            "user_id": trace.user_id,
            "agent_version": trace.agent_version,
            "superseded": result.superseded or None,
            "transcript_trace_id": None if trace_id == start.trace_id else start.trace_id,
        }
        trace.metadata = {key: value for key, value in facts.items() if value is not None}
        sanitizer = self._sanitizer
        # An agent's own spans hold JSON in strings, and parsing that brings out new values.
        if not any(isinstance(event, TurnEvent) and event.spans for event in pending.events):
            sanitizer = sanitizer.for_data((trace.scenario_id, pending.events, result))
        TreeBuilder(trace, sanitizer).build(start.started_at, pending.events, result)
        trace.scores = self._scores(trace_id, pending.metrics, live=trace.live)
        if start.item and not result.superseded:
            pulled_from = (start.experiment or {}).get(_PULLED_FROM)
            trace.item = self._item(start.item, self._dataset or pulled_from or start.item.set_id)
            trace.experiment = start.experiment
            if start.experiment and start.experiment.get(AGENT_CLOCK):
                use_agent_clock(trace)
        return trace

    def experiments(self, run: RunView) -> dict[str, Experiment]:
        """One experiment for each scenario set of the run, by set id."""
        experiments: dict[str, Experiment] = {}
        items: dict[str, list[DatasetItem]] = {}
        for item in run.items:
            items.setdefault(item.set_id, []).append(item)
        for set_id, own in items.items():
            pulled_from = next((item.source.get("dataset") for item in own if item.source), None)
            dataset = self._dataset or pulled_from or set_id
            experiment = experiments[set_id] = self._experiment(run, set_id, dataset)
            experiment.items = [self._item(item, dataset) for item in own]
            if pulled_from:
                experiment.state[_PULLED_FROM] = pulled_from
        return experiments

    def _experiment(self, run: RunView, set_id: str, dataset: str) -> Experiment:
        run_id, shown_set_id = storable_text(run.run_id), storable_text(set_id)
        metadata = {"run_id": run_id, "set_id": shown_set_id}
        if version := self._version(run.agent_version):
            metadata["agent_version"] = version
        return Experiment(
            name=f"{shown_set_id} {run_id}",
            dataset=storable_text(dataset),
            items=[],
            run_id=run_id,
            set_id=shown_set_id,
            started_at=run.started_at,
            trials=run.trials,
            metadata=metadata,
            state=copy.deepcopy(run.experiments.get(set_id, {})),
            final=run.final,
            results=run_results(
                (scenario, status) for owner, scenario, status in run.outcomes if owner == set_id
            ),
            id_scheme=run.id_scheme,
        )

    def _item(self, item: DatasetItem, dataset: str) -> Item:
        scenario_id = storable_text(item.scenario_id)
        tags = [self._sanitizer.name(tag) for tag in item.tags]
        mapped = Item(
            id=stable_id(dataset, item.scenario_id),
            scenario_id=scenario_id,
            # Some platforms tell items apart by their input alone.
            input={"scenario_id": scenario_id} | (self._sanitizer.content(item.input) or {}),
            expected=self._sanitizer.content(item.expected) or {},
            tags=tags,
            metadata={
                "set_id": storable_text(item.set_id),
                "scenario_id": scenario_id,
                "tags": tags,
            },
            eval_names=[self._sanitizer.name(name) for name in eval_names(item.expected)],
        )
        if item.source and item.source.get("dataset") == dataset:
            mapped.source_row = item.source.get("row")
        cut_item(mapped, self._sanitizer.limit)
        return mapped

    def _scores(self, trace_id: str, metrics: Sequence[RollupMetric], *, live: bool) -> list[Score]:
        scores: dict[str, Score] = {}
        for metric in metrics:
            if not (isinstance(metric.score, int | float) and math.isfinite(metric.score)):
                continue
            name = self._sanitizer.name(metric.key)
            if name in scores:
                # Platforms keep one score per name.
                name = f"{name} ({len(scores) + 1})"
            word = metric.value if isinstance(metric.value, str) else None
            scores[name] = Score(
                id=stable_id(trace_id, "score", name),
                name=name,
                value=float(metric.score),
                label=self._sanitizer.name(word) if word else None,
                comment=self._sanitizer.prose(metric.comment),
                # A run marks its counts by a number as their value. An application has no counts.
                is_measurement=(word is None and not live) or not 0 <= metric.score <= 1,
            )
        return list(scores.values())

    def _version(self, version: str | None) -> str | None:
        return self._sanitizer.name(version) if version else None


def eval_names(expected: Any) -> list[str]:
    """From what a dataset's row expects. Someone may have edited it into any shape."""
    evals = expected.get("evals") if isinstance(expected, dict) else None
    named = (each for each in evals if isinstance(each, dict)) if isinstance(evals, list) else ()
    return [each["name"] for each in named if isinstance(each.get("name"), str)]


def cut_item(item: Item, limit: int) -> None:
    def each_cut(values: dict[str, Any]) -> dict[str, Any]:
        return {key: cut(value, limit) for key, value in values.items()}

    item.input, item.expected = each_cut(item.input), each_cut(item.expected)
