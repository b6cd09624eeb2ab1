"""The exceptions with which a harness says whose failure it is."""

import sys
import time
from types import FrameType

from plurai_observability.records.events import FaultEvent, Owner
from plurai_observability.records.values import clean_text, describe
from plurai_observability.world import active

_PACKAGE = __name__.partition(".")[0]


class HarnessFault(Exception):
    """The harness itself refuses, so the trial is `not_valid` and not scored against the agent.

    It counts from the moment it is constructed, even if the agent catches it.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self._counted_by = active.session()
        if self._counted_by is not None:
            fault = FaultEvent(
                owner="harness",
                message=clean_text(Exception.__str__(self)) or type(self).__name__,
                error_type=type(self).__name__,
                traceback=_format_stack(sys._getframe(1)),
                at=time.time(),
            )
            self._counted_by.report(fault)

    def __reduce__(self) -> tuple[type["HarnessFault"], tuple[object, ...]]:
        # A session cannot be copied or pickled.
        return type(self), self.args


class AgentFault(Exception):
    """The agent's own code failed where no Python frame shows it. The trial is `agent_raised`."""


def already_counted(error: BaseException) -> bool:
    """False for a HarnessFault that was made outside this trial, at import say."""
    counted_by = getattr(error, "_counted_by", None) if isinstance(error, HarnessFault) else None
    return counted_by is not None and counted_by is active.session()


def error_text(error: BaseException) -> str:
    try:
        text = clean_text(str(error))
    except Exception:
        text = describe(error)
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def fault_from(error: BaseException, owner: Owner, message: str = "") -> FaultEvent:
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_next and _is_ours(frames.tb_frame):
        frames = frames.tb_next
    return FaultEvent(
        owner=owner,
        message=clean_text(message) or error_text(error),
        error_type=type(error).__name__,
        traceback=clean_text("".join(traceback.format_exception(type(error), error, frames))),
        at=time.time(),
    )


def _format_stack(frame: FrameType) -> str:
    import traceback

    frames = [entry for entry in traceback.walk_stack(frame) if not _is_ours(entry[0])]
    lines = traceback.StackSummary.extract(reversed(frames)).format()
    return clean_text("".join(["Constructed at (most recent call last):\n", *lines]))


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__package__")).startswith((_PACKAGE, "importlib"))
