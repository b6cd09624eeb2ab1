"""JSON for the channel and the store, where the standard library would take a third of a run.

Its exact bytes may change with msgspec's version, so what is hashed goes through `to_json`.
"""

import json
from collections.abc import Callable
from typing import Any

from plurai_observability.records.values import to_json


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
