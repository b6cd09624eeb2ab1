"""Chooses which of a scenario's injected faults strike a call, and knows which never did."""

import importlib
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from plurai_observability.records.scenarios import Injection
from plurai_observability.util.json import to_text

_DEFAULT_MESSAGE = "The call failed."


class Injector:
    """For one trial or episode, from any thread.

    Each injection counts the calls that it is about: those to its tool that have its `args`, or
    the requests to the agent's model. Its `call` is a number in that count.
    """

    def __init__(self, injections: Sequence[Injection] = ()) -> None:
        self.injections = list(injections)
        self._counts = [0] * len(self.injections)
        self._struck: set[int] = set()
        self._lock = threading.Lock()

    def for_tool_call(self, tool: str, args: Mapping[str, Any]) -> list[Injection]:
        """Counts one call, and returns the injections that strike it. `args` is JSON data."""
        if not self.injections:
            return []
        concerned = [
            index
            for index, injection in enumerate(self.injections)
            if injection.model is None and injection.tool == tool and has_args(injection.args, args)
        ]
        due = self._count(concerned)
        self._struck.update(due)
        return [self.injections[index] for index in due]

    def for_model_request(self) -> Injection | None:
        """Counts one request to the agent's model, and returns the injection that answers it."""
        concerned = [i for i, each in enumerate(self.injections) if each.model is not None]
        if not (due := self._count(concerned)):
            return None
        # A request has one answer, and a fault for this very request goes before one for all.
        index = min(due, key=lambda index: self.injections[index].call is None)
        self._struck.add(index)
        return self.injections[index]

    def never_struck(self) -> list[str]:
        """Describes each injection that is not optional and has struck no call."""
        return [
            _describe(injection, self._counts[index])
            for index, injection in enumerate(self.injections)
            if index not in self._struck and not injection.optional
        ]

    def _count(self, concerned: list[int]) -> list[int]:
        with self._lock:
            for index in concerned:
                self._counts[index] += 1
            return [i for i in concerned if self.injections[i].call in (None, self._counts[i])]


def exception_for(injection: Injection) -> Exception:
    """Builds what `raises` names. Raises ValueError, with the remedy, if that cannot be done."""
    reference = injection.raises or ""
    module, _, path = reference.rpartition(":")
    try:
        build: Any = importlib.import_module(module or "builtins")
        for name in path.split("."):
            build = getattr(build, name)
    except Exception as error:
        raise ValueError(
            f"inject names {reference}, which cannot be imported: {error}. Write module:Class."
        ) from None
    try:
        built = build(injection.error or _DEFAULT_MESSAGE)
    except Exception as error:
        raise ValueError(
            f"inject names {reference}, which cannot be built from a message alone: {error}. "
            "Name a function that takes the message and returns the exception."
        ) from None
    if not isinstance(built, Exception):
        raise ValueError(f"inject names {reference}, which is no Exception. Name a class of one.")
    return built


def has_args(expected: Mapping[str, Any] | None, args: Mapping[str, Any]) -> bool:
    """Whether a call has the arguments that a fault or a recorded answer waits for."""
    if not expected:
        return True
    # Imported late, since every child loads this module and few faults have arguments.
    from plurai_observability.util.matchers import has_fields
    from plurai_observability.util.patterns import PatternTimeout

    try:
        return has_fields(expected, args)
    except PatternTimeout:
        # The fault never strikes, or the call has no answer. Either leaves the trial unscored.
        return False


def _describe(injection: Injection, calls: int) -> str:
    target = injection.tool if injection.model is None else "the agent's model"
    if injection.args:
        target += f" with {to_text(injection.args):.100}"
    if not calls:
        return f"the fault for {target}, of which no call was seen"
    times = "once" if calls == 1 else f"{calls} times"
    return f"the fault for call {injection.call or 1} to {target}, which was called {times}"
