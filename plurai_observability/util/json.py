"""Turns any Python value into strict JSON data, and JSON data into bytes or text.

`dumps` and `loads` serve the channel and the store, where the standard library would take a third
of a run. Their exact bytes may change with msgspec's version, so what is hashed uses `to_json`.
"""

import dataclasses
import datetime
import enum
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

# Well inside what JSON parsers and Python's recursion limit take, even within an event.
MAX_DEPTH = 64
TOO_DEEP = f"[cut: nested more than {MAX_DEPTH} levels]"
CYCLE = "[cycle]"
# Objects that refer to each other are written once for each path to them: there can be billions.
MAX_REPEATS = 1_000_000
TOO_REPETITIVE = f"[cut: more than {MAX_REPEATS:,} repeated values]"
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


def escape_surrogates(text: str) -> str:
    """Spells out lone surrogates, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def to_jsonable(value: object) -> Any:
    """A copy of `value` made of JSON types only. Distinct values stay distinct and readable."""
    if type(value) is str:
        return escape_surrogates(value)
    if type(value) is dict and _is_flat_and_clean(value):
        return value.copy()
    return _clean(value, _Walk())


class _Walk:
    __slots__ = ("parents", "repeats", "seen")

    def __init__(self) -> None:
        self.parents: list[int] = []
        # Holds each object too, so that no later one can get its id.
        self.seen: dict[int, object] = {}
        self.repeats = 0


def _is_flat_and_clean(mapping: dict[Any, Any]) -> bool:
    """Whether it holds only ASCII text, booleans and None, as most tools' arguments do."""
    for key, item in mapping.items():
        if type(key) is not str or not key.isascii():
            return False
        if not (item.isascii() if type(item) is str else item is None or type(item) is bool):
            return False
    return True


def describe(value: object) -> str:
    """`repr`, for objects whose `repr` may itself fail."""
    try:
        return escape_surrogates(repr(value))
    except Exception:
        return object.__repr__(value)


def _clean(value: Any, walk: _Walk) -> Any:
    kind = type(value)
    if kind is str:
        return value if value.isascii() else escape_surrogates(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if value.bit_length() <= _MAX_INTEGER_BITS else hex(value)
    if kind is float:
        return value if math.isfinite(value) else json.dumps(value)
    parents, identity = walk.parents, id(value)
    if identity in walk.seen:
        if identity in parents:
            return CYCLE
        if size := _size(value):
            if walk.repeats >= MAX_REPEATS:
                return TOO_REPETITIVE
            walk.repeats += size
    if len(parents) >= MAX_DEPTH:
        return TOO_DEEP
    walk.seen[identity] = value
    parents.append(identity)
    try:
        if kind is dict or isinstance(value, Mapping):
            return _clean_mapping(value, walk)
        if isinstance(value, list | tuple):
            return [_clean(item, walk) for item in value]
        if isinstance(value, set | frozenset):
            return sorted((_clean(item, walk) for item in value), key=to_json)
        return _clean(_simplify(value), walk)
    except Exception:
        # The value's own code failed while it was being read.
        return describe(value)
    finally:
        parents.pop()


def _size(value: Any) -> int:
    """How many values it holds directly, as far as that shows without running its own code."""
    kind = type(value)
    if kind in (dict, list, tuple, set, frozenset):
        return len(value)
    if dataclasses.is_dataclass(kind):
        return len(dataclasses.fields(kind))
    return int(issubclass(kind, Mapping | list | tuple | set | frozenset))


def _clean_mapping(mapping: Mapping[Any, Any], walk: _Walk) -> dict[str, Any]:
    cleaned: dict[str, Any] = {}
    for key, item in mapping.items():
        if type(key) is str and key.isascii() and key not in cleaned:
            cleaned[key] = _clean(item, walk)
            continue
        name = escape_surrogates(key) if type(key) is str else to_text(_clean(key, walk))
        # 1 and "1" are two keys in Python and must stay two in JSON.
        while name in cleaned or (name is not key and name in mapping and name != key):
            name += f" ({type(key).__name__})"
        cleaned[name] = _clean(item, walk)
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


def _ascii(data: object) -> bytes:
    return to_json(data).encode()


_encode: Callable[[object], bytes] = _ascii
_decode: Callable[[Any], Any] = json.loads
try:
    import msgspec
except ImportError:
    pass  # A Harness in a container is given no compiled library.
else:
    _encode, _decode = msgspec.json.Encoder(enc_hook=vars).encode, msgspec.json.Decoder().decode


def dumps(data: object) -> bytes:
    """One line of UTF-8 JSON, of clean data or of records that hold it."""
    try:
        return _encode(data)
    except UnicodeEncodeError:
        # A lone surrogate, which only an escape can carry.
        return _ascii(data)


def dumps_indented(data: object) -> bytes:
    """For a file that people open."""
    try:
        return msgspec.json.format(_encode(data), indent=1) + b"\n"
    except UnicodeEncodeError:
        return json.dumps(data, indent=1, default=vars).encode() + b"\n"


def loads(encoded: bytes | bytearray | str) -> Any:
    try:
        return _decode(encoded)
    except ValueError:
        return json.loads(encoded)


def parsed(value: Any) -> Any:
    """The structure in a string of JSON, as JSON data. Anything else is returned as it is."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return to_jsonable(json.loads(value))
        except (ValueError, RecursionError):
            return value
    return value
