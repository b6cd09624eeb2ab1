"""The gate's rules and its error rates, and the intervals' coverage, by seeded simulation."""

import math
import random
from itertools import combinations, product

import pytest

from plurai_observability.reports import statistics
from plurai_observability.reports.gate import Gate
from plurai_observability.reports.statistics import (
    Pair,
    Tally,
    chance_of_drop,
    chance_of_total_drop,
    chance_of_worst_drop,
    paired_difference,
    pass_rate,
)
from tests.reports.simulation import airline, airline_outcomes, fixed, play, simulate


def tally(letters):
    return Tally(letters.count("P"), len(letters) - letters.count("U"), letters.count("U"))


def gate_of(old, new, **options):
    """Each run is its scenarios' letters, such as "PPF PPP". The scenarios are named 0, 1, 2…"""
    runs = [run.split(" ") for run in (old, new)]
    tallies = [{str(n): tally(each) for n, each in enumerate(run)} for run in runs]
    return Gate(*tallies, planned=tuple(max(map(len, run)) for run in runs), **options)


def exit_of(gate):
    return 1 if gate.failure() else 3 if gate.doubts() else 0


@pytest.fixture
def outcomes(shared):
    return airline_outcomes(shared / "data/tau-bench/airline")


@pytest.mark.parametrize(("scenarios", "trials"), [(1, 1), (1, 3), (1, 25), (2, 3), (2, 6), (3, 3)])
def test_the_exact_chance_of_a_false_alarm_is_at_most_5_percent(scenarios, trials):
    """Goes through every outcome of a small bench, and every mix of these pass rates."""
    alarms = []
    for passes in product(range(trials + 1), repeat=2 * scenarios):
        old, new = ({n: Tally(p, trials) for n, p in enumerate(passes[at::2])} for at in (0, 1))
        if Gate(old, new, planned=(trials, trials)).failure():
            alarms.append(passes)
    for rates in product((0.1, 0.3, 0.5, 0.7, 0.9), repeat=scenarios):
        chances = [
            [math.comb(trials, p) * rate**p * (1 - rate) ** (trials - p) for p in range(trials + 1)]
            for rate in rates
        ]
        each = (math.prod(chances[at // 2][p] for at, p in enumerate(one)) for one in alarms)
        assert sum(each) <= 0.05


@pytest.mark.heavy
@pytest.mark.parametrize("trials", [1, 2, 3, 5, 10])
@pytest.mark.parametrize("scenarios", [4, 20])
def test_an_unchanged_agent_fails_at_most_one_comparison_in_twenty(scenarios, trials):
    for chance in (0.03, 0.1, 0.25, 0.5, 0.8, 0.95):
        shares = simulate(fixed([chance] * scenarios), trials, 500)
        assert shares.exit_1 <= shares.exit_1_confirmed <= 0.05, chance


def test_the_airline_agent_at_three_trials_meets_the_targets_with_confirm(outcomes):
    unchanged = simulate(airline(outcomes), 3, 600)
    broken = simulate(airline(outcomes, break_one_that_passed=4), 3, 600)
    assert unchanged.exit_1_confirmed <= 0.05
    assert broken.exit_1_confirmed >= 0.65
    assert max(unchanged.more_trials, broken.more_trials) <= 0.15


def test_no_split_of_the_recorded_airline_trials_is_a_regression(outcomes):
    for chosen in combinations(range(4), 2):
        old, new = (
            {n: Tally(sum(each[at] for at in half), 2) for n, each in enumerate(outcomes)}
            for half in (chosen, set(range(4)) - set(chosen))
        )
        assert Gate(old, new, planned=(2, 2)).failure() is None


def test_a_drop_spread_over_the_bench_is_nearly_always_caught():
    assert simulate(fixed([0.95] * 50, [0.75] * 50), 3, 200).exit_1 >= 0.95


@pytest.mark.parametrize(("failing", "broken"), [(0, 1), (0, 3), (12, 1), (2, 30)])
def test_one_trial_and_confirm_catch_a_deterministic_break(failing, broken):
    old = [0.0] * failing + [1.0] * (broken + 5)
    new = [0.0] * (failing + broken) + [1.0] * 5
    assert simulate(fixed(old, new), 1, 1).exit_1_confirmed == 1


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("PPP PPP FFF", "FFF PPP FFF", 1),
        ("PPP FFF FFF", "FFF PPP PPP", 1),
        ("PPP PPF PFP", "FFF PPP PFP", 1),
        ("PPP PPP PPF PFF", "FFF FFF PFF PPF", 1),
        ("PPP PPP PPP", "PFF PFF PFF", 1),
        ("PPP PPP PPP", "FFF PFF PPF", 1),
        ("PPP PPP PPP", "FFF FFF PPP", 1),
        ("PPPPPPPPP", "PPPFFFFFF", 1),
        ("PPP", "FFFF", 1),
        ("PPP PPF", "FFF PFF", 3),
        ("P P", "F P", 3),
        ("PP PP", "FF PP", 3),
        ("UUU UUU", "FFF FFF", 3),
        ("UUU UUU", "PPP PPP", 3),
        ("UUU PPP PPP PPP", "FFF PPP PPP PPP", 3),
        ("UUU PPP PPP PPP", "PPP PPP PPP PPP", 0),
        ("P" * 10 + " " + "P" * 10, "P" + "U" * 9 + " P" + "U" * 9, 3),
        ("PPP PPP PPP", "PPP  ", 3),
        ("PPP PPP", "PUU PPP", 0),
        ("PPP PPP", "PPP", 0),
        ("PPP", "PPP FFF", 0),
        ("PPPPPP", "P", 0),
    ],
)
def test_the_exit_follows_the_evidence(old, new, code):
    assert exit_of(gate_of(old, new)) == code


@pytest.mark.parametrize(("added", "code"), [("PPP", 0), ("PPF", 1), ("UUU", 3)])
def test_an_added_scenario_counts_on_request(added, code):
    assert exit_of(gate_of("PPP", f"PPP {added}", fail_on_added=True)) == code


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("PPP", "FFF", "regressed"),
        ("PPPPP", "PFFFF", "regressed"),
        ("P" * 30, "PF" * 15, "regressed"),
        ("PPPU", "FFFU", "regressed"),
        ("P", "F", "doubtful"),
        ("PPP", "FUU", "doubtful"),
        ("PUU", "FFF", "doubtful"),
        ("PPP", "PFF", "suspect"),
        ("PPF", "FFF", "suspect"),
        ("PPP", "PUU", "unchanged"),
        ("PPP", "UUU", "no longer scored"),
        ("FFF", "UUU", "no longer scored"),
        ("PPP", "", "not played"),
        ("UUU", "PPP", "newly scored"),
        ("UUU", "FFF", "newly scored"),
        ("UUU", "UUU", "never scored"),
        ("FFF", "PPP", "fixed"),
        ("F", "P", "fixed"),
        ("PFP", "PPP", "flaky"),
        ("PFP", "FPP", "flaky"),
        ("FFF", "FFF", "unchanged"),
    ],
)
def test_each_change_has_its_name(old, new, change):
    gate = gate_of(old, new)
    assert gate.changes == {"0": change}
    assert bool(gate.failure()) == (change == "regressed")
    dropped = change in ("regressed", "doubtful", "suspect")
    assert bool(gate_of(old, new, strict=True).failure()) == dropped


