"""Decides from a turn's model calls whether a provider, and not the agent, spoilt that turn."""

from collections.abc import Sequence

from plurai_observability.records.events import FaultEvent, ModelCall


def last_failure(calls: Sequence[ModelCall]) -> ModelCall | None:
    """A call that failed at the provider, after whose end the agent began no other.

    A retry or a fallback begins after the failure, and the blame then rests on how that one went.
    A call that merely ran beside the failed one does not make up for it.
    """
    last_start = max((call.started_at for call in calls), default=0.0)
    failed = (call for call in reversed(calls) if call.error_owner == "provider")
    return next((call for call in failed if call.ended_at >= last_start), None)


def failure_fault(calls: Sequence[ModelCall]) -> FaultEvent | None:
    """An injected failure is left out: how the agent copes with it is what the scenario tests."""
    call = last_failure(calls)
    if call is None or call.injected:
        return None
    message = f"The turn's last call to {call.model or 'its model'} failed. {call.error}"
    return FaultEvent(owner="provider", message=message, at=call.ended_at)


def waiting_fault(calls: Sequence[ModelCall], now: float, limit: float) -> FaultEvent | None:
    """For a turn that ran out of time. A call that has not ended has an `ended_at` of 0.

    An agent that loops is nearly always inside some call, but never inside one for long. So the
    provider is blamed only for time that brought no answer, and only if that was half of `limit`.
    """
    lost, lost_since, model = 0.0, None, None
    for call in calls:
        if not call.ended_at and now - call.started_at >= limit / 2:
            lost_since, model = min(call.started_at, lost_since or now), call.model
            break
        if not call.ended_at or (call.error_owner == "provider" and not call.injected):
            lost_since, model = lost_since or call.started_at, call.model
        elif lost_since is not None:
            lost, lost_since = lost + call.started_at - lost_since, None
    lost += now - (lost_since or now)
    if lost < limit / 2:
        return failure_fault(calls)
    message = f"The turn ran out of time, after {lost:.3g} seconds with no answer from {model}."
    return FaultEvent(owner="provider", message=message, error_type="TimeoutError", at=now)
