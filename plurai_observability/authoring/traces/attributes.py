"""Reads span attributes by dotted name, however an export has flattened or nested them."""

from typing import Any

from plurai_observability.authoring.traces.spans import Record, as_list, as_map


def attributes_of(value: Any) -> Record:
    """From a map, or from OTLP's or Jaeger's list of keys and values."""
    if not isinstance(value, list):
        return as_map(value)
    pairs = (pair for pair in value if isinstance(pair, dict) and "key" in pair)
    return {str(pair["key"]): _plain(pair.get("value")) for pair in pairs}


def look_up(attributes: Any, *names: str) -> Any:
    """The first of these that is set. Keys under a name come back nested, indexed ones as lists."""
    if not isinstance(attributes, dict):
        return None
    return next((found for name in names if (found := _find(attributes, name)) is not None), None)


def _find(attributes: Record, name: str) -> Any:
    if (value := attributes.get(name)) is not None:
        return value
    head = name
    while head := head.rpartition(".")[0]:
        if (found := look_up(attributes.get(head), name[len(head) + 1 :])) is not None:
            return found
    prefix = f"{name}."
    below = {
        key.removeprefix(prefix): value
        for key, value in attributes.items()
        if key.startswith(prefix) and value is not None
    }
    return _nested(below) if below else None


def _nested(flat: Record) -> Any:
    groups: dict[str, Record] = {}
    for key, value in flat.items():
        head, _, rest = key.partition(".")
        groups.setdefault(head, {})[rest] = value
    nested = {head: rest[""] if "" in rest else _nested(rest) for head, rest in groups.items()}
    if all(key.isdecimal() for key in nested):
        return [nested[key] for key in sorted(nested, key=int)]
    return nested


def _plain(value: Any) -> Any:
    """An OTLP `AnyValue` as data. Its one key is in camel case or in snake case."""
    if not isinstance(value, dict):
        return value
    key, held = next(((k, v) for k, v in value.items() if v is not None), ("", None))
    if key.startswith("array"):
        return [_plain(item) for item in as_list(as_map(held).get("values"))]
    if key.startswith("kvlist"):
        return attributes_of(as_map(held).get("values"))
    is_integer = key.startswith("int") and str(held).removeprefix("-").isdecimal()
    return int(str(held)) if is_integer else held
