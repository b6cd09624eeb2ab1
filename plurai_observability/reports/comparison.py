"""Two runs side by side, in the words that every format of the comparison uses."""

from collections import Counter
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any, Literal, NamedTuple, get_args

from plurai_observability.records.trials import AGENT_FAILURES, SCORED, DatasetItem
from plurai_observability.reports.figures import RunFigures, TrialFigures
from plurai_observability.reports.gate import Change, Doubt, Gate
from plurai_observability.reports.statistics import Tally, paired_difference
from plurai_observability.reports.text import (
    argument,
    counted,
    dollars,
    duration,
    integer,
    percent,
    points,
)
from plurai_observability.util.errors import UsageError

_MEASURES: dict[str, tuple[Callable[[TrialFigures], float | None], Callable[[float], str]]] = {
    "Latency per trial": (lambda trial: None if trial.was_replayed else trial.seconds, duration),
    "Tokens per trial": (lambda trial: trial.tokens, integer),
    "Cost per trial": (lambda trial: trial.cost, dollars),
}


class ScenarioChange(NamedTuple):
    scenario_id: str
    old: Tally | None
    new: Tally | None
    confirming: Tally | None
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
    """Its words follow the gate, so they change when the gate is given confirming trials."""

    def __init__(
        self, old: RunFigures, new: RunFigures, *, strict: bool = False, fail_on_added: bool = False
    ) -> None:
        for run in (old, new):
            if not run.info.planned:
                raise UsageError(
                    f"{argument(run.folder)} chose its trials from their results, so its pass "
                    "rates cannot be compared. Name a folder that 'plurai run' wrote."
                )
        if old.scenarios.keys().isdisjoint(new.scenarios):
            raise UsageError(
                f"{argument(old.folder)} and {argument(new.folder)} have no scenario in common. "
                "Name two runs of the same bench."
            )
        self.old, self.new = old, new
        self._left_out = _left_out(old, new)
        self.gate = Gate(
            old.tallies,
            new.tallies | dict.fromkeys(self._left_out, Tally()),
            planned=(old.info.trials, new.info.trials),
            strict=strict,
            fail_on_added=fail_on_added,
        )
        self.difference = paired_difference(self.gate.pairs.values())
        self.confirming_notes: list[str] = []
        """What a reader should know of the confirming trials. Whoever plays them adds it.

        Unlike the other words here, these can hold the user's text.
        """

    def groups(self) -> dict[Change, list[ScenarioChange]]:
        groups: dict[Change, list[ScenarioChange]] = {change: [] for change in get_args(Change)}
        for name, change in self.gate.changes.items():
            groups[change].append(self._scenario(name))
        return {change: members for change, members in groups.items() if members}

    def tone(self) -> Literal["bad", "warn", "good"]:
        return "bad" if self.gate.failure() else "warn" if self.gate.doubts() else "good"

    def verdict(self) -> str:
        gate = self.gate
        dropped = _scenarios(gate.named("doubtful") + gate.named("suspect"))
        match gate.failure():
            case "scenarios regressed":
                return f"{_scenarios(gate.named('regressed'))} regressed"
            case "bench fell":
                return "The pass rate fell across the bench"
            case "strict":
                return f"{dropped} dropped, and --strict allows no drop"
            case "added failed":
                return f"{counted(len(gate.failing('added')), 'added scenario')} failed"
        if doubts := gate.doubts():
            return f"Cannot tell: {'; '.join(self._doubt(doubt)[0] for doubt in doubts)}"
        if gate.named("suspect"):
            return f"No regression; {dropped} dropped by no more than luck could explain"
        return "No regression"

    def remedies(self) -> list[str]:
        """What would settle a comparison that cannot tell."""
        doubts = [] if self.gate.failure() else self.gate.doubts()
        return list(dict.fromkeys(f"To settle it, {self._doubt(doubt)[1]}." for doubt in doubts))

    def cautions(self) -> Iterator[str]:
        for name, run in (("old", self.old), ("new", self.new)):
            if run.unplayed:
                yield f"The {name} run is incomplete: {counted(run.unplayed, 'trial')} to go."
        if (failing := self.gate.failing("added")) and not self.gate.failure():
            added = counted(len(failing), "added scenario")
            yield f"{added} failed, which counts only with --fail-on-added."

    def counts(self) -> str:
        return _by_change(Counter(self.gate.changes.values()))

    def coverage(self) -> str:
        """Which scenarios the figures are about."""
        pairs, changes = self.gate.pairs, self.gate.changes
        covered = f"the {counted(len(pairs), 'scenario')} that both runs scored"
        others = Counter(change for name, change in changes.items() if name not in pairs)
        if not others:
            return f"Every figure covers {covered}."
        return (
            f"Each pass rate covers its whole run. The other figures cover {covered}, "
            f"and leave out {_by_change(others)}."
        )

    def difference_text(self) -> str:
        if (change := self.difference) is None:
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
                fewer = f" (known for {_scenarios(shared)})" * (len(shared) < len(self.gate.pairs))
                yield Measure(name + fewer, spell(before), spell(after), change)

    def _doubt(self, doubt: Doubt) -> tuple[str, str]:
        """What is in the way, and what would remove it."""
        gate = self.gate
        old_share, new_share = (percent(float(share)) for share in gate.unscored_shares())
        finish = "finish the new run with --resume"
        mend = "mend what left the new run's trials unscored, and play it again"
        match doubt:
            case "not played":
                remedy = "play the new run with the old run's selection of scenarios"
                lost = _scenarios(gate.named("not played"))
                return f"the new run did not play {lost}", remedy if self._left_out else finish
            case "no longer scored":
                return f"{_scenarios(gate.named('no longer scored'))} no longer scored", mend
            case "new run unscored":
                remedy = mend if self.new.total.unscored else finish
                return f"{new_share} of the new run's trials have no score", remedy
            case "baseline unscored":
                remedy = "play the old agent again, or compare with a run of it that was scored"
                if failing := gate.failing("newly scored"):
                    return f"the baseline is unscored for {_scenarios(failing)} that failed", remedy
                return f"the baseline is unscored in {old_share} of its trials", remedy
            case "added unscored":
                return "an added scenario was not scored", mend
            case "doubtful":
                doubtful = gate.named("doubtful")
                remedy = "add --confirm, which plays only the doubtful scenarios again"
                if any(gate.confirming[name].played for name in doubtful):
                    remedy = "remove what stopped the confirming trials, and use --confirm again"
                what = "went from always passing to never, on too few trials"
                return f"{_scenarios(doubtful)} {what}", remedy

    def _scenario(self, name: str) -> ScenarioChange:
        old, new = self.old.scenarios.get(name), self.new.scenarios.get(name)
        edited, reason = False, ""
        if old and new:
            edited = (old.item.input, old.item.expected) != (new.item.input, new.item.expected)
        if new:
            trials = sorted(new.trials, key=lambda trial: trial.row.status not in AGENT_FAILURES)
            reason = next((trial.reason for trial in trials if trial.reason), "")
            reason = reason if trials else "The new run stopped before it."
        elif name in self._left_out:
            reason = "The new run's selection left it out."
        confirming = self.gate.confirming.get(name)
        return ScenarioChange(
            name,
            self.old.tallies.get(name),
            self.new.tallies.get(name),
            confirming if confirming and confirming.played else None,
            edited,
            reason,
        )


