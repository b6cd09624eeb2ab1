"""Decides which changes between two runs are more than luck."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from plurai_observability.reports.statistics import (
    Estimate,
    Tally,
    chance_of_drop,
    paired_difference,
)

Change = Literal[
    "regressed", "no longer scored", "suspect", "fixed", "flaky", "newly scored", "added",
    "removed", "never scored", "unchanged",
]  # fmt: skip
"""In the order that a reader should see them."""

ENOUGH_TRIALS = 3
# Only 3 of 3 to 0 of 3 falls this far at three trials, and more trials make it rarer by luck.
_COLLAPSE = Fraction(4, 5)
# Shared among the scenarios, so that a larger bench raises no more false alarms.
_FALSE_ALARM_SHARE = 0.01


@dataclass(kw_only=True)
class Gate:
    changes: dict[str, Change]
    """By scenario id."""
    difference: Estimate | None
    strict: bool

    @property
    def fell_overall(self) -> bool:
        """Many small drops can add up to one that no scenario shows alone."""
        return self.difference is not None and self.difference.high < 0

    @property
    def regressed(self) -> bool:
        found = self.changes.values()
        return self.fell_overall or "regressed" in found or (self.strict and "suspect" in found)

    @property
    def lost_scores(self) -> bool:
        return "no longer scored" in self.changes.values()


def judge(
    old: Mapping[str, Tally], new: Mapping[str, Tally], trials: int, *, strict: bool = False
) -> Gate:
    """`trials` is the smaller of the two runs' trials per scenario."""
    pairs = {name: (old[name], new[name]) for name in new if name in old}
    rules = _Rules(min(trials, ENOUGH_TRIALS), _FALSE_ALARM_SHARE / max(len(pairs), 1))
    changes: dict[str, Change] = {
        name: rules.change(*pairs[name]) if name in pairs else "added" if name in new else "removed"
        for name in {**new, **old}
    }
    return Gate(changes=changes, difference=paired_difference(pairs.values()), strict=strict)


@dataclass
class _Rules:
    least_scored: int
    """With fewer, unscored trials could pass a small drop off as a collapse."""
    significance: float

    def change(self, old: Tally, new: Tally) -> Change:
        if not new.scored:
            return "no longer scored" if old.scored else "never scored"
        if not old.scored:
            return "newly scored"
        if new.rate < old.rate:
            return "regressed" if self._clearly_fell(old, new) else "suspect"
        if new.rate > old.rate and self._clearly_fell(new, old):
            return "fixed"
        return "flaky" if new.flaky or new.rate > old.rate else "unchanged"

    def _clearly_fell(self, high: Tally, low: Tally) -> bool:
        fall = Fraction(high.passed, high.scored) - Fraction(low.passed, low.scored)
        if fall >= _COLLAPSE and min(high.scored, low.scored) >= self.least_scored:
            return True
        return chance_of_drop(high, low) <= self.significance
