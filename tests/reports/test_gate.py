"""The gate's rules and its error rates, and the intervals' coverage, by seeded simulation."""

import random

import pytest

from plurai_observability.reports.gate import judge
from plurai_observability.reports.statistics import (
    Tally,
    chance_of_drop,
    paired_difference,
    pass_rate,
)

COMPARISONS = 2000


def tally(letters):
    return Tally(letters.count("P"), len(letters) - letters.count("U"), letters.count("U"))


def play(dice, chances, trials):
    return {
        str(number): Tally(sum(dice.random() < chance for _ in range(trials)), trials)
        for number, chance in enumerate(chances)
    }


def share_failing(old_chances, new_chances, trials, comparisons=COMPARISONS):
    dice = random.Random(1)
    gates = (
        judge(play(dice, old_chances, trials), play(dice, new_chances, trials), trials)
        for _ in range(comparisons)
    )
    return sum(gate.regressed for gate in gates) / comparisons


@pytest.mark.parametrize(("trials", "comparisons"), [(3, COMPARISONS), (5, 500), (20, 500)])
def test_fifty_unchanged_scenarios_fail_at_most_one_comparison_in_twenty(trials, comparisons):
    assert share_failing([0.95] * 50, [0.95] * 50, trials, comparisons) <= 0.05


def test_one_collapse_among_fifty_noisy_scenarios_always_fails():
    assert share_failing([1.0] + [0.95] * 49, [0.0] + [0.95] * 49, 3) == 1


def test_a_drop_spread_over_the_bench_is_nearly_always_caught():
    assert share_failing([0.95] * 50, [0.75] * 50, 3, 500) >= 0.95


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("PPP", "FFF", "regressed"),
        ("P", "F", "regressed"),
        ("PPPPP", "PFFFF", "regressed"),
        ("P" * 30, "PF" * 15, "regressed"),
        ("PPPU", "FFFU", "regressed"),
        ("PPP", "PFF", "suspect"),
        ("PPF", "FFF", "suspect"),
        ("PPP", "FUU", "suspect"),
        ("PUU", "FFF", "suspect"),
        ("PPP", "PUU", "unchanged"),
        ("PPP", "UUU", "no longer scored"),
        ("FFF", "UUU", "no longer scored"),
        ("PPP", "", "no longer scored"),
        ("UUU", "PPP", "newly scored"),
        ("UUU", "FFF", "newly scored"),
        ("UUU", "UUU", "never scored"),
        ("FFF", "PPP", "fixed"),
        ("FFF", "PUU", "flaky"),
        ("PFP", "PPP", "flaky"),
        ("PFP", "FPP", "flaky"),
        ("FFF", "FFF", "unchanged"),
    ],
)
def test_each_change_has_its_name(old, new, change):
    arguments = ({"s": tally(old)}, {"s": tally(new)}, len(old))
    gate = judge(*arguments)
    assert gate.changes == {"s": change}
    assert gate.regressed == (change == "regressed")
    assert judge(*arguments, strict=True).regressed == (change in ("regressed", "suspect"))


def test_the_formulas_give_their_known_values():
    one_trial_each = [tally("P")] * 8 + [tally("F")] * 2
    assert pass_rate(one_trial_each) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert chance_of_drop(tally("PPP"), tally("FFF")) == pytest.approx(1 / 20)
    assert chance_of_drop(tally("PPPF"), tally("PFFF")) == pytest.approx(17 / 70)
    assert pass_rate([tally("UU")]) is None


def test_repeating_a_deterministic_scenario_does_not_narrow_the_interval():
    once = pass_rate([tally("P")] * 8 + [tally("F")] * 2)
    often = pass_rate([tally("P" * 50)] * 8 + [tally("F" * 50)] * 2)
    assert often == pytest.approx(once)


def test_both_intervals_cover_the_truth_when_scenarios_differ_in_difficulty():
    dice = random.Random(2)
    rates = differences = 0
    for _ in range(1000):
        chances = [dice.betavariate(0.6, 0.4) for _ in range(30)]
        old, new = play(dice, chances, 4), play(dice, [each * 0.8 for each in chances], 4)
        rate = pass_rate(old.values())
        difference = paired_difference(zip(old.values(), new.values(), strict=True))
        rates += rate.low <= 0.6 <= rate.high
        differences += difference.low <= -0.12 <= difference.high
    assert 930 <= rates <= 985
    assert 930 <= differences <= 985
