"""The scheduler and `play_trial`, with a Player that needs no process."""

import asyncio
import shutil
from pathlib import Path

import pytest

from plurai_observability.records.events import ModelCall, TurnEvent
from plurai_observability.records.redaction import WITHHELD, Redactor
from plurai_observability.records.trials import DatasetItem, TrialResult
from plurai_observability.runner.admission import Admission
from plurai_observability.runner.budget import CostBudget
from plurai_observability.runner.options import RunOptions, TrialLimits
from plurai_observability.runner.player import PlayedAttempt
from plurai_observability.runner.progress import RunObserver
from plurai_observability.runner.scheduler import Scheduler
from plurai_observability.runner.sources import PlannedTrials
from plurai_observability.runner.trials import MemoryLog, TrialSpec, play_trial
from plurai_observability.store.database import holds_run
from plurai_observability.store.reader import RunInfo, RunStore
from plurai_observability.store.summary import summarize
from plurai_observability.store.writer import RunWriter, create_run
from plurai_observability.util import patterns


class ScriptedPlayer:
    limits = TrialLimits()

    def __init__(self, scenarios, status=lambda start: "passed", reply=None, **call):
        self.items = [DatasetItem(set_id="s", scenario_id=f"s{n}") for n in range(scenarios)]
        self.status, self.call, self.reply = status, call, reply or {}
        self.redactor = Redactor()
        self.started, self.playing, self.most_at_once = [], 0, 0

    async def play(self, start, on_event):
        self.started.append(start)
        self.playing += 1
        self.most_at_once = max(self.most_at_once, self.playing)
        await asyncio.sleep(0)
        reply = self.reply.get(start.scenario_id, "")
        on_event(TurnEvent(index=1, reply=reply, model_calls=[ModelCall(**self.call)]))
        on_event(TurnEvent(index=2))
        self.playing -= 1
        return PlayedAttempt(TrialResult(status=self.status(start), ended_at=1, reason="503"))


def play(player, agent_price=None, **options):
    options, folder, observer = RunOptions(**options), Path("run"), RunObserver()
    trials, scenarios = options.settled("trials"), len(player.items)
    if not holds_run(folder):
        info = RunInfo(run_id="r", started_at=0, trials=trials)
        create_run(folder, info, player.items, player.redactor)
    with RunStore(folder) as store:
        writer = RunWriter(store, player.redactor)
        budget = CostBudget(options.max_cost, store, observer.note, agent_price)
        admission = Admission(budget, options.trials_at_once(scenarios), scenarios)
        source = PlannedTrials(player.items, trials, writer.attempts_made(), observer)
        scheduler = Scheduler(player, store.info, writer, observer, admission)
        asyncio.run(scheduler.play(source, options.settled("concurrency")))
        return summarize(store), admission.stopped_by()


@pytest.mark.parametrize(("cost", "limit", "trials"), [(1, 1, 1), (0.3, 1, 4), (0.1, 3, 30)])
def test_a_run_exceeds_max_cost_by_less_than_one_trial(cost, limit, trials):
    summary, stopped_by = play(
        ScriptedPlayer(8, cost=cost, input_tokens=1), trials=5, max_cost=limit
    )
    assert (len(summary.trials), summary.complete) == (trials, False)
    assert f"left {40 - trials} of its trials unplayed" in stopped_by


@pytest.mark.parametrize(
    ("call", "has_list", "remedy"),
    [
        ({"model": "home-made", "input_tokens": 1}, True, "Set PLURAI__AGENT_PRICE"),
        ({"model": "home-made", "input_tokens": 1}, False, "the 'models' extra"),
        ({"model": "gpt-4o"}, True, "include_usage"),
        ({"input_tokens": 1}, True, "(unnamed): its price is unknown"),
    ],
)
def test_max_cost_stops_a_run_whose_cost_is_unknown(monkeypatch, call, has_list, remedy):
    monkeypatch.setattr("plurai_observability.runner.budget.has_price_list", lambda: has_list)
    summary, stopped_by = play(ScriptedPlayer(3, **call), max_cost=1)
    assert len(summary.trials) == 1 and remedy in stopped_by
    assert play(ScriptedPlayer(3, **call), agent_price=(0, 0), max_cost=1)[0].complete