def test_confirming_trials_clear_with_one_pass_and_give_up_when_unscored():
    gate = gate_of("P P P", "F F P")
    assert gate.confirm({}) == {"0": 1, "1": 1}
    assert gate.confirm({"0": tally("FFP"), "1": tally("UU")}) == {"1": 1}
    assert gate.confirm({"1": tally("UUU")}) == {}
    assert gate.changes == {"0": "suspect", "1": "doubtful", "2": "unchanged"}
    assert exit_of(gate) == 3


def test_the_exact_tests_agree_with_dealing_out_every_arrangement():
    dice = random.Random(3)
    for _ in range(25):
        sizes = [(dice.randint(1, 4), dice.randint(1, 4)) for _ in range(3)]
        pairs = [Pair(*(Tally(dice.randint(0, n), n) for n in each)) for each in sizes]
        dealt = [[] for _ in pairs]
        for ways, (old, new) in zip(dealt, pairs, strict=True):
            for places in combinations(range(old.scored + new.scored), old.passed + new.passed):
                kept = sum(place < new.scored for place in places)
                ways.append(Pair(Tally(len(places) - kept, old.scored), Tally(kept, new.scored)))

        def worst(some):
            chances = [chance_of_drop(*pair) for pair in some]
            return min(chances), -chances.count(min(chances))

        def passes(some):
            return sum(pair.new.passed for pair in some)

        arrangements = list(product(*dealt))
        chance, ties = worst(pairs)
        for measure, found in (
            (worst, chance_of_worst_drop(pairs, chance, -ties)),
            (passes, chance_of_total_drop(pairs)),
        ):
            observed = measure(pairs)
            as_bad = sum(measure(each) <= observed for each in arrangements)
            assert found == pytest.approx(as_bad / len(arrangements))


def test_the_normal_curve_agrees_with_the_exact_sum_where_it_takes_over(monkeypatch):
    pairs = [Pair(tally("PPP"), tally("PPF"))] * 235 + [Pair(tally("PPF"), tally("PPP"))] * 185
    quick = chance_of_total_drop(pairs)
    monkeypatch.setattr(statistics, "_LARGEST_EXACT_VARIANCE", math.inf)
    assert quick == pytest.approx(chance_of_total_drop(pairs), abs=1e-4)
    assert 0.005 < quick < 0.01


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
