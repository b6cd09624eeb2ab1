"""The scores that summarise a trial, and pass^k over a run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import comb

from plurai_observability.records.events import Event, ToolEvent, TurnEvent
from plurai_observability.records.trials import SCORED, Status, TrialResult

BUILT_IN_METRICS = ("passed", "turns", "tool_errors", "latency_seconds", "tokens")
"""No eval may take one of these names: platforms keep one score per name."""


@dataclass(frozen=True)
class RollupMetric:
    """One score row of a trial.

    An eval or the overall pass has a `score` from 0 to 1 and a word as its `value`.
    A measurement has the same number in both.
    """

    key: str
    score: float
    comment: str = ""
    value: float | str = ""


def rollup(events: Sequence[Event], result: TrialResult) -> list[RollupMetric]:
    """A row per decided eval, then overall pass, turns, tool errors, latency and tokens.

    An unscored trial has no rows: a 0 from it would drag down the platform's averages.
    """
    if not result.scored:
        return []
    rows = [
        RollupMetric(v.name, v.score, v.comment, "pass" if v.passed else "fail")
        for v in result.verdicts
        if v.score is not None
    ]
    turns = [event for event in events if isinstance(event, TurnEvent)]
    errors = [e.tool for e in events if isinstance(e, ToolEvent) and e.failed]
    passed = float(result.status == "passed")
    rows += [
        RollupMetric("passed", passed, result.reason, result.status),
        _measurement("turns", len(turns)),
        _measurement("tool_errors", len(errors), ", ".join(dict.fromkeys(errors))),
        _measurement("latency_seconds", agent_seconds(events), "The agent's time over all turns."),
    ]
    if (tokens := agent_tokens(events)) is not None:
        rows.append(_measurement("tokens", tokens, "The agent's input and output tokens."))
    return rows


def agent_seconds(events: Sequence[Event]) -> float:
    """The turns' time, less the time in which a model of ours was playing a tool."""
    seconds = sum(e.ended_at - e.started_at for e in events if isinstance(e, TurnEvent))
    counted_until = 0.0
    for call in events:
        if isinstance(call, ToolEvent) and call.mode == "model" and call.ended_at > counted_until:
            seconds -= call.ended_at - max(call.started_at, counted_until)
            counted_until = call.ended_at
    return round(max(seconds, 0.0), 6)


def agent_tokens(events: Sequence[Event]) -> int | None:
    """None when no model call reported its usage."""
    counts = [
        count
        for event in events
        if isinstance(event, TurnEvent)
        for call in event.model_calls
        for count in (call.input_tokens, call.output_tokens)
        if count is not None
    ]
    return sum(counts) if counts else None


def pass_hat_k(tallies: Iterable[tuple[int, int]]) -> dict[int, float]:
    """The chance that k trials of a scenario all pass, from each one's (passed, scored)."""
    chances: dict[int, list[float]] = {}
    for passed, scored in tallies:
        for k in range(1, scored + 1):
            chances.setdefault(k, []).append(comb(passed, k) / comb(scored, k))
    return {k: sum(values) / len(values) for k, values in sorted(chances.items())}


def run_results(outcomes: Iterable[tuple[str, Status]]) -> dict[str, float]:
    """The figures of an experiment, from the scenario and status of each of its trials."""
    listed = list(outcomes)
    scored = Counter(scenario for scenario, status in listed if status in SCORED)
    passed = Counter(scenario for scenario, status in listed if status == "passed")
    chances = pass_hat_k((passed[scenario], count) for scenario, count in scored.items())
    results: dict[str, float] = {}
    if scored:
        results["pass_rate"] = round(passed.total() / scored.total(), 4)
        results |= {f"pass^{k}": round(chance, 4) for k, chance in chances.items()}
    if listed:
        results["trials_passed"] = passed.total()
        results["trials_scored"] = scored.total()
        results["trials_unscored"] = len(listed) - scored.total()
    return results


def _measurement(key: str, amount: float, comment: str = "") -> RollupMetric:
    return RollupMetric(key, float(amount), comment, float(amount))
