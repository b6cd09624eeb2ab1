"""Reads span attributes by dotted name, however an export has flattened or nested them."""

from typing import Any

from plurai_observability.util.json import parsed

Attributes = dict[str, Any]


def look_up(attributes: Any, *names: str) -> Any:
    """The first of these that is set. Keys under a name come back nested, indexed ones as lists."""
    if not isinstance(attributes, dict):
        return None
    return next((found for name in names if (found := _find(attributes, name)) is not None), None)


def take(attributes: Attributes, *names: str) -> Any:
    """Like `look_up`, and removes all of these names, with the items of any list under them."""
    found = look_up(attributes, *names)
    lists = tuple(f"{name}.{digit}" for name in names for digit in range(10))
    for key in [key for key in attributes if key in names or key.startswith(lists)]:
        del attributes[key]
    return found


def as_map(value: object) -> dict[str, Any]:
    """Spans hold a map either as it is or as JSON text."""
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    value = parsed(value)
    return value if isinstance(value, list) else []


def _find(attributes: Attributes, name: str) -> Any:
    if (value := attributes.get(name)) is not None:
        return value
    head = name
    while head := head.rpartition(".")[0]:
        if head in attributes:
            found = look_up(attributes[head], name[len(head) + 1 :])
            if found is not None:
                return found
    prefix = f"{name}."
    below = {
        key.removeprefix(prefix): value
        for key, value in attributes.items()
        if key.startswith(prefix) and value is not None
    }
    return _nested(below) if below else None


def _nested(flat: Attributes) -> Any:
    groups: dict[str, Attributes] = {}
    for key, value in flat.items():
        head, _, rest = key.partition(".")
        groups.setdefault(head, {})[rest] = value
    nested = {head: rest[""] if "" in rest else _nested(rest) for head, rest in groups.items()}
    if all(key.isdecimal() for key in nested):
        return [nested[key] for key in sorted(nested, key=int)]
    return nested
