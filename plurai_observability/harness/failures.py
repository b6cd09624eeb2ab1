"""Decides whose failure an exception from a hook is."""

from collections.abc import Iterator

from plurai_observability.harness.channel import Frame
from plurai_observability.records.provider_errors import provider_failure
from plurai_observability.world.faults import (
    HarnessFault,
    already_counted,
    error_text,
    fault_from,
)

_NESTED_LOOP = "asyncio.run() cannot be called from a running event loop"


def raised(error: BaseException) -> Frame:
    """The frame that reports `error`. `counted` says that its fault has already been sent."""
    provider_error = provider_failure(error)
    if isinstance(error, HarnessFault):
        fault = fault_from(error, "harness", str(error))
    elif provider_error is not None:
        fault = fault_from(error, "provider", error_text(provider_error))
    elif isinstance(error, RuntimeError) and error.args == (_NESTED_LOOP,):
        remedy = "An async hook runs on the runner's event loop: await the coroutine instead."
        fault = fault_from(error, "harness", f"{_NESTED_LOOP}. {remedy}")
    else:
        fault = fault_from(error, "agent")
    return {
        "op": "raised",
        "fault": fault,
        "counted": already_counted(error),
        "recursion": any(type(cause).__name__ == "GraphRecursionError" for cause in _chain(error)),
    }


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__
