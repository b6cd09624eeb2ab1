"""`budget`: checks what the agent used. Our own models and a provider's failures never count."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from plurai_observability.evals.checks.failure import Failure, failure_of
from plurai_observability.evals.checks.tools import counted_calls, known_tools
from plurai_observability.evals.evidence import Evidence
from plurai_observability.evals.spec import Eval
from plurai_observability.evals.verdict import Undecided
from plurai_observability.records.events import ModelCall
from plurai_observability.util.matchers import difference, matches

_NO_CALLS = "no call to the agent's model was seen"


class _Use(NamedTuple):
    at_least: float
    gap: str = ""
    """Why the true amount may be higher."""


def budget(spec: Eval, evidence: Evidence) -> Failure | None:
    """A limit is exceeded as soon as the measured part is over it, whatever is not measured."""
    limits: Mapping[str, Any] = spec["budget"]
    used = {name: _MEASURES[name](evidence) for name in limits}
    failure = failure_of(
        Failure(
            f"{name}: expected at most {limits[name]:,}, got {round(use.at_least, 6):,}",
            [difference(name, {"$lte": limits[name]}, use.at_least)],
        )
        for name, use in used.items()
        if not matches({"$lte": limits[name]}, use.at_least)
    )
    for name, use in used.items():
        if use.gap and failure is None:
            raise Undecided(f"The budget of {name} was not measured: {use.gap}.")
    return failure


def _all_calls(evidence: Evidence) -> list[ModelCall]:
    return [call for turn in evidence.turns for call in turn.model_calls if call.role == "agent"]


def _sum(evidence: Evidence, amount: Callable[[ModelCall], float | None], gap: str) -> _Use:
    # A call that gave no answer is not charged for.
    amounts = [amount(call) for call in _all_calls(evidence) if not (call.error or call.injected)]
    total = sum(filter(None, amounts))
    if not _all_calls(evidence):
        return _Use(total, _NO_CALLS)
    return _Use(total, gap if None in amounts else "")


def _tokens(evidence: Evidence) -> _Use:
    def tokens(call: ModelCall) -> float | None:
        if call.input_tokens is None or call.output_tokens is None:
            return None
        return call.input_tokens + call.output_tokens

    return _sum(evidence, tokens, "a call of the agent's model reported no usage")


def _cost(evidence: Evidence) -> _Use:
    gap = "a call of the agent's model has no usage or no known price"
    return _sum(evidence, lambda call: call.cost, gap)


def _seconds(evidence: Evidence) -> _Use:
    total = sum(turn.ended_at - turn.started_at for turn in evidence.turns)
    total -= sum(c.ended_at - c.started_at for c in evidence.tool_calls if c.mode == "model")
    total -= sum(_seconds_lost(turn.model_calls) for turn in evidence.turns)
    is_replay = any(call.replayed for call in _all_calls(evidence))
    return _Use(max(total, 0), "the model's answers were replayed" if is_replay else "")


def _seconds_lost(calls: list[ModelCall]) -> float:
    """From the start of each call that failed at the provider to the start of the next try."""
    lost = counted_until = 0.0
    for failed in filter(_failed_at_the_provider, calls):
        later = (call.started_at for call in calls if call.started_at >= failed.ended_at)
        until = max(min(later, default=failed.ended_at), counted_until)
        lost += until - max(failed.started_at, counted_until)
        counted_until = until
    return lost


def _failed_at_the_provider(call: ModelCall) -> bool:
    """An injected failure does count, since how often the agent tries again is what it tests."""
    return call.error_owner == "provider" and not call.injected


def _model_calls(evidence: Evidence) -> _Use:
    calls = _all_calls(evidence)
    count = sum(not _failed_at_the_provider(call) for call in calls)
    return _Use(count, "" if calls else _NO_CALLS)


def _tool_calls(evidence: Evidence) -> _Use:
    is_seen = known_tools(evidence) or evidence.bench_tools is None or _all_calls(evidence)
    gap = "" if is_seen else "the bench knows no tool, and no call of any kind was seen"
    if evidence.visible_tools is not None:
        gap = "the service may have called tools unseen"
    return _Use(len(counted_calls(evidence.tool_calls)), gap)


_MEASURES: dict[str, Callable[[Evidence], _Use]] = {
    "tokens": _tokens,
    "cost": _cost,
    "seconds": _seconds,
    "model_calls": _model_calls,
    "tool_calls": _tool_calls,
}
