"""How an episode is cut off from deep within a step or a model call."""

from plurai_observability.environments.policy import StopReason
from plurai_observability.records.events import FaultEvent


class EpisodeStopped(Exception):
    """Ends an episode at once, with no reply to the Harness. Without a fault it is still scored."""

    def __init__(self, reason: StopReason, fault: FaultEvent | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.fault = fault
