"""Runs a `python:` eval on its own thread and on its own copy of the trial."""

import asyncio
import copy
import inspect
from collections.abc import Awaitable, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any, TypeVar

from plurai_observability.evals import modules as eval_modules
from plurai_observability.evals.evidence import Evidence, all_said
from plurai_observability.evals.modules import EvalModules, in_background
from plurai_observability.evals.spec import Eval
from plurai_observability.evals.verdict import Undecided, failed_assertion, to_verdict
from plurai_observability.records.trials import Verdict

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
        turns = self._intact(self._evidence.turns)
        if self._evidence.visible_tools is not None:
            return [_WithHiddenCalls(self, asdict(turn)) for turn in turns]
        return [
            Fields(asdict(turn), tool_calls=[c for c in self.tool_calls if c["turn"] == turn.index])
            for turn in turns
        ]

    @cached_property
    def replies(self) -> list[str]:
        return list(self._intact(self._evidence.replies))

    @cached_property
    def said(self) -> list[str]:
        """Every text that the user was shown, of which `replies` has only each turn's last."""
        return self._intact([text for t in self._evidence.turns for text in all_said(t) if text])

    @cached_property
    def tool_calls(self) -> list[Fields]:
        try:
            self._evidence.require_visible()
        except Undecided as reason:
            self._undecided = reason
            raise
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


class _WithHiddenCalls(Fields):
    """A turn of a service whose tool calls may not all be seen. Reading them decides nothing."""

    def __init__(self, trial: Trial, fields: dict[str, Any]) -> None:
        super().__init__(fields, tool_calls=None)
        self._trial = trial

    def __getitem__(self, name: str) -> Any:
        return self._trial.tool_calls if name == "tool_calls" else super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


async def run_python_eval(spec: Eval, evidence: Evidence, modules: EvalModules | None) -> Verdict:
    """Raises `Undecided`."""
    if modules is None:
        raise Undecided("A python eval needs a bench, whose folder holds its module.")
    trial = Trial(evidence)
    running = asyncio.wrap_future(in_background(lambda: _call(spec, trial, modules)))
    try:
        verdict = await asyncio.wait_for(running, eval_modules.TIMEOUT_SECONDS)
    except TimeoutError:
        raise Undecided(
            f"{spec['python']} gave no answer in {eval_modules.TIMEOUT_SECONDS:g} s."
        ) from None
    if trial._undecided:
        raise trial._undecided
    return verdict


def _call(spec: Eval, trial: Trial, modules: EvalModules) -> Verdict:
    reference = spec["python"]
    try:
        answer = modules.function(reference)(trial, **copy.deepcopy(spec.get("args", {})))
        if inspect.isawaitable(answer):
            # On this thread's own loop, since an async function can block too.
            answer = asyncio.run(_awaited(answer))
        verdict = to_verdict(spec["name"], answer, spec.get("threshold", 1.0))
    except AssertionError as error:
        return failed_assertion(spec["name"], error)
    except Undecided:
        raise
    except BaseException as error:
        raise Undecided(f"{reference} raised {modules.explain(error)}") from None
    if verdict.comment and not isinstance(answer, Verdict):
        verdict.comment = f"{reference} {verdict.comment}"
    return verdict


async def _awaited(answer: Awaitable[Any]) -> Any:
    return await answer
