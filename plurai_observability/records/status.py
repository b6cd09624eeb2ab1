"""From faults and verdicts to a trial's status."""

from collections.abc import Sequence

from plurai_observability.records.events import FaultEvent, Owner
from plurai_observability.records.trials import Status, Verdict

# In order of precedence: a failure of the agent's counts only if nobody else's came with it.
_BY_OWNER: dict[Owner, Status] = {
    "harness": "not_valid",
    "simulator": "not_valid",
    "provider": "provider_failed",
    "agent": "agent_raised",
}


def deciding_fault(faults: Sequence[FaultEvent]) -> tuple[Status, FaultEvent]:
    order = list(_BY_OWNER)
    fault = min(faults, key=lambda fault: order.index(fault.owner))
    return _BY_OWNER[fault.owner], fault


def status_of_verdicts(verdicts: Sequence[Verdict]) -> tuple[Status, str]:
    """The status, and the reason for any but a pass."""
    outcomes: tuple[tuple[bool | None, Status], ...] = ((False, "failed"), (None, "not_measured"))
    for passed, status in outcomes:
        for verdict in verdicts:
            if verdict.passed is passed:
                return status, f"{verdict.name}: {verdict.comment}"
    if not verdicts:
        return "not_measured", "The scenario has no evals. Add one under evals:."
    return "passed", ""
