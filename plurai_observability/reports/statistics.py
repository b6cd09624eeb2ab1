"""Intervals and exact tests for pass rates.

The trials of one scenario are more alike than those of different scenarios. So the intervals take
scenarios as their units, and the tests compare each scenario only with itself: they ask what would
happen if its passes, in both runs together, were dealt out to the two runs at random.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate, count
from statistics import NormalDist
from typing import NamedTuple

from plurai_observability.records.trials import SCORED, Status

_Z_95 = 1.959964
# Above this variance the exact sum is slow, and the normal curve agrees with it.
_LARGEST_EXACT_VARIANCE = 100
# Counting no more equal drops than this keeps the test quick, and can only make it more cautious.
_MOST_TIES = 200


class Tally(NamedTuple):
    """Counts of trials."""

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
    def failed(self) -> int:
        return self.scored - self.passed

    @property
    def played(self) -> int:
        return self.scored + self.unscored

    @property
    def flaky(self) -> bool:
        return 0 < self.passed < self.scored

    def __str__(self) -> str:
        unscored = f" ({self.unscored:,} unscored)" * bool(self.unscored)
        return f"{self.passed:,} of {self.scored:,}{unscored}"


class Pair(NamedTuple):
    """One scenario in two runs."""

    old: Tally
    new: Tally

    @property
    def unsteady(self) -> bool:
        """It has both a pass and a failure. Only then could luck have dealt them differently."""
        return 0 < self.old.passed + self.new.passed < self.old.scored + self.new.scored


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def pass_rate(scenarios: Iterable[Tally]) -> Estimate | None:
    """The pass rate with Wilson's interval, widened because a scenario's trials are alike."""
    tallies = [tally for tally in scenarios if tally.scored]
    if not tallies:
        return None
    rate, size = Tally.total(tallies).rate, _effective_size(tallies)
    pull = _Z_95**2 / size
    centre = (rate + pull / 2) / (1 + pull)
    margin = _Z_95 * math.sqrt((rate * (1 - rate) + pull / 4) / size) / (1 + pull)
    return Estimate(rate, max(0.0, centre - margin), min(1.0, centre + margin))


def _effective_size(tallies: Sequence[Tally]) -> float:
    """How many independent trials would give an estimate as precise as these do."""
    total, scenarios = Tally.total(tallies), len(tallies)
    if scenarios == 1:
        return total.scored
    if not total.flaky:
        # Nothing shows how alike a scenario's trials are, so assume the worst.
        return scenarios
    spread = sum((tally.passed - total.rate * tally.scored) ** 2 for tally in tallies)
    variance = spread / total.scored**2 * scenarios / (scenarios - 1)
    size = total.rate * (1 - total.rate) / variance if variance else math.inf
    return min(max(size, scenarios), total.scored)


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
    return _chances(old, new).at_most[new.passed]


def chance_of_worst_drop(pairs: Iterable[Pair], chance: float, ties: int) -> float:
    """How often luck gives `ties` drops as unlikely as `chance`, or any that is less likely."""
    # The chance that no drop so far is less likely, by how many are just as unlikely.
    milder = [1.0] + [0.0] * (min(ties, _MOST_TIES) - 1)
    for old, new in pairs:
        possible = _chances(old, new).at_most
        worse = max((each for each in possible if each < chance), default=0.0)
        equal = chance - worse if chance in possible else 0.0
        if worse or equal:
            milder = [
                same * (1 - worse - equal) + one_fewer * equal
                for same, one_fewer in zip(milder, [0.0, *milder], strict=False)
            ]
    return 1 - math.fsum(milder)


def chance_of_total_drop(pairs: Iterable[Pair]) -> float:
    """How often luck alone leaves the new run this few passes, over all scenarios together."""
    unsteady = [pair for pair in pairs if pair.unsteady]
    passes = sum(pair.new.passed for pair in unsteady)
    mean = variance = 0.0
    for old, new in unsteady:
        both = Tally(old.passed + new.passed, old.scored + new.scored)
        mean += new.scored * both.rate
        variance += old.scored * new.scored * both.rate * (1 - both.rate) / (both.scored - 1)
    if variance > _LARGEST_EXACT_VARIANCE:
        return NormalDist(mean, math.sqrt(variance)).cdf(passes + 0.5)
    # The chance of each total so far. A total above `passes` can never come down to it.
    totals = [1.0]
    for old, new in unsteady:
        steps = _chances(old, new).exactly
        grown = [0.0] * min(len(totals) + len(steps) - 1, passes + 1)
        for added, step in enumerate(steps):
            if step:
                for at, chance in zip(range(added, len(grown)), totals, strict=False):
                    grown[at] += chance * step
        totals = grown
    return math.fsum(totals)


@cache
def failures_to_rule_out_luck(passes: int, share: float) -> int:
    """The fewest failures after `passes` passes that are rarer than `share` at any pass rate."""

    def likeliest(failures: int) -> float:
        rate = passes / (passes + failures)
        return rate**passes * (1 - rate) ** failures

    return next(failures for failures in count(1) if likeliest(failures) <= share)


class _Chances(NamedTuple):
    """The chance that luck deals the new run 0, 1, 2… of a scenario's passes."""

    exactly: list[float]
    at_most: list[float]


def _chances(old: Tally, new: Tally) -> _Chances:
    return _hypergeometric(old.scored, new.scored, old.passed + new.passed)


@cache
def _hypergeometric(old_scored: int, new_scored: int, passes: int) -> _Chances:
    """Each chance is one division of integers, so equal chances are equal floats."""
    ways = [
        math.comb(new_scored, dealt) * math.comb(old_scored, passes - dealt)
        for dealt in range(min(new_scored, passes) + 1)
    ]
    total = sum(ways)
    return _Chances([each / total for each in ways], [each / total for each in accumulate(ways)])


def percentile(values: Sequence[float], share: float) -> float:
    """The smallest of the values that at least this share of them do not exceed."""
    return sorted(values)[math.ceil(share * len(values)) - 1]
