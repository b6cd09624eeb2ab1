"""Runs a `python:` eval on its own thread and on its own copy of the trial."""

import asyncio
import copy
import inspect
import traceback
from collections.abc import Awaitable, Iterator, Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from plurai_observability.evals import modules as eval_modules
from plurai_observability.evals.evidence import Evidence, Undecided
from plurai_observability.evals.modules import EvalModules, in_background
from plurai_observability.evals.spec import Eval
from plurai_observability.util.json import describe, escape_surrogates

T = TypeVar("T")


class Fields(dict[str, Any]):
    """A record as the transcript has it, read as `call["tool"]` or as `call.tool`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"no field {name!r}; there are {', '.join(self)}")
        return self[name]


class Trial:
    """What a Python eval is given. Each part is copied when first read."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._undecided: Undecided | None = None

    @cached_property
    def turns(self) -> list[Fields]:
        return [
            Fields(asdict(turn), tool_calls=[c for c in self.tool_calls if c["turn"] == turn.index])
            for turn in self._intact(self._evidence.turns)
        ]

    @cached_property
    def replies(self) -> list[str]:
        return list(self._intact(self._evidence.replies))

    @cached_property
    def tool_calls(self) -> list[Fields]:
        return [Fields(asdict(call)) for call in self._intact(self._evidence.tool_calls)]

    @cached_property
    def world(self) -> Mapping[str, dict[str, Any]]:
        self._intact(self._evidence.world_changes)
        return self._evidence.world.state.entities

    @cached_property
    def world_changes(self) -> dict[str, Any]:
        return copy.deepcopy(self._intact(self._evidence.world.changes))

    def _intact(self, read: T) -> T:
        try:
            return self._evidence.intact(read)
        except Undecided as reason:
            # Remembered, because the function may catch it and go on to pass.
            self._undecided = reason
            raise


async def run_python_eval(spec: Eval, evidence: Evidence, modules: EvalModules) -> str:
    """What the function found wrong, or nothing for a pass. Raises `Undecided`."""
    trial = Trial(evidence)
    running = asyncio.wrap_future(in_background(lambda: _call(spec, trial, modules)))
    try:
        wrong = await asyncio.wait_for(running, eval_modules.TIMEOUT_SECONDS)
    except TimeoutError:
        raise Undecided(
            f"{spec['python']} gave no answer in {eval_modules.TIMEOUT_SECONDS:g} s."
        ) from None
    if trial._undecided:
        raise trial._undecided
    return wrong


def _call(spec: Eval, trial: Trial, modules: EvalModules) -> str:
    reference = spec["python"]
    try:
        answer = modules.function(reference)(trial, **copy.deepcopy(spec.get("args", {})))
        if inspect.isawaitable(answer):
            # On this thread's own loop, since an async function can block too.
            answer = asyncio.run(_awaited(answer))
        if _is_unclear(answer):
            raise Undecided(f"{reference} returned {describe(answer)[:100]}. Return True or False.")
        return (
            "" if answer else f"expected {reference} to return True, got {describe(answer)[:100]}"
        )
    except AssertionError as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}, line {frame.lineno}"
        return escape_surrogates(str(error))[:1000] or f"failed at {place}: {frame.line}"
    except Undecided:
        raise
    except BaseException as error:
        raise Undecided(f"{reference} raised {modules.explain(error)}") from None


async def _awaited(answer: Awaitable[Any]) -> Any:
    return await answer


def _is_unclear(answer: object) -> bool:
    """A forgotten return, or a reason, a pair or a grade that would pass for being truthy."""
    if isinstance(answer, float):
        return answer not in (0, 1)
    if isinstance(answer, str | tuple | dict):
        return bool(answer)
    return answer is None or isinstance(answer, Iterator) or inspect.isasyncgen(answer)