def _left_out(old: RunFigures, new: RunFigures) -> set[str]:
    """The old run's scenarios that the new run lacks because of its selection.

    Any other that it lacks would have been played if the bench still had it, so it was deleted.
    """
    selection = _selection(new)
    if selection == _selection(old):
        return set()
    return {
        name
        for name, scenario in old.scenarios.items()
        if name not in new.scenarios and not _is_selected(scenario.item, *selection)
    }


def _selection(run: RunFigures) -> tuple[Any, set[str], set[str]]:
    given = run.info.options
    return (
        given.get("scenario_set_id"),
        set(given.get("scenario_id", ())),
        set(given.get("tag", ())),
    )


def _is_selected(item: DatasetItem, set_id: str | None, ids: set[str], tags: set[str]) -> bool:
    return (
        set_id in (None, item.set_id)
        and (not ids or item.scenario_id in ids)
        and (not tags or not tags.isdisjoint(item.tags))
    )


def _scenarios(names: list[str] | set[str]) -> str:
    return counted(len(names), "scenario")


def _by_change(counts: Counter[Change]) -> str:
    return ", ".join(f"{counts[each]:,} {each}" for each in get_args(Change) if counts[each])


def _means(run: RunFigures, amount: Callable[[TrialFigures], float | None]) -> dict[str, float]:
    means = {}
    for name, scenario in run.scenarios.items():
        amounts = (amount(trial) for trial in scenario.trials if trial.row.status in SCORED)
        if known := [each for each in amounts if each is not None]:
            means[name] = fmean(known)
    return means
