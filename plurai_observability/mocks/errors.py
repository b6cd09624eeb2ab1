"""The mock engine's responses, and the exceptions with which a harness says whose failure it is."""

import errno
import time
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

from plurai_observability.records.config import ErrorChannel
from plurai_observability.records.events import FaultCause, FaultEvent, Owner
from plurai_observability.util.json import describe, escape_surrogates, to_jsonable, to_text

Response = dict[str, Any]

_CASES = {"error": "error_message", "refused": "engine_refusal", "handler_error": "handler_error"}


class MockToolError(Exception):
    """A mocked call failed. A handler raises it to fail on purpose.

    `case` is `error_message`, `engine_refusal`, `handler_error` or `drifted_status_with_content`.
    `response` is the response as served.
    """

    def __init__(self, message: str, case: str = "error_message", response: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.case = case
        self.response = response


Failure = Callable[[MockToolError], Any]
"""Builds the value that a tool returns for a failed call."""


def success(value: Any) -> Response:
    return {"status": "success", "content": value}


def failure(message: str, status: str = "error") -> Response:
    return {"status": status, "error_message": message}


def mock_result(response: Any, channel: ErrorChannel | None = None) -> Any:
    """The tool's value in a mock response. A failed call raises MockToolError.

    A failure that the tool reports through its value is returned, unless `channel` is `raises`.
    """
    if not isinstance(response, Mapping) or not isinstance(response.get("status"), str):
        return response
    status = response["status"]
    if status == "success":
        return response.get("content", response)
    if status == "error" and isinstance(error := response.get("error"), Mapping):
        if channel == "raises":
            raise MockToolError(
                to_text(to_jsonable(error.get("message", error))), response=response
            )
        return error
    if status in _CASES and "error_message" in response:
        raise MockToolError(str(response["error_message"]), _CASES[status], response)
    if "content" in response:
        message = to_text(to_jsonable(response["content"]))
        raise MockToolError(message, "drifted_status_with_content", response)
    return response


_PACKAGE = __name__.partition(".")[0]


class AgentFault(Exception):
    """The agent's own code failed where no Python frame shows it. The trial is `agent_raised`."""


class ProviderFault(Exception):
    """A model's provider failed where we cannot see it. The trial is `provider_failed`."""


def error_text(error: BaseException) -> str:
    try:
        text = escape_surrogates(str(error))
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
        message=escape_surrogates(message) or error_text(error),
        error_type=type(error).__name__,
        error_bases=[base.__name__ for base in type(error).__mro__[1:-2] if owner == "agent"],
        traceback=escape_surrogates(
            "".join(traceback.format_exception(type(error), error, frames))
        ),
        cause=_cause_of(error),
        at=time.time(),
    )


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error itself, and then each that it was raised from."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def last_frame(error: BaseException) -> FrameType | None:
    """The frame that raised it."""
    frames = error.__traceback__
    while frames and frames.tb_next:
        frames = frames.tb_next
    return frames.tb_frame if frames else None


def _cause_of(error: BaseException) -> FaultCause | None:
    for each in (*causes_of(error), error.__context__):
        if isinstance(each, OSError) and each.errno in (errno.ENOSPC, errno.EDQUOT):
            return "disk_full"
        if getattr(each, "sqlite_errorname", None) == "SQLITE_FULL":
            return "disk_full"
    return None


def format_stack(frame: FrameType) -> str:
    import traceback

    frames = [entry for entry in traceback.walk_stack(frame) if not _is_ours(entry[0])]
    lines = traceback.StackSummary.extract(reversed(frames)).format()
    return escape_surrogates("".join(["Constructed at (most recent call last):\n", *lines]))


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__package__")).startswith((_PACKAGE, "importlib"))


class UnknownSession(RuntimeError):
    """A mock service was asked about a session that it never started."""
