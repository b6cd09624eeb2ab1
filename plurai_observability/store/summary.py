"""A run's totals, and `summary.json`."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from plurai_observability.records.metrics import pass_hat_k
from plurai_observability.records.trials import SCORED, STATUSES, Status
from plurai_observability.store.reader import RunStore
from plurai_observability.store.transcripts import TRANSCRIPT
from plurai_observability.store.usage import RoleUsage, usage_by_role
from plurai_observability.util.json import dumps_indented

SUMMARY = "summary.json"
_FORMAT = 1


@dataclass(kw_only=True)
class DeliveryCounts:
    sink: str
    delivered: int
    pending: int
    rejected: int


@dataclass(kw_only=True)
class TrialSummary:
    set_id: str
    scenario_id: str
    trial: int
    status: Status
    trace_url: str | None
    transcript: str
    """Relative to the run folder."""


@dataclass(kw_only=True)
class RunSummary:
    """The contents of `summary.json`, and the folder that holds it."""

    folder: Path
    run_id: str
    complete: bool
    counts: dict[Status, int]
    pass_hat_k: dict[int, float]
    delivery: DeliveryCounts | None
    """For the destination last sent to."""
    usage: dict[str, RoleUsage] = field(default_factory=dict)
    """By role: agent, simulator, judge and tool."""
    trials: list[TrialSummary]


def summarize(store: RunStore) -> RunSummary:
    info = store.info
    delivery, urls = _delivery(store)
    trials = [
        TrialSummary(
            set_id=row.set_id,
            scenario_id=row.scenario_id,
            trial=row.trial,
            status=row.status,
            trace_url=urls.get(row.id),
            transcript=f"{row.folder}/{TRANSCRIPT}",
        )
        for row in store.rows()
    ]
    counts = Counter(trial.status for trial in trials)
    scored = Counter(trial.scenario_id for trial in trials if trial.status in SCORED)
    passed = Counter(trial.scenario_id for trial in trials if trial.status == "passed")
    return RunSummary(
        folder=store.folder,
        run_id=info.run_id,
        complete=len(trials) == store.planned_trials() if info.planned else info.source_closed,
        counts={status: counts[status] for status in STATUSES},
        pass_hat_k=pass_hat_k((passed[scenario], count) for scenario, count in scored.items()),
        delivery=delivery,
        usage=usage_by_role(store),
        trials=trials,
    )


def write_summary(store: RunStore) -> RunSummary:
    summary = summarize(store)
    data = {"format": _FORMAT} | {k: v for k, v in vars(summary).items() if k != "folder"}
    # Two `plurai sync` commands may write at once.
    draft = store.folder / f"{SUMMARY}.{os.urandom(4).hex()}.new"
    try:
        draft.write_bytes(dumps_indented(data))
        draft.replace(store.folder / SUMMARY)
    finally:
        draft.unlink(missing_ok=True)
    return summary


def _delivery(store: RunStore) -> tuple[DeliveryCounts | None, dict[int, str | None]]:
    execute = store.connection.execute
    latest = execute("SELECT destination, sink FROM destinations ORDER BY used_at DESC").fetchone()
    if latest is None:
        return None, {}
    destination, sink = latest
    query = "SELECT trial_id, state, url FROM ledger WHERE destination = ?"
    entries = execute(query, (destination,)).fetchall()
    states = Counter(state for _, state, _ in entries)
    (finished,) = execute("SELECT count(finished) FROM trials").fetchone()
    counts = DeliveryCounts(
        sink=sink,
        delivered=states["delivered"],
        pending=finished - states["delivered"] - states["rejected"],
        rejected=states["rejected"],
    )
    return counts, {trial_id: url for trial_id, state, url in entries if state == "delivered"}
