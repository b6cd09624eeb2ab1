"""How an episode is cut off from deep within a step or a model call."""

from plurai_observability.environments.policy import StopReason
from plurai_observability.records.events import FaultEvent


class Stopped(Exception):
    """The Harness does not get another word. Without a fault, the episode is still scored."""

    def __init__(self, reason: StopReason, fault: FaultEvent | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.fault = fault
