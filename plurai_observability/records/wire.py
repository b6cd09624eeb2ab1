"""JSON for the channel and the store, where the standard library would take a third of a run.

Its exact bytes may change with msgspec's version, so what is hashed goes through `to_json`.
"""

import json
from typing import Any

import msgspec

from plurai_observability.records.values import to_json

_encode = msgspec.json.Encoder(enc_hook=vars).encode
_decode = msgspec.json.Decoder().decode


def dumps(data: object) -> bytes:
    """One line of UTF-8 JSON, of clean data or of records that hold it."""
    try:
        return _encode(data)
    except UnicodeEncodeError:
        # A lone surrogate, which only an escape can carry.
        return to_json(data).encode()


def dumps_indented(data: object) -> bytes:
    """For a file that people open."""
    try:
        return msgspec.json.format(_encode(data), indent=1) + b"\n"
    except UnicodeEncodeError:
        return json.dumps(data, indent=1, default=vars).encode() + b"\n"


def loads(encoded: bytes | bytearray | str) -> Any:
    try:
        return _decode(encoded)
    except msgspec.DecodeError:
        return json.loads(encoded)
