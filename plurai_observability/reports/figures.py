"""The figures that reports need from a run: a few numbers for each trial, and their totals."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from plurai_observability.records.events import ModelCall, TurnEvent
from plurai_observability.records.metrics import agent_seconds, agent_tokens
from plurai_observability.records.trials import DatasetItem, FinishedTrial, Status
from plurai_observability.reports.statistics import Tally
from plurai_observability.reports.text import one_line, percent
from plurai_observability.store.reader import RunStore, TrialRow


@dataclass(kw_only=True)
class TrialFigures:
    row: TrialRow
    reason: str
    verdicts: dict[str, bool | None]
    seconds: float
    was_replayed: bool
    """A model's answer came from the cache, so `seconds` is not the agent's real latency."""
    tokens: int | None
    cost: float | None
    """Like `seconds` and `tokens`, this counts the agent alone."""
    support_cost: float | None
    """The cost of the simulated user, the judge and the tools that a model plays."""


@dataclass
class ScenarioFigures:
    item: DatasetItem
    trials: list[TrialFigures] = field(default_factory=list)

    @property
    def tally(self) -> Tally:
        return Tally.of([trial.row.status for trial in self.trials])


class RunFigures:
    def __init__(
        self,
        store: RunStore,
        on_trial: Callable[[TrialFigures, FinishedTrial, DatasetItem], None] | None = None,
    ) -> None:
        """`on_trial` is given each whole trial as it is read, so that none is read twice."""
        self.folder = store.folder
        self.info = store.info
        self.scenarios = {item.scenario_id: ScenarioFigures(item) for item in store.items()}
        self.trials: list[TrialFigures] = []
        for row in store.rows():
            trial, scenario = store.trial(row.id), self.scenarios[row.scenario_id]
            self.trials.append(figures := _trial_figures(row, trial))
            scenario.trials.append(figures)
            if on_trial:
                on_trial(figures, trial, scenario.item)
        if not self.info.planned:
            self.scenarios = {name: each for name, each in self.scenarios.items() if each.trials}
        self.tallies = {name: scenario.tally for name, scenario in self.scenarios.items()}
        self.total = Tally.total(self.tallies.values())
        self.counts: Counter[Status] = Counter(trial.row.status for trial in self.trials)
        self.unplayed = store.planned_trials() - len(self.trials)

    @property
    def title(self) -> str:
        sets = dict.fromkeys(scenario.item.set_id for scenario in self.scenarios.values())
        bench = Path(self.info.harness).parent.name
        return one_line(", ".join(sets) if len(sets) <= 3 or not bench else bench, 80)

    @property
    def label(self) -> str:
        """A short name that tells this run from another of the same bench."""
        version, agent = self.info.agent_version, self.info.options.get("agent")
        return one_line(version or agent or self.folder.resolve().name, 200)

    def by_eval(self) -> dict[str, Tally]:
        answers: dict[str, Counter[bool | None]] = defaultdict(Counter)
        for trial in self.trials:
            for name, passed in trial.verdicts.items():
                answers[name][passed] += 1
        return _worst_first(
            {name: Tally(n[True], n[True] + n[False], n[None]) for name, n in answers.items()}
        )

    def by_tag(self) -> dict[str, Tally]:
        tagged: dict[str, list[Tally]] = defaultdict(list)
        for name, scenario in self.scenarios.items():
            for tag in dict.fromkeys(scenario.item.tags):
                tagged[tag].append(self.tallies[name])
        return _worst_first({tag: Tally.total(tallies) for tag, tallies in tagged.items()})

    def flaky(self) -> dict[str, Tally]:
        return _worst_first({name: tally for name, tally in self.tallies.items() if tally.flaky})


def rate_of(total: Tally) -> str:
    return percent(total.rate) if total.scored else "none scored"


def rate_over_all(total: Tally) -> str:
    """Shown beside unscored trials, since an agent may be why its hardest trials have no score."""
    share = percent(total.passed / total.played)
    return f"{total.passed:,} of {total.played:,} over all trials ({share})"


def known_sum(amounts: Iterable[float | None]) -> float | None:
    """None when nothing was reported, which is not the same as 0."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _trial_figures(row: TrialRow, trial: FinishedTrial) -> TrialFigures:
    turns = (event for event in trial.events if isinstance(event, TurnEvent))
    calls = [call for turn in turns for call in turn.model_calls]
    return TrialFigures(
        row=row,
        reason=trial.result.reason,
        verdicts={verdict.name: verdict.passed for verdict in trial.result.verdicts},
        seconds=agent_seconds(trial.events),
        tokens=agent_tokens(trial.events),
        was_replayed=any(call.replayed for call in calls),
        cost=_cost(calls),
        support_cost=_cost(trial.result.support_calls),
    )


def _cost(calls: Iterable[ModelCall]) -> float | None:
    return known_sum(call.cost for call in calls)


def _worst_first(tallies: dict[str, Tally]) -> dict[str, Tally]:
    return dict(sorted(tallies.items(), key=lambda pair: pair[1].rate if pair[1].scored else -1))
