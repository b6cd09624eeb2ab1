"""Decides whose failure an exception from a hook is."""

from plurai_observability.integrations.providers import provider_failure
from plurai_observability.mocks.errors import causes_of, error_text, fault_from, last_frame
from plurai_observability.mocks.integration import classify
from plurai_observability.mocks.session import HarnessFault, already_counted
from plurai_observability.process.frames import Raised

_NESTED_LOOP = "asyncio.run() cannot be called from a running event loop"


def raised(error: BaseException) -> Raised:
    """The frame that reports `error`. `counted` says that its fault has already been sent."""
    provider_error = provider_failure(error)
    if isinstance(error, HarnessFault):
        fault = fault_from(error, "harness", str(error))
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
        op="raised", fault=fault, counted=already_counted(error), step_limit="step_limit" in kinds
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
