"""Decides whether the change between two runs is a regression, is not, or cannot be told yet.

There are three ways to find a regression, and each has its own part of the 5% of false alarms
that the gate allows: the worst scenario, the bench as a whole, and confirming trials.
"""

from collections.abc import Collection, Mapping
from fractions import Fraction
from typing import Literal

from plurai_observability.reports.statistics import (
    Pair,
    Tally,
    chance_of_drop,
    chance_of_total_drop,
    chance_of_worst_drop,
    failures_to_rule_out_luck,
)

Change = Literal[
    "regressed", "doubtful", "not played", "no longer scored", "suspect", "fixed", "flaky",
    "newly scored", "added", "removed", "never scored", "unchanged",
]  # fmt: skip
"""What became of one scenario, in the order in which a reader should see them."""

Failure = Literal["scenarios regressed", "bench fell", "strict", "added failed"]
"""A reason to exit with 1."""

Doubt = Literal[
    "not played", "no longer scored", "new run unscored", "baseline unscored", "added unscored",
    "doubtful",
]  # fmt: skip
"""A reason why the gate cannot tell."""

_WORST_SCENARIO_SHARE = 0.03
_WHOLE_BENCH_SHARE = 0.01
_CONFIRMING_SHARE = 0.01
# Luck gives 3 of 3 to 0 of 3 once in 20. A weaker drop is never evidence against one scenario.
_WEAKEST_EVIDENCE = 1 / 20
_MOST_UNSCORED = Fraction(1, 3)
_UNSCORED_BEFORE_GIVING_UP = 3
_LARGEST_BATCH = 8


