"""Checks data against its format, and words what pydantic finds for the file's writer."""

from functools import cached_property
from types import NoneType
from typing import Any, Generic, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from plurai_observability.evals.faults import Inject
from plurai_observability.evals.mistakes import Steps
from plurai_observability.simulation.files import hints
from plurai_observability.simulation.files.formats import ScriptTurn
from plurai_observability.simulation.files.mistakes import MAX_REPORTED, FileLocation
from plurai_observability.util.wording import brief, suggest

T = TypeVar("T")
# How pydantic begins the name of a union's member that is no collection.
_PLAIN_MEMBERS = ("str", "int", "constrained-", "literal")
_WANTED = {
    "string": "text",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "list": "a list, such as [a, b]",
    "dict": "a map of keys and values",
    "dataclass": "a map of keys and values",
}


class Schema(Generic[T]):
    def __init__(self, hint: Any, extra: Literal["forbid"] | None = None) -> None:
        self.hint = hint
        self._extra = extra

    @cached_property
    def adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.hint)

    def check(self, data: Any, location: FileLocation, steps: Steps = ()) -> T | None:
        """None when mistakes were reported."""
        try:
            return self.adapter.validate_python(data, extra=self._extra)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        # Unknown keys first: a misspelt one explains the missing one.
        errors.sort(key=lambda error: error["type"] == "missing")
        reported = set()
        for error in errors:
            if len(location.found) > MAX_REPORTED:
                break
            # A value that fits no member of a union has an error for each.
            if (located := _locate(error["loc"], self.hint, data)) and located[0] not in reported:
                path, holder = located
                reported.add(path)
                location.report(steps + path, _explain(error, path, holder))
        return None


def _locate(location: Steps, hint: Any, data: Any) -> tuple[Steps, Any] | None:
    """An error's steps and the hint of what holds its value.

    A value that may be plain or a collection fails as both. None for the one that was not meant.
    """
    steps: list[str | int] = []
    holder = hint
    remaining = iter(location)
    for step in remaining:
        if sum(option is not NoneType for option in hints.options(hint)) > 1:
            if str(step).startswith(_PLAIN_MEMBERS) == isinstance(data, dict | list):
                return None
            if (following := next(remaining, None)) is None:
                break
            step = following
        steps.append(step)
        holder, hint = hint, hints.inside(hint, step)
        data = data.get(step) if isinstance(data, dict) else data[step]
    return tuple(steps), holder


def _explain(error: ErrorDetails, steps: Steps, holder: Any) -> str:
    kind, value = error["type"], error["input"]
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        remedy = suggest(str(steps[-1]), hints.keys_of(holder))
        if ScriptTurn in hints.options(holder):
            remedy = f"If this is what the user says, put the whole line in quotes. {remedy}"
        return f"unknown key. {remedy}"
    if kind == "missing":
        return "is missing. Add it."
    if kind in ("too_short", "string_too_short") or value is None:
        return "is empty. Fill it in, or remove it."
    if holder is Inject and steps[-1] == "model":
        return f"must be an HTTP status from 400 to 599, or timeout, not {brief(value, 60)}."
    if kind == "value_error":
        return f"{error['ctx']['error']}."
    if wanted := _WANTED.get(kind.partition("_")[0]):
        remedy = " Put it in quotes." if wanted == "text" else ""
        return f"must be {wanted}, not {brief(value, 60)}.{remedy}"
    return f"{error['msg'].replace('Input should', 'must')}, not {brief(value, 60)}."
