"""Intervals and tests for pass rates. A scenario's trials are alike, so scenarios are the units."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from plurai_observability.records.trials import SCORED, Status

_Z_95 = 1.959964


class Tally(NamedTuple):
    passed: int = 0
    scored: int = 0
    unscored: int = 0

    @classmethod
    def of(cls, statuses: Sequence[Status]) -> "Tally":
        scored = sum(status in SCORED for status in statuses)
        return cls(statuses.count("passed"), scored, len(statuses) - scored)

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        return cls(*map(sum, zip(*tallies, strict=True)))

    @property
    def rate(self) -> float:
        return self.passed / self.scored

    @property
    def flaky(self) -> bool:
        return 0 < self.passed < self.scored

    def __str__(self) -> str:
        unscored = f" ({self.unscored:,} unscored)" * bool(self.unscored)
        return f"{self.passed:,} of {self.scored:,}{unscored}"


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def pass_rate(scenarios: Iterable[Tally]) -> Estimate | None:
    """Wilson's interval, at the number of independent trials that these are worth."""
    tallies = [tally for tally in scenarios if tally.scored]
    if not tallies:
        return None
    rate, size = Tally.total(tallies).rate, _effective_size(tallies)
    pull = _Z_95**2 / size
    centre = (rate + pull / 2) / (1 + pull)
    margin = _Z_95 * math.sqrt((rate * (1 - rate) + pull / 4) / size) / (1 + pull)
    return Estimate(rate, max(0.0, centre - margin), min(1.0, centre + margin))


def _effective_size(tallies: Sequence[Tally]) -> float:
    total, count = Tally.total(tallies), len(tallies)
    if count == 1:
        return total.scored
    if not total.flaky:
        # Nothing shows how alike a scenario's trials are, so assume the worst.
        return count
    spread = sum((tally.passed - total.rate * tally.scored) ** 2 for tally in tallies)
    variance = spread / total.scored**2 * count / (count - 1)
    size = total.rate * (1 - total.rate) / variance if variance else math.inf
    return min(max(size, count), total.scored)


def paired_difference(pairs: Iterable[tuple[Tally, Tally]]) -> Estimate | None:
    """The mean change in pass rate, over the scenarios that both runs scored.

    The interval adds Agresti and Min's two imaginary pairs (half a drop, half a rise, one tie),
    so that a few scenarios which all agree do not claim certainty.
    """
    changes = [new.rate - old.rate for old, new in pairs if old.scored and new.scored]
    if not changes:
        return None
    total, size = math.fsum(changes), len(changes) + 2
    centre, mean = total / size, total / len(changes)
    variance = (sum(change**2 for change in changes) + 1) / size - centre**2
    margin = _Z_95 * math.sqrt(variance / size)
    return Estimate(mean, max(-1.0, centre - margin), min(1.0, centre + margin))


def chance_of_drop(old: Tally, new: Tally) -> float:
    """Fisher's exact test: how often luck alone leaves the new run this few of the passes."""
    passes = old.passed + new.passed
    ways = sum(
        math.comb(new.scored, kept) * math.comb(old.scored, passes - kept)
        for kept in range(new.passed + 1)
    )
    return ways / math.comb(old.scored + new.scored, passes)


def percentile(values: Sequence[float], share: float) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(share * len(values)) - 1]
