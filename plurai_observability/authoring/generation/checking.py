"""Checks a draft as a bench checks a hand-written scenario, and for a model's own mistakes."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from plurai_observability.authoring.generation.prompts import TOOL_FAULT
from plurai_observability.authoring.generation.subject import Subject
from plurai_observability.evals.checks.tools import expected_calls
from plurai_observability.simulation.files import rules
from plurai_observability.simulation.files.contents import ScenarioSet
from plurai_observability.simulation.files.formats import Scenario
from plurai_observability.simulation.files.mistakes import FileLocation
from plurai_observability.simulation.files.validation import Schema
from plurai_observability.util.wording import suggest

_SCENARIO = Schema[Scenario](Scenario)
_DRAFT = Path("draft")
_OPTIONAL = ("world", "agent_context", "now", "inject", "tags")
_SITUATION = ("user", "inputs", "world", "agent_context", "inject", "now")


def checked(answer: dict[str, Any], kind: str, subject: Subject) -> dict[str, Any]:
    """The scenario in a model's answer. Raises ValueError, worded for the model."""
    draft = {k: v for k, v in _unwrapped(answer).items() if v or k not in _OPTIONAL}
    location = FileLocation([], _DRAFT)
    scenario = _SCENARIO.check(draft, location)
    # The bench's rules import the module of a Python eval, and open the files that a user has.
    if scenario is not None and not (problems := list(_out_of_bounds(scenario))):
        scenario_set = ScenarioSet(id="draft", file=_DRAFT)
        rules.check_scenario(subject.bench, scenario_set, scenario, location)
        rules.check_rows(subject.bench, scenario.get("world", {}), {}, location, ("world",))
        problems = list(_unsound(scenario, kind, subject))
    found = [mistake.removeprefix(str(_DRAFT)).lstrip(",: ") for mistake in location.found]
    if found := found + (problems if scenario is not None else []):
        raise ValueError(" ".join(found))
    return draft


def situation_of(scenario: Mapping[str, Any]) -> str:
    """Equal for scenarios that differ only in id, evals, case, punctuation or order of keys."""
    return _words([scenario.get(key) or None for key in _SITUATION])


def _words(value: Any) -> str:
    if isinstance(value, dict):
        value = [[key, item] for key, item in sorted(value.items())]
    if isinstance(value, list):
        return f"[{'|'.join(map(_words, value))}]"
    return " ".join(re.findall(r"\w+", value.casefold())) if isinstance(value, str) else str(value)


def _unwrapped(answer: dict[str, Any]) -> dict[str, Any]:
    match answer:
        case {"scenario": dict(inner)} | {"scenarios": [dict(inner)]} if len(answer) == 1:
            return inner
    return answer


def _out_of_bounds(scenario: Scenario) -> Iterator[str]:
    if any("python" in spec for spec in scenario.get("evals", ())):
        yield "A draft cannot have a python eval. Use one of the given forms."
    if "cases" in scenario:
        yield 'A draft is one scenario. Remove "cases".'
    if any("raises" in fault for fault in scenario.get("inject", ())):
        yield 'A draft cannot name code to import. Use "error" in place of "raises".'
    user = scenario.get("user", {})
    turns = [
        turn for script in [user.get("script", []), *user.get("scripts", ())] for turn in script
    ]
    if any(isinstance(holder, dict) and "files" in holder for holder in [user, *turns]):
        yield "A draft cannot name files. Remove them."


def _unsound(scenario: Scenario, kind: str, subject: Subject) -> Iterator[str]:
    evals, world = scenario.get("evals", []), scenario.get("world", {})
    if not evals:
        yield 'It has no "evals". Add one.'
    if kind == TOOL_FAULT and not scenario.get("inject"):
        yield 'No tool fails in it. Add "inject".'
    for fault in scenario.get("inject", ()):
        if "tool" in fault and fault["tool"] not in subject.mocked_tools:
            remedy = suggest(fault["tool"], subject.mocked_tools)
            yield f"inject: {fault['tool']!r} is not a mocked tool. {remedy}"
    for spec in evals:
        for tool in (call["tool"] for call in expected_calls(spec)):
            if tool not in subject.tools:
                remedy = suggest(tool, subject.tools)
                yield f"eval {spec['name']!r}: there is no tool {tool!r}. {remedy}"
        for entity_id in {**spec.get("world", {}), **spec.get("world_changes", {})}:
            if entity_id not in world:
                yield (
                    f"eval {spec['name']!r}: the world has no {entity_id!r}. Add that entity, or "
                    "check for a new one with rows."
                )
