"""Two runs side by side, in the words that every format of the comparison uses."""

from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Literal, NamedTuple, get_args

from plurai_observability.records.trials import AGENT_FAILURES, SCORED
from plurai_observability.reports.figures import RunFigures, TrialFigures
from plurai_observability.reports.gate import ENOUGH_TRIALS, Change, judge
from plurai_observability.reports.statistics import Tally
from plurai_observability.reports.text import (
    argument,
    counted,
    dollars,
    duration,
    percent,
    points,
    whole,
)
from plurai_observability.util.errors import UsageError

_MEASURES: dict[str, tuple[Callable[[TrialFigures], float | None], Callable[[float], str]]] = {
    "Latency per trial": (lambda trial: trial.seconds, duration),
    "Tokens per trial": (lambda trial: trial.tokens, whole),
    "Cost per trial": (lambda trial: trial.cost, dollars),
}


class ScenarioChange(NamedTuple):
    scenario_id: str
    old: Tally | None
    new: Tally | None
    edited: bool
    """The scenario itself differs, so the agent may not be the cause."""
    reason: str
    """Why a trial of the new run did not pass."""


class Measure(NamedTuple):
    name: str
    old: str
    new: str
    change: str


class Comparison:
    def __init__(self, old: RunFigures, new: RunFigures, *, strict: bool = False) -> None:
        if old.scenarios.keys().isdisjoint(new.scenarios):
            raise UsageError(
                f"{argument(old.folder)} and {argument(new.folder)} have no scenario in common. "
                "Name two runs of the same bench."
            )
        self.old, self.new = old, new
        self._trials = min(old.info.trials, new.info.trials)
        self.gate = judge(old.tallies, new.tallies, self._trials, strict=strict)
        groups: dict[Change, list[ScenarioChange]] = {change: [] for change in get_args(Change)}
        for name, change in self.gate.changes.items():
            groups[change].append(self._scenario(name))
        self.groups = {change: members for change, members in groups.items() if members}

    def tone(self) -> Literal["bad", "warn", "good"]:
        if self.gate.regressed:
            return "bad"
        return "warn" if self.gate.lost_scores or not self.gate.difference else "good"

    def verdict(self) -> str:
        found = {change: counted(len(each), "scenario") for change, each in self.groups.items()}
        if "regressed" in found:
            return f"{found['regressed']} regressed"
        if self.gate.fell_overall:
            return "The pass rate fell across the bench"
        if self.gate.regressed:
            return f"{found['suspect']} dropped, and --strict allows no drop"
        if self.gate.lost_scores:
            return f"{found['no longer scored']} no longer scored"
        if "suspect" in found:
            return f"No regression; {found['suspect']} dropped by no more than luck could explain"
        return "No regression" if self.gate.difference else "No scenario was scored in both runs"

    def counts(self) -> str:
        return ", ".join(f"{len(members):,} {change}" for change, members in self.groups.items())

    def difference(self) -> str:
        if (change := self.gate.difference) is None:
            return "not measured"
        interval = f"95% interval {points(change.low)} to {points(change.high)}"
        return f"{points(change.value)} points ({interval})"

    def measures(self) -> Iterator[Measure]:
        """Means over scored trials, then over the scenarios that both runs measured."""
        for name, (amount, spell) in _MEASURES.items():
            old, new = _means(self.old, amount), _means(self.new, amount)
            if shared := old.keys() & new.keys():
                before, after = (fmean(means[each] for each in shared) for means in (old, new))
                change = f"{after / before - 1:+z.0%}" if before else ""
                yield Measure(name, spell(before), spell(after), change)

    def cautions(self) -> Iterator[str]:
        for name, run in (("old", self.old), ("new", self.new)):
            if run.unplayed:
                yield f"The {name} run is incomplete: {counted(run.unplayed, 'trial')} to go."
        if self._trials < ENOUGH_TRIALS and self.groups.keys() & {"regressed", "fixed"}:
            yield (
                f"With {counted(self._trials, 'trial')} of each scenario, luck looks like a "
                f"change. Unless the agent is deterministic, run with --trials {ENOUGH_TRIALS}."
            )

    def _scenario(self, name: str) -> ScenarioChange:
        old, new = self.old.scenarios.get(name), self.new.scenarios.get(name)
        edited, reason = False, ""
        if old and new:
            edited = (old.item.input, old.item.expected) != (new.item.input, new.item.expected)
        if new:
            trials = sorted(new.trials, key=lambda trial: trial.row.status not in AGENT_FAILURES)
            reason = next((trial.reason for trial in trials if trial.reason), "")
            reason = reason if trials else "It was not played."
        tallies = self.old.tallies.get(name), self.new.tallies.get(name)
        return ScenarioChange(name, *tallies, edited, reason)


def rate_of(run: RunFigures) -> str:
    return percent(run.total.rate) if run.total.scored else "none scored"


def _means(run: RunFigures, amount: Callable[[TrialFigures], float | None]) -> dict[str, float]:
    means = {}
    for name, scenario in run.scenarios.items():
        amounts = (amount(trial) for trial in scenario.trials if trial.row.status in SCORED)
        if known := [each for each in amounts if each is not None]:
            means[name] = fmean(known)
    return means
