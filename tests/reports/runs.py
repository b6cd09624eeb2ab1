"""Writes runs straight to the store, with outcomes that a test dictates."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from subprocess import CompletedProcess

from plurai_observability.cli import application
from plurai_observability.records.events import FaultEvent, ModelCall, TurnEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import DatasetItem, TrialResult, TrialStart, Verdict
from plurai_observability.store.reader import RunInfo, RunStore
from plurai_observability.store.writer import RunWriter, create_run

HOSTILE = '</script><img src=x onerror="window.attacked=1"> [red]\x1b[2J\x00 `|` @all ]]> &amp;'
HOSTILE_SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\x00", "\\x00")


def attempt(status="passed", *events, **fields):
    return list(events), TrialResult(status=status, ended_at=12.0, **fields)


def turn(reply="Done.", index=1, user="Hello", seconds=2.0, **fields):
    return TurnEvent(
        index=index, user=user, reply=reply, started_at=10.0, ended_at=10.0 + seconds, **fields
    )


def lettered(letter, seconds=2.0, cost=0.01):
    """P passed, F failed, U could not be scored."""
    call = ModelCall(model="gpt-4o", input_tokens=100, output_tokens=20, cost=cost)
    said = turn(f"Reply {letter}", seconds=seconds, model_calls=[call])
    if letter == "U":
        fault = FaultEvent(owner="provider", message="rate limited", turn=1)
        return attempt("provider_failed", said, fault, reason=fault.message)
    passed = letter == "P"
    comment = "" if passed else "o1.paid: expected 40, got 80"
    verdict = Verdict(name="paid", passed=passed, score=float(passed), comment=comment)
    reason = comment and f"paid: {comment}"
    return attempt("passed" if passed else "failed", said, verdicts=[verdict], reason=reason)


def write_run(
    folder,
    scenarios,
    *,
    trials=None,
    items=None,
    version=None,
    log="",
    started_at=1_772_355_600.0,
    options=None,
):
    """`scenarios` maps each id to letters such as "PPF", or to a list of attempts."""
    folder = Path(folder).absolute()
    plays = {
        name: [lettered(each) if isinstance(each, str) else each for each in outcomes]
        for name, outcomes in scenarios.items()
    }
    counted = (sum(not result.superseded for _, result in each) for each in plays.values())
    info = RunInfo(
        run_id=folder.name,
        started_at=started_at,
        trials=trials or max(counted),
        agent_version=version,
        options=options or {},
        harness=str(Path("bench/simulate.py").absolute()),
    )
    rows = [
        DatasetItem(set_id="main", scenario_id=name, **(items or {}).get(name, {}))
        for name in plays
    ]
    create_run(folder, info, rows, Redactor())
    with RunStore(folder) as store:
        writer = RunWriter(store, Redactor())
        for name, attempts in plays.items():
            identity = {"run_id": info.run_id, "set_id": "main", "scenario_id": name}
            trial = number = 1
            for events, result in attempts:
                start = TrialStart(**identity, trial=trial, attempt=number, started_at=10.0)
                opened = writer.prepare_run(start)
                for event in events:
                    writer.record(opened, event)
                opened.log = log
                writer.finish_run(opened, result)
                trial, number = (trial, number + 1) if result.superseded else (trial + 1, 1)
        writer.commit()
    return folder


def in_process(*arguments):
    """The command, without the cost of a process. It is for commands that play nothing."""
    out, errors = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(errors):
        code = application(arguments[:1])([*map(str, arguments)], standalone_mode=False) or 0
    return CompletedProcess(arguments, code, out.getvalue(), errors.getvalue())
