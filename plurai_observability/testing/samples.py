"""Trials and run folders to try a sink with."""

import datetime
import decimal
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plurai_observability.records.events import Event, ModelCall, ToolEvent, TurnEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import (
    DatasetItem,
    FinishedTrial,
    TrialResult,
    TrialStart,
    Verdict,
)
from plurai_observability.store.reader import RunInfo, RunStore
from plurai_observability.store.writer import RunWriter, create_run


def new_run_id() -> str:
    return uuid.uuid4().hex[:12]


def sample_trial(
    run_id: str,
    scenario_id: str = "late-order",
    *,
    set_id: str = "refunds",
    trial: int = 1,
    attempt: int = 1,
    tool_result: Any = "shipped on Monday",
    started_at: float | None = None,
) -> FinishedTrial:
    """A passed trial of one turn, which holds one model call and one tool call."""
    at = time.time() - 10 if started_at is None else started_at
    question, answer = "Where is order o1?", "It left our warehouse."
    item = DatasetItem(
        set_id=set_id,
        scenario_id=scenario_id,
        input={"user": {"script": [question]}},
        expected={"evals": [{"name": "answered", "reply_contains": "warehouse"}]},
        tags=["orders"],
    )
    start = TrialStart(
        run_id=run_id,
        set_id=set_id,
        scenario_id=scenario_id,
        trial=trial,
        attempt=attempt,
        started_at=at,
        tags=["orders"],
        agent_version="v7.1",
        item=item,
    )
    call = ModelCall(
        model="gpt-4o",
        provider="openai",
        input=[{"role": "user", "content": question}],
        output={"role": "assistant", "content": answer},
        input_tokens=1000,
        cached_tokens=900,
        output_tokens=50,
        started_at=at + 0.5,
        ended_at=at + 1,
    )
    events: list[Event] = [
        ToolEvent(
            turn=1,
            tool="get_order",
            args={"order_id": "order-o1"},
            call_id="call-1",
            result=tool_result,
            mode="mock",
            started_at=at + 0.25,
            ended_at=at + 0.375,
        ),
        TurnEvent(
            index=1,
            user=question,
            reply=answer,
            model_calls=[call],
            started_at=at + 0.125,
            ended_at=at + 1,
        ),
    ]
    verdict = Verdict(name="answered", passed=True, score=1.0, comment="The reply has the word.")
    result = TrialResult(status="passed", ended_at=at + 2, verdicts=[verdict])
    return FinishedTrial(start, events, result)


class _Unprintable:
    def __repr__(self) -> str:
        raise RuntimeError("no repr")


def awkward_values() -> dict[Any, Any]:
    """Values that JSON, protobuf or a database would refuse."""
    cycle: list[Any] = []
    cycle.append(cycle)
    return {
        "huge": [2**70, 2**70 + 1],
        "floats": [float("nan"), float("inf")],
        "bytes": b"\xff\x00",
        "when": datetime.datetime(2026, 3, 1, 9, tzinfo=datetime.UTC),
        "price": decimal.Decimal("19.90"),
        "set": {"only"},
        (1, 2): "tuple key",
        "cycle": cycle,
        "object": _Unprintable(),
        "text": "nul\0here a\ud800b",
    }


def write_run(folder: Path, trials: Sequence[FinishedTrial]) -> Path:
    """A run folder that holds these trials, whose values must be clean."""
    first = trials[0].start
    items = {t.start.scenario_id: t.start.item for t in trials if t.start.item}
    info = RunInfo(
        run_id=first.run_id,
        started_at=first.started_at,
        trials=max(trial.start.trial for trial in trials),
        agent_version=first.agent_version,
    )
    create_run(folder, info, list(items.values()), Redactor())
    add_trials(folder, trials)
    return folder


def add_trials(folder: Path, trials: Sequence[FinishedTrial]) -> None:
    with RunStore(folder) as store:
        writer = RunWriter(store, Redactor())
        for trial in trials:
            context = writer.prepare_run(trial.start)
            for event in trial.events:
                writer.record(context, event)
            writer.finish_run(context, trial.result)
        writer.commit()
