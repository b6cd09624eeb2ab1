"""Derives broken lists of calls from a passing trial's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from plurai_observability.mocks.world import TYPE, World
from plurai_observability.records.events import ToolEvent
from plurai_observability.util.wording import brief

Kind = Literal["nothing", "dropped", "repeated", "changed"]
_VALUES_PER_CALL = 20


@dataclass
class Mutant:
    kind: Kind
    description: str
    calls: list[ToolEvent] = field(default_factory=list)
    tool: str | None = None


def mutants_of(calls: Sequence[ToolEvent], start: World) -> Iterator[Mutant]:
    """A write is a call that changed the world. Only a mock can answer one that was never made."""
    for index, call in enumerate(calls):
        if not call.world_changes:
            continue
        before, after, tool = calls[:index], calls[index + 1 :], call.tool
        named = f"{tool} {brief(call.args, 60)}"
        yield Mutant("dropped", f"never calls {named}", [*before, *after], tool)
        if call.mode != "mock":
            continue
        yield Mutant("repeated", f"calls {named} twice", [*before, call, call, *after], tool)
        changes = zip(range(_VALUES_PER_CALL), _with_one_change(call.args, start), strict=False)
        for _, (path, old, new, args) in changes:
            what = f"calls {tool} with {'.'.join(path)} {brief(new, 40)}, not {brief(old, 40)}"
            yield Mutant("changed", what, [*before, replace(call, args=args), *after], tool)


def _with_one_change(value: Any, start: World) -> Iterator[tuple[list[str], Any, Any, Any]]:
    """For each plain value inside: its path, its old and new value, and the changed whole."""
    if isinstance(value, dict | list):
        keys: Any = value if isinstance(value, dict) else range(len(value))
        for key in keys:
            for path, old, new, part in _with_one_change(value[key], start):
                whole = value.copy()
                whole[key] = part
                yield [str(key), *path], old, new, whole
    elif value is not None:
        other = _another(value, start)
        yield [], value, other, other


def _another(value: Any, start: World) -> Any:
    if isinstance(value, bool):
        return not value
    # A mock would refuse an invented id, so an entity gives way to another of its type.
    if isinstance(value, str | int) and (row := start.get_entity(value)):
        for other in start.ids_of([row[TYPE]]):
            if other != str(value) and (isinstance(value, str) or other.isdecimal()):
                return type(value)(other)
    if isinstance(value, str):
        if value[-1:].isdecimal():
            return f"{value[:-1]}{int(value[-1]) % 8 + 1}"
        return "other" if value != "other" else "another"
    # A mock is likelier to refuse too much than too little.
    return value - 1 if value > 1 else value + 1
