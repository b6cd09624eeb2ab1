"""Turns any Python value into strict JSON data, so that no value is ever refused."""

import dataclasses
import datetime
import enum
import json
import math
import re
from collections.abc import Mapping
from typing import Any

# Well inside what JSON parsers and Python's recursion limit take, even within an event.
MAX_DEPTH = 64
TOO_DEEP = f"[cut: nested more than {MAX_DEPTH} levels]"
CYCLE = "[cycle]"
# Python refuses to print an integer of more than 4,300 digits.
_MAX_INTEGER_BITS = 14_000
_SURROGATE = re.compile("[\ud800-\udfff]")

_encoder = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=vars)


def to_json(data: object) -> str:
    """Compact ASCII JSON of clean data, or of records that hold it."""
    return _encoder.encode(data)


def to_text(value: object) -> str:
    """Clean data as a reader wants it: text as it is, anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def clean_text(text: str) -> str:
    """Spells out lone surrogates, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def clean(value: object) -> Any:
    """A copy of `value` made of JSON types only. Distinct values stay distinct and readable."""
    if type(value) is str:
        return clean_text(value)
    if type(value) is dict and _is_flat_and_clean(value):
        return value.copy()
    return _clean(value, [])


def _is_flat_and_clean(mapping: dict[Any, Any]) -> bool:
    """Most tools' arguments are, and need no walk."""
    for key, item in mapping.items():
        if type(key) is not str or not key.isascii():
            return False
        if not (item.isascii() if type(item) is str else item is None or type(item) is bool):
            return False
    return True


def describe(value: object) -> str:
    """`repr`, for objects whose `repr` may itself fail."""
    try:
        return clean_text(repr(value))
    except Exception:
        return object.__repr__(value)


def _clean(value: Any, parents: list[int]) -> Any:
    kind = type(value)
    if kind is str:
        return value if value.isascii() else clean_text(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if value.bit_length() <= _MAX_INTEGER_BITS else hex(value)
    if kind is float:
        return value if math.isfinite(value) else json.dumps(value)
    if id(value) in parents:
        return CYCLE
    if len(parents) >= MAX_DEPTH:
        return TOO_DEEP
    parents.append(id(value))
    try:
        if kind is dict or isinstance(value, Mapping):
            return _clean_mapping(value, parents)
        if isinstance(value, list | tuple):
            return [_clean(item, parents) for item in value]
        if isinstance(value, set | frozenset):
            return sorted((_clean(item, parents) for item in value), key=to_json)
        return _clean(_simplify(value), parents)
    except Exception:
        # The value's own code failed while it was being read.
        return describe(value)
    finally:
        parents.pop()


def _clean_mapping(mapping: Mapping[Any, Any], parents: list[int]) -> dict[str, Any]:
    cleaned: dict[str, Any] = {}
    for key, item in mapping.items():
        if type(key) is str and key.isascii() and key not in cleaned:
            cleaned[key] = _clean(item, parents)
            continue
        name = clean_text(key) if type(key) is str else to_text(_clean(key, parents))
        # 1 and "1" are two keys in Python and must stay two in JSON.
        while name in cleaned or (name is not key and name in mapping and name != key):
            name += f" ({type(key).__name__})"
        cleaned[name] = _clean(item, parents)
    return cleaned


def _simplify(value: Any) -> Any:
    """One step from an object toward JSON types."""
    kind = type(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    # Asked of the class, because a MagicMock instance claims to have every method.
    if hasattr(kind, "model_dump"):
        return value.model_dump()
    if hasattr(kind, "tolist"):
        return value.tolist()
    if kind.__module__.partition(".")[0] in ("decimal", "uuid", "pathlib", "fractions", "datetime"):
        return str(value)
    return describe(value)