class Gate:
    """The decision on two runs, which confirming trials can refine.

    A scenario that went from always passing to never passing, without that being evidence, is
    doubtful. One pass among its confirming trials makes it a mere suspect, and enough failures
    make it regressed. No other scenario's change depends on confirming trials.
    """

    def __init__(
        self,
        old: Mapping[str, Tally],
        new: Mapping[str, Tally],
        *,
        planned: tuple[int, int],
        strict: bool = False,
        fail_on_added: bool = False,
    ) -> None:
        """`planned` is each run's trials per scenario.

        A scenario that the new run left out is an empty tally in `new`. One that is not in `new`
        at all was deleted from the bench.
        """
        self._old, self._new, self._planned = old, new, planned
        self._strict, self._fail_on_added = strict, fail_on_added
        self._shared = [name for name in new if name in old]
        self.pairs = {
            name: Pair(old[name], new[name])
            for name in self._shared
            if old[name].scored and new[name].scored
        }
        """The scenarios that both runs scored."""
        self._fell_overall = chance_of_total_drop(self.pairs.values()) <= _WHOLE_BENCH_SHARE
        fell = _clear_drops(self.pairs)
        rose = _clear_drops({name: Pair(b, a) for name, (a, b) in self.pairs.items()})
        self.changes = {name: self._change(name, fell, rose) for name in {**new, **old}}
        self.confirming = {name: Tally() for name in self.named("doubtful")}
        """The confirming trials so far of each scenario that was doubtful at first."""

        # With one or two trials no scenario alone can be evidence, so that share is free.
        has_enough = any(_could_be_evidence(pair) for pair in self.pairs.values())
        self._share = _CONFIRMING_SHARE + (0 if has_enough else _WORST_SCENARIO_SHARE)
        # Each scenario that never passed in the new run might have passed in the old by luck.
        self._candidates = sum(not pair.new.passed for pair in self.pairs.values())

    def named(self, change: Change) -> list[str]:
        return [name for name, found in self.changes.items() if found == change]

    def failure(self) -> Failure | None:
        found = set(self.changes.values())
        if "regressed" in found:
            return "scenarios regressed"
        if self._fell_overall:
            return "bench fell"
        if self._strict and found & {"doubtful", "suspect"}:
            return "strict"
        return "added failed" if self._fail_on_added and self.failing("added") else None

    def doubts(self) -> list[Doubt]:
        old_share, new_share = self.unscored_shares()
        added = (self._new[name] for name in self.named("added"))
        holds: dict[Doubt, object] = {
            "not played": self.named("not played"),
            "no longer scored": self.named("no longer scored"),
            "new run unscored": new_share > _MOST_UNSCORED,
            "baseline unscored": old_share > _MOST_UNSCORED or self.failing("newly scored"),
            "added unscored": self._fail_on_added and not all(tally.scored for tally in added),
            "doubtful": self.named("doubtful"),
        }
        return [doubt for doubt, found in holds.items() if found]

    def failing(self, change: Change) -> list[str]:
        """The scenarios with this change that failed a trial in the new run."""
        return [name for name in self.named(change) if self._new[name].failed]

    def unscored_shares(self) -> list[Fraction]:
        """For each run, the share of the planned trials that has no score, in shared scenarios."""
        lost = set(self.named("not played"))
        names = [name for name in self._shared if name not in lost]
        return [
            1 - Fraction(sum(run[name].scored for name in names), trials * len(names))
            if names
            else Fraction(0)
            for run, trials in zip((self._old, self._new), self._planned, strict=True)
        ]

    def most_confirming_trials(self) -> int:
        """The most scored trials that deciding any one doubtful scenario can take."""
        return max((self._needed(name, first=True) for name in self.confirming), default=0)

    def confirm(self, confirming: Mapping[str, Tally]) -> dict[str, int]:
        """Takes all confirming trials so far, and returns how many to play next, by scenario.

        The first scenario to be found regressed decides the exit, so it needs enough failures to
        rule out luck in the whole bench. The others need only rule it out in themselves.
        """
        self.confirming |= confirming
        self.changes |= {name: "suspect" for name, tally in self.confirming.items() if tally.passed}
        failing = {name: tally for name, tally in self.confirming.items() if not tally.passed}
        is_settled = any(t.failed >= self._needed(name, first=True) for name, t in failing.items())
        wanted: dict[str, int] = {}
        for name, tally in failing.items():
            missing = self._needed(name, first=not (is_settled or wanted)) - tally.failed
            if missing <= 0 and is_settled:
                self.changes[name] = "regressed"
            elif missing > 0 and tally.unscored < max(_UNSCORED_BEFORE_GIVING_UP, tally.scored):
                # A pass usually comes early, so batches start at one trial and grow slowly.
                wanted[name] = min(missing, max(1, tally.failed // 2), _LARGEST_BATCH)
        return wanted

    def _needed(self, name: str, *, first: bool) -> int:
        share = self._share / self._candidates if first else self._share
        return failures_to_rule_out_luck(self._old[name].passed, share)

    def _change(self, name: str, fell: set[str], rose: set[str]) -> Change:
        if name not in self._old:
            return "added"
        if name not in self._new:
            return "removed"
        old, new = self._old[name], self._new[name]
        if not old.scored:
            return "newly scored" if new.scored else "never scored"
        if not new.scored:
            return "no longer scored" if new.unscored else "not played"
        if name in fell:
            return "regressed"
        if new.rate < old.rate:
            return "suspect" if old.failed or new.passed else "doubtful"
        if name in rose or not (old.passed or new.failed):
            return "fixed"
        return "flaky" if new.flaky or new.rate > old.rate else "unchanged"


def _clear_drops(pairs: Mapping[str, Pair]) -> set[str]:
    """The scenarios whose own drop is evidence. Each that is found is set aside for the next."""
    remaining = {name: pair for name, pair in pairs.items() if pair.unsteady}
    chances = {name: chance_of_drop(*pair) for name, pair in remaining.items()}
    found: set[str] = set()
    for chance in sorted({each for each in chances.values() if each <= _WEAKEST_EVIDENCE}):
        worst = [name for name in remaining if chances[name] == chance]
        by_luck = chance_of_worst_drop(remaining.values(), chance, len(worst))
        if by_luck > _WORST_SCENARIO_SHARE and not _is_collapse_among_steady(remaining.values()):
            break
        found.update(worst)
        for name in worst:
            del remaining[name]
    return found


def _is_collapse_among_steady(pairs: Collection[Pair]) -> bool:
    """Whether 3 of 3 fell to 0 of 3, and no scenario was flaky enough to do the same by luck.

    Luck does that once in 20 times, which is over the worst scenario's share. But it needs a bench
    with just one such scenario, and fewer than half of all comparisons have that at any pass rates.
    """
    if not any(
        (old.passed, old.scored, new.passed, new.scored) == (3, 3, 0, 3) for old, new in pairs
    ):
        return False
    flaky = (pair for pair in pairs if pair.old.flaky or pair.new.flaky)
    return chance_of_worst_drop(flaky, _WEAKEST_EVIDENCE, 1) == 0


def _could_be_evidence(pair: Pair) -> bool:
    always, never = Tally(pair.old.scored, pair.old.scored), Tally(0, pair.new.scored)
    return chance_of_drop(always, never) <= _WEAKEST_EVIDENCE
