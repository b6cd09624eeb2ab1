"""Seeded comparisons between imaginary agents, each of which is a chance for every scenario.

    python -m tests.reports.simulation AIRLINE_DIR

prints the table in docs/ci.md. AIRLINE_DIR holds `gpt-4o-trajectories.json.gz` from tau-bench.
"""

import gzip
import json
import random
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from plurai_observability.reports.gate import Gate
from plurai_observability.reports.statistics import Tally


class Shares(NamedTuple):
    exit_1: float
    exit_3: float
    exit_1_confirmed: float
    more_trials: float
    """Confirming trials, as a share of the new run's."""


def play(dice, chances, trials):
    return {
        str(number): Tally(sum(dice.random() < chance for _ in range(trials)), trials)
        for number, chance in enumerate(chances)
    }


def simulate(agents, trials, comparisons):
    """`agents(dice)` gives the old agent's chances and the new agent's, for one comparison."""
    dice = random.Random(1)
    failed = undecided = confirmed = extra = 0
    for _ in range(comparisons):
        old, new = agents(dice)
        gate = Gate(play(dice, old, trials), play(dice, new, trials), planned=(trials, trials))
        played = dict(gate.confirming)
        if gate.failure():
            failed += 1
        elif gate.doubts():
            undecided += 1
            while wanted := gate.confirm(played):
                for name, size in wanted.items():
                    (batch,) = play(dice, [new[int(name)]], size).values()
                    played[name] = Tally.total([played[name], batch])
            assert gate.failure() or not gate.doubts(), "confirming left the gate undecided"
        confirmed += bool(gate.failure())
        extra += Tally.total(played.values()).scored / (trials * len(new))
    return Shares(*(each / comparisons for each in (failed, undecided, confirmed, extra)))


def fixed(old, new=None):
    return lambda dice: (old, new or old)


def airline_outcomes(folder):
    """Whether each recorded trial passed, for each task, in the order of the trials."""
    recordings = json.loads(gzip.decompress((folder / "gpt-4o-trajectories.json.gz").read_bytes()))
    outcomes = defaultdict(list)
    for recording in sorted(recordings, key=lambda each: (each["task_id"], each["trial"])):
        outcomes[recording["task_id"]].append(recording["reward"] == 1)
    return list(outcomes.values())


def airline(outcomes, *, break_one_that_passed=None, scale=1.0):
    """Four recordings leave a task's chance uncertain, so each comparison draws it afresh.

    The draw is from Jeffreys' posterior. `break_one_that_passed` is the fewest recorded passes of
    the task that the new agent never passes.
    """

    def agents(dice):
        old = [
            dice.betavariate(each.count(True) + 0.5, each.count(False) + 0.5) for each in outcomes
        ]
        new = [chance * scale for chance in old]
        if least := break_one_that_passed:
            new[dice.choice([n for n, each in enumerate(outcomes) if sum(each) >= least])] = 0.0
        return old, new

    return agents


def table(outcomes, comparisons):
    one_break = [1.0] * 48 + [0.0] * 2, [1.0] * 47 + [0.0] * 3
    steady_breaks, good_breaks = (airline(outcomes, break_one_that_passed=n) for n in (4, 3))
    rows = [
        ("Airline, unchanged", airline(outcomes), (1, 3, 8)),
        ("Airline, a task that passed 4 of 4 breaks", steady_breaks, (3, 8)),
        ("Airline, a task that passed 3 or 4 of 4 breaks", good_breaks, (3,)),
        ("Airline, every chance halved", airline(outcomes, scale=0.5), (3,)),
        ("95%, unchanged", fixed([0.95] * 50), (3,)),
        ("50%, unchanged", fixed([0.5] * 50), (3,)),
        ("10%, unchanged", fixed([0.1] * 50), (3,)),
        ("95%, one scenario breaks", fixed([0.95] * 50, [0.0] + [0.95] * 49), (3,)),
        ("From 95% to 75%", fixed([0.95] * 50, [0.75] * 50), (3,)),
        ("Deterministic, two fail already, one breaks", fixed(*one_break), (1,)),
    ]  # fmt: skip
    yield "| Agent | Trials | Exit 1 | Exit 3 | Exit 1 with `--confirm` | More trials |"
    yield "|---|---|---|---|---|---|"
    for name, agents, counts in rows:
        for trials in counts:
            shares = simulate(agents, trials, comparisons)
            yield f"| {name} | {trials} | {' | '.join(f'{each:.1%}' for each in shares)} |"


if __name__ == "__main__":
    print(*table(airline_outcomes(Path(sys.argv[1])), 2000), sep="\n")
