"""Refuses, before the run, a Task's `evals` and `inject` that could never match or strike."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, cast

from plurai_observability.environments.checking import choices
from plurai_observability.environments.definitions import Task
from plurai_observability.evals.checks.tools import expected_calls
from plurai_observability.evals.given import problems_in_evals, problems_in_faults
from plurai_observability.evals.spec import Eval
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import describe, to_jsonable


def check_evals_and_faults(task: Task, actions: Collection[str], others: Collection[str]) -> None:
    """`actions` are the tool names of the Task's actions, and `others` those of the Harnesses."""
    evals, faults = _as_data(task.evals, task), _as_data(task.inject, task)
    problems = [*problems_in_evals(evals), *problems_in_faults(faults)]
    if not problems:
        problems += [p for spec in evals for p in _eval_problems(spec, task, [*actions, *others])]
        problems += [p for fault in faults for p in _fault_problems(fault, actions)]
    if problems:
        raise UsageError("\n  ".join([f"The Task {task.id!r} cannot be played:", *problems]))


def _as_data(given: Sequence[Mapping[str, Any]], task: Task) -> list[Any]:
    def refuse_code(value: object) -> None:
        # Turned into text, these would be compared as text.
        if callable(value) or isinstance(value, re.Pattern):
            raise UsageError(
                f"The evals and inject of the Task {task.id!r} take only data, and hold "
                f"{describe(value):.100}. Write a pattern or a class as text, and give a function "
                "to a Verifier."
            )

    json.dumps(given, default=refuse_code, skipkeys=True)
    return cast(list[Any], to_jsonable(given))


def _eval_problems(spec: Eval, task: Task, tools: Collection[str]) -> Iterator[str]:
    label = f"The eval {spec['name']!r}"
    if any(verifier.name == spec["name"] for verifier in task.verifiers):
        yield f"{label} has the name of a Verifier. Rename one."
    if spec.get("turn", 1) not in (1, -1):
        yield f"{label} names turn {spec['turn']}, and an episode is one turn. Remove `turn`."
    for call in expected_calls(spec):
        if call["tool"] not in tools:
            yield f"{label} names no tool: {call['tool']!r}. {choices(call['tool'], tools)}"
    apps = [app.name for app in task.environment.apps]
    for app, fields in (spec.get("world") or spec.get("world_changes") or {}).items():
        if app not in apps:
            yield f"{label} names no App: {app!r}. {choices(app, apps)}"
        elif fields is None:
            yield f"{label} expects the App {app!r} to be deleted. Give fields of its State."


def _fault_problems(fault: Mapping[str, Any], actions: Collection[str]) -> Iterator[str]:
    if "model" in fault:
        yield "inject cannot fail the Agent's model, which the runner would retry. Name an action."
    elif fault["tool"] not in actions:
        yield f"inject names no action: {fault['tool']!r}. {choices(fault['tool'], actions)}"