@pytest.mark.parametrize(("role", "trials"), [("simulator", 1), ("agent", 5)])
def test_a_call_with_a_cost_does_not_hide_one_to_the_same_model_without(role, trials):
    class MixedPlayer(ScriptedPlayer):
        async def play(self, start, on_event):
            on_event(TurnEvent(index=1, model_calls=[ModelCall(role=role, model="m", cost=0.1)]))
            return await super().play(start, on_event)

    assert len(play(MixedPlayer(20, model="m"), max_cost=1)[0].trials) == trials


def test_a_local_model_is_free_and_another_has_the_price_that_it_is_given():
    player = ScriptedPlayer(3, model="qwen3:8b", provider="ollama", input_tokens=1)
    assert play(player, max_cost=1)[0].complete
    shutil.rmtree("run")
    player = ScriptedPlayer(3, model="home-made", input_tokens=10**6)
    summary, _ = play(player, agent_price=(0.5, 0), max_cost=1)
    assert (len(summary.trials), summary.usage["agent"].cost) == (2, 1)


def test_a_limit_that_is_far_off_still_lets_trials_overlap():
    player = ScriptedPlayer(20, cost=0.01, input_tokens=1)
    assert play(player, trials=5, max_cost=100)[0].complete
    assert player.most_at_once >= 4


def test_a_replayed_call_keeps_its_price_and_costs_the_run_nothing():
    summary, _ = play(ScriptedPlayer(3, cost=5.0, input_tokens=1, replayed=True), max_cost=1)
    assert (summary.complete, summary.usage["agent"].cost) == (True, 0)
    with RunStore(summary.folder) as store:
        assert store.trial(1).events[0].model_calls[0].cost == 5


@pytest.mark.parametrize(("concurrency", "most"), [(1, 64), (100, 100)])
def test_only_concurrency_lifts_the_cap_on_trials_at_once(concurrency, most):
    player = ScriptedPlayer(1)
    assert play(player, trials=120, concurrency=concurrency)[0].complete
    assert player.most_at_once == most


def test_an_outage_stops_the_run_and_resuming_plays_its_trials_again():
    summary, stopped_by = play(ScriptedPlayer(40, lambda start: "provider_failed"))
    assert 10 <= summary.counts["provider_failed"] < 14
    assert "the provider failed" in stopped_by and "503" in stopped_by

    summary, stopped_by = play(player := ScriptedPlayer(40))
    assert (summary.counts["passed"], len(summary.trials), stopped_by) == (40, 40, None)
    assert [start.attempt for start in player.started if start.scenario_id == "s0"] == [3]
    files = sorted(path.name for path in Path("run/trials/s0/1").iterdir())
    assert files == ["attempt-1", "attempt-2", "transcript.json"]
    with RunStore(summary.folder) as store:
        replaced = [store.trial(row) for row in store.replaced_attempts()["s0", 1]]
    assert [attempt.result.superseded for attempt in replaced] == [True, True]


def test_one_scenario_that_the_provider_refuses_is_no_outage():
    def status(start):
        return "provider_failed" if start.scenario_id == "s0" else "passed"

    summary, stopped_by = play(ScriptedPlayer(4, status), trials=12, concurrency=1)
    assert (summary.complete, stopped_by) == (True, None)


def test_a_slow_redact_pattern_withholds_one_value_and_keeps_the_order_of_events(monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.1)
    player = ScriptedPlayer(2, reply={"s0": "a" * 200 + "!", "s1": "fine"})
    player.redactor = Redactor(patterns=[r"^(a|aa)+$"])
    with RunStore(play(player)[0].folder) as store:
        replies = [[turn.reply for turn in store.trial(row.id).events] for row in store.rows()]
    assert replies == [[WITHHELD, ""], ["fine", ""]]


def test_play_trial_prices_calls_and_redrives_a_provider_failure_once():
    call = {"model": "gpt-4o-mini", "input_tokens": 1_000_000, "output_tokens": 0}
    player = ScriptedPlayer(1, lambda start: "provider_failed", **call)
    playing = play_trial(
        player,
        TrialSpec(player.items[0]),
        run_id="r",
        open_log=lambda start: MemoryLog(start, player.redactor),
    )
    attempts = asyncio.run(playing).attempts
    assert [(a.start.attempt, a.result.superseded) for a in attempts] == [(1, True), (2, False)]
    assert attempts[1].events[0].model_calls[0].cost == pytest.approx(0.15)
