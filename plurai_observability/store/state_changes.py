"""The difference between two agent states, so that a growing state is stored once.

A change names a place by its `path` of keys and list positions, and is one of:

- `{"path", "set": value}` puts a value there.
- `{"path", "delete": true}` removes that key.
- `{"path", "at", "remove", "insert"}` replaces `remove` items or characters of a list or a text,
  from position `at`, with `insert`.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from plurai_observability.util.json import dumps

Change = dict[str, Any]
Place = list[str | int]

CHANGES = "agent_state_changes"
"""The field that a stored turn has in place of `agent_state`."""


def changes_between(old: dict[str, Any], new: dict[str, Any]) -> list[Change]:
    return list(_changes(old, new, []))


def restore_states(turns: Iterable[dict[str, Any]]) -> None:
    """Gives each of a trial's stored turns its whole state. The states share what is unchanged."""
    state: dict[str, Any] = {}
    for turn in turns:
        if CHANGES in turn:
            for change in turn.pop(CHANGES):
                state = _applied(state, change["path"], change)
            turn["agent_state"] = state
        state = turn.get("agent_state", {})


def _changes(old: Any, new: Any, path: Place) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict) and _keeps_order(old, new):
        yield from ({"path": [*path, key], "delete": True} for key in old if key not in new)
        for key, value in new.items():
            if key in old:
                yield from _changes(old[key], value, [*path, key])
            else:
                yield {"path": [*path, key], "set": value}
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_changes(old, new, path)
    elif _same(old, new):
        return
    elif isinstance(old, str) and isinstance(new, str) and new.startswith(old):
        yield {"path": path, "at": len(old), "remove": 0, "insert": new[len(old) :]}
    elif isinstance(old, str) and isinstance(new, str) and new.endswith(old):
        yield {"path": path, "at": 0, "remove": 0, "insert": new[: -len(old)]}
    else:
        yield {"path": path, "set": new}


def _list_changes(old: list[Any], new: list[Any], path: Place) -> Iterator[Change]:
    """Items that are the same at the end are set aside, so that adding at the start is cheap."""
    shared, shorter = 0, min(len(old), len(new))
    while shared < shorter and _same(old[-1 - shared], new[-1 - shared]):
        shared += 1
    paired = shorter - shared
    for place in range(paired):
        if not _same(old[place], new[place]):
            yield from _changes(old[place], new[place], [*path, place])
    if len(old) != len(new):
        inserted = new[paired : len(new) - shared]
        yield {"path": path, "at": paired, "remove": len(old) - shorter, "insert": inserted}


def _keeps_order(old: dict[str, Any], new: dict[str, Any]) -> bool:
    kept = [key for key in old if key in new]
    return list(new)[: len(kept)] == kept


def _same(old: Any, new: Any) -> bool:
    """Python takes 1, 1.0 and True for equal, and a state must come back exactly."""
    return bool(old == new) and (isinstance(old, str) or dumps(old) == dumps(new))


def _applied(value: Any, path: Sequence[Any], change: Change) -> Any:
    if not path:
        if "set" in change:
            return change["set"]
        return value[: change["at"]] + change["insert"] + value[change["at"] + change["remove"] :]
    copied, step = value.copy(), path[0]
    if len(path) > 1 or "insert" in change:
        copied[step] = _applied(value[step], path[1:], change)
    elif "set" in change:
        copied[step] = change["set"]
    else:
        del copied[step]
    return copied
