"""What every sink must do, as tests to inherit."""

import json
import socket
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast
from unittest import mock

from plurai_observability.bridge.delivery.queue import replay
from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.bridge.protocol import ObservabilitySink, RunView
from plurai_observability.bridge.sink.factory import require_sink
from plurai_observability.records.events import Event, FaultEvent, TurnEvent
from plurai_observability.records.trials import STATUSES, FinishedTrial, TrialResult
from plurai_observability.testing.samples import (
    awkward_values,
    new_run_id,
    sample_trial,
    write_run,
)
from plurai_observability.util.json import to_jsonable

Sink = ObservabilitySink[Any]
_PATIENCE = 120.0


@dataclass
class _FutureEvent:
    kind: str = "not invented yet"


class SinkConformance:
    """Subclass it as `Test…` in a pytest module that has a `sink` fixture.

    `sink` gives a new sink whose platform, real or fake, is up and accepts its credentials. A
    second fixture, `read_back`, gives a function from a trace id to all that the platform holds
    of that trace, in any form whose `str` shows the content. If the platform takes time to show a
    trace, that function waits for it.
    """

    def test_the_platform_holds_what_was_delivered(
        self, sink: Sink, tmp_path: Path, request: Any
    ) -> None:
        try:
            read_back = request.getfixturevalue("read_back")
        except LookupError:
            raise AssertionError(
                "Add a `read_back` fixture: a function from a trace id to all that the platform "
                "holds of that trace. Without it, a sink that discards everything would pass."
            ) from None
        run_id = new_run_id()
        trials = [sample_trial(run_id, name, tool_result=f"{name}-{run_id}") for name in "ab"]
        _deliver(sink, tmp_path, trials)
        for trial in trials:
            result = f"{trial.start.scenario_id}-{run_id}"
            wanted = ("Where is order o1?", "It left our warehouse.", "get_order", result)
            held = str(read_back(trial.start.trace_id))
            lacking = [text for text in wanted if text not in held]
            assert not lacking, f"The sink said delivered, but the platform lacks {lacking}"

    def test_has_the_methods_of_the_protocol(self, sink: Sink) -> None:
        require_sink(sink)

    def test_recording_opens_no_connection(self, sink: Sink) -> None:
        with mock.patch.object(socket.socket, "connect", side_effect=OSError) as connect:
            replay(sink, sample_trial(new_run_id()))
        assert not connect.called, "prepare_run, record and finish_run must make no request"

    def test_flush_with_nothing_finished_gives_no_receipt(self, sink: Sink) -> None:
        sink.prepare_run(sample_trial(new_run_id()).start)
        assert not sink.flush(_PATIENCE), "an unfinished trial must not be sent"

    def test_interleaved_trials_get_one_receipt_each(self, sink: Sink) -> None:
        trials = [sample_trial(new_run_id(), name) for name in ("first", "second")]
        contexts = [sink.prepare_run(trial.start) for trial in trials]
        for events in zip(*(trial.events for trial in trials), strict=True):
            for context, event in zip(contexts, events, strict=True):
                sink.record(context, event)
        for context, trial in zip(contexts, trials, strict=True):
            sink.finish_run(context, trial.result, [])
        receipts = sink.flush(_PATIENCE)
        expected = sorted(trial.start.trace_id for trial in trials)
        assert sorted(receipt.trace_id for receipt in receipts) == expected, receipts
        for receipt in receipts:
            assert receipt.outcome in ("delivered", "accepted"), receipt
            assert json.loads(json.dumps(receipt.state)) == receipt.state, "state must be JSON"

    def test_ignores_an_unknown_kind_of_event(self, sink: Sink) -> None:
        trial = sample_trial(new_run_id())
        context = sink.prepare_run(trial.start)
        for event in (cast(Event, _FutureEvent()), *trial.events):
            sink.record(context, event)
        sink.finish_run(context, trial.result, [])
        (receipt,) = sink.flush(_PATIENCE)
        assert receipt.outcome in ("delivered", "accepted"), receipt

    def test_delivers_trials_of_every_status_and_shape(self, sink: Sink, tmp_path: Path) -> None:
        run_id = new_run_id()
        trials = [sample_trial(run_id, status) for status in STATUSES]
        for trial, status in zip(trials, STATUSES, strict=True):
            trial.result.status = status
        at = trials[0].start.started_at
        empty, pipeline, redriven = (sample_trial(run_id, name) for name in ("e", "p", "r"))
        empty.events = [FaultEvent(owner="harness", message="seed_state failed", at=at)]
        empty.result = TrialResult(status="not_valid", ended_at=at)
        pipeline.events = [TurnEvent(index=1, inputs={"a": 1}, output={"b": 2}, started_at=at)]
        superseded = replace(redriven, result=replace(redriven.result, superseded=True))
        trials += [empty, pipeline, superseded, sample_trial(run_id, "r", attempt=2)]
        _deliver(sink, tmp_path, trials)

    def test_delivers_awkward_values(self, sink: Sink, tmp_path: Path) -> None:
        trial = sample_trial(new_run_id(), "a: b/c #1 é", tool_result=to_jsonable(awkward_values()))
        _deliver(sink, tmp_path, [trial])

    def test_syncing_the_dataset_again_gives_the_same_experiment(self, sink: Sink) -> None:
        start = sample_trial(new_run_id()).start
        assert start.item
        run = RunView(run_id=start.run_id, started_at=start.started_at, items=[start.item])
        first = sink.sync_dataset(run, _PATIENCE)
        assert first.problem is None, first.problem
        kept: dict[str, Any] = json.loads(json.dumps(first.experiments))
        for experiments in (kept, {}):
            again = sink.sync_dataset(replace(run, experiments=experiments), _PATIENCE)
            assert (again.problem, again.urls) == (None, first.urls), again

    def test_closing_twice_is_harmless(self, sink: Sink) -> None:
        sink.close(_PATIENCE)
        sink.close(_PATIENCE)


def _deliver(sink: Sink, parent: Path, trials: list[FinishedTrial]) -> None:
    report = Delivery(write_run(parent / "run", trials), sink).finish(_PATIENCE)
    assert (report.delivered, report.dataset_synced) == (len(trials), True), report
