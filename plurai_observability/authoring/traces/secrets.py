"""Keeps credentials out of scenarios. A production trace holds some that no variable here does."""

import re
from collections.abc import Iterable
from typing import Any

from plurai_observability.records.redaction import REDACTED, Redactor

_KEY_SHAPES = (
    r"\b(sk|rk)[-_](?=[\w-]*\d)[\w-]{20,}",
    r"\b(lsv2_|gh[pousr]_|github_pat_|xox[abprs]-|AIza)[\w-]{20,}",
    r"\b(AKIA|ASIA)[0-9A-Z]{16}\b",
    r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+",
    r"(?<=\bBearer )[\w.~+/=-]{16,}",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(-----END [A-Z ]*PRIVATE KEY-----)?",
)
_NAME = (
    r"(?:password|passwd|secret|authorization|(?:api|secret|private|access)[-_]?key"
    r"|(?:access|refresh|auth|session|api)[-_]?token)"
)
_SECRET_FIELD = re.compile(rf"{_NAME}\Z", re.IGNORECASE)
_QUOTED_FIELD = re.compile(rf"""({_NAME}(["'])\s*:\s*\2)(?:(?!\2)[^\\]|\\.)+""", re.IGNORECASE)
_NUMBER_FIELD = re.compile(rf"""({_NAME}(["'])\s*:\s*)\d+""", re.IGNORECASE)


class TraceRedactor(Redactor):
    """Also takes what looks like a key, and the value of a field that is named like one."""

    def __init__(self, secrets: Iterable[str], patterns: Iterable[str]) -> None:
        super().__init__(secrets, [*_KEY_SHAPES, *patterns])

    def text(self, text: str) -> str:
        text = _NUMBER_FIELD.sub(rf"\1\2{REDACTED}\2", super().text(text))
        return _QUOTED_FIELD.sub(rf"\1{REDACTED}", text)

    def data(self, value: Any) -> Any:
        return self.copy(_without_secret_fields(value))


def _without_secret_fields(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_secret_fields(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: REDACTED
        if item and type(item) in (str, int) and _SECRET_FIELD.search(key)
        else _without_secret_fields(item)
        for key, item in value.items()
    }
