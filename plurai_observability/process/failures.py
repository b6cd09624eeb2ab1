"""Decides whose failure an exception from a hook is."""

from plurai_observability.integrations.providers import provider_failure
from plurai_observability.mocks.errors import (
    ProviderFault,
    causes_of,
    error_text,
    fault_from,
    last_frame,
)
from plurai_observability.mocks.integration import classify
from plurai_observability.mocks.session import HarnessFault, already_counted
from plurai_observability.process.frames import Raised
from plurai_observability.watcher.calls import CallStopped

_NESTED_LOOP = "asyncio.run() cannot be called from a running event loop"


class HookRaised(Exception):
    """Names the hook in which its `__cause__` arose, where that is not the agent's own turn."""


def raised(error: BaseException) -> Raised:
    """The frame that reports `error`. `counted` says that its fault has already been sent."""
    if isinstance(error, HookRaised) and error.__cause__:
        frame = raised(error.__cause__)
        frame["fault"].message += f" (in {error})"
        return frame
    provider_error = provider_failure(error)
    if isinstance(error, ProviderFault):
        fault = fault_from(error, "provider", str(error))
    elif isinstance(error, HarnessFault):
        fault = fault_from(error, "harness", str(error))
    elif _is_stop(error):
        fault = fault_from(error, "harness", "A model call was stopped.")
    elif provider_error is not None:
        fault = fault_from(error, "provider", error_text(provider_error))
    elif _is_nested_loop(error):
        remedy = "An async hook runs on the runner's event loop: await the coroutine instead."
        fault = fault_from(error, "harness", f"{_NESTED_LOOP}. {remedy}")
    else:
        fault = fault_from(error, "agent")
    kinds = [classify(cause) for cause in causes_of(error)]
    if kinds[0] == "missing_input":
        fault.cause = "missing_input"
    return Raised(
        op="raised",
        fault=fault,
        counted=already_counted(error) or _is_stop(error),
        step_limit="step_limit" in kinds,
    )


def _is_nested_loop(error: BaseException) -> bool:
    """Whether `asyncio.run` itself refused, which it does only inside a running loop."""
    if type(error) is not RuntimeError:
        return False
    frame = last_frame(error)
    return frame is not None and (frame.f_globals.get("__name__"), frame.f_code.co_qualname) == (
        "asyncio.runners",
        "run",
    )


def _is_stop(error: BaseException) -> bool:
    """Whether the watcher stopped the agent, which it does only once it has reported why."""
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(CallStopped) is not None
    return isinstance(error, CallStopped)
