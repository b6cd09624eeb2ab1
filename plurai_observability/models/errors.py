"""Why a model gave no usable answer. Each message names the cause and the remedy."""

import time

from plurai_observability.records.events import FaultEvent


class ModelError(Exception):
    def fault(self, doing: str, turn: int | None = None) -> FaultEvent:
        """Records the failure of a simulator, judge or played tool. It is never the agent's."""
        return FaultEvent(
            owner="provider" if isinstance(self, ProviderFailed) else "simulator",
            message=f"{doing}: {self}",
            turn=turn,
            error_type=type(self).__name__,
            at=time.time(),
        )


class ProviderFailed(ModelError):
    """A rate limit or an outage that outlasted the retries, or a refused key or model name."""


class RequestRefused(ModelError):
    """The provider works, and will not take this request: it is too long, for instance."""


class BadAnswer(ModelError):
    """The model refused, answered past the size limit, or kept answering in the wrong form."""


class NotRecorded(ModelError):
    """The cache that is being replayed has no answer to this request."""
