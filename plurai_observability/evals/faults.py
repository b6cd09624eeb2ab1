"""What an entry of `inject` may hold, in a bench's scenario or a Benchmark's Task."""

import re
from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from plurai_observability.evals.checks.unmatchable import field_flaws
from plurai_observability.evals.mistakes import Mistakes, matcher_mistakes
from plurai_observability.evals.spec import ExpectedFields, Name, Result, closed
from plurai_observability.records.scenarios import Injection

_EXCEPTION_REFERENCE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*|\w+")
_MODEL_FAULT_KEYS = ("model", "call", "optional")


@closed
class Inject(TypedDict, total=False):
    """A fault in a tool (an error, a delay in seconds or a replaced result) or in the model."""

    tool: Name
    model: Annotated[int, Field(ge=400, le=599)] | Literal["timeout"]
    args: ExpectedFields
    call: Annotated[int, Field(ge=1)]
    optional: bool
    error: Name
    raises: Name
    delay: Annotated[float, Field(ge=0, le=86_400)]
    result: Result
    when: Literal["before", "after"]


def to_injection(fault: Inject) -> Injection:
    return Injection(**fault, replaces_result="result" in fault)


def fault_mistakes(fault: Inject) -> Mistakes:
    """For an entry whose keys have the right types."""
    if "model" in fault:
        for key in fault:
            if key not in _MODEL_FAULT_KEYS:
                yield (key,), "is for a tool's fault, and does not go with model. Remove it."
        return
    if "tool" not in fault:
        yield ("tool",), "is missing. Add it, or model for a fault in the agent's model."
    elif "result" in fault and (other := next((k for k in ("error", "raises") if k in fault), "")):
        yield (), f"has both {other} and result. Keep one."
    elif not any(key in fault for key in ("error", "raises", "result", "delay")):
        yield (), "changes nothing. Add error, raises, delay or result."
    if "raises" in fault and not _EXCEPTION_REFERENCE.fullmatch(fault["raises"]):
        yield ("raises",), "must be module:Class, such as shop.errors:OutOfStock."
    yield from matcher_mistakes(fault.get("args"), ("args",))
    # Any other fault that never strikes leaves its trial unscored, which shows the mistake.
    if fault.get("optional") and (flaw := next(field_flaws(fault.get("args", {}), [], "args"), "")):
        yield ("args",), f"could never match. {flaw}"
