"""Removes credentials and configured patterns from whatever is stored or sent."""

import dataclasses
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from plurai_observability.records.wire import dumps

REDACTED = "[redacted]"
_SECRET_ENDINGS = ("KEY", "TOKEN", "SECRET", "PASSWORD")
# A shorter value is as likely to be an ordinary word as a credential.
_MIN_SECRET_LENGTH = 16
# Fields that identify a record or say what it is. A pattern such as \d{8} must not touch them.
_STRUCTURE = frozenset(
    {"kind", "status", "owner", "mode", "role", "span_id", "parent_id", "stop_reason"}
    | {"run_id", "set_id", "scenario_id", "thread_id", "trace_id", "world_digest"}
)

T = TypeVar("T")


def secrets_in(variables: Mapping[str, str | None]) -> set[str]:
    """The values of the variables that are named and sized like credentials."""
    return {
        value
        for name, value in variables.items()
        if value and len(value) >= _MIN_SECRET_LENGTH and name.upper().endswith(_SECRET_ENDINGS)
    }


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._secrets: list[str] = []
        self._encoded: list[str] = []
        self.add_secrets(secrets)

    def add_secrets(self, secrets: Iterable[str]) -> None:
        known = set(self._secrets)
        for secret in filter(None, secrets):
            # Tool arguments and results are often JSON held in a string.
            known |= {secret, json.dumps(secret)[1:-1]}
        # Longest first, so that a secret which contains another goes whole.
        self._secrets = sorted(known, key=len, reverse=True)
        # A record with a lone surrogate has everything beyond ASCII escaped.
        self._encoded = list(
            {json.dumps(s, ensure_ascii=only)[1:-1] for s in known for only in (True, False)}
        )

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        for pattern in self._patterns:
            text = pattern.sub(lambda found: REDACTED if found[0] else "", text)
        return text

    def copy(self, record: T) -> T:
        """A redacted copy of a record or of clean data."""
        copied: T = self._walk(record, numbers=True)
        return copied

    def json(self, record: object) -> str:
        """`record` as redacted JSON. Most records hold no secret and are not walked."""
        encoded = dumps(record).decode()
        if self._patterns or any(map(encoded.__contains__, self._encoded)):
            return dumps(self.copy(record)).decode()
        return encoded

    def _walk(self, value: Any, *, numbers: bool) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return self._walk_dict(value)
        if isinstance(value, list | tuple):
            return [self._walk(item, numbers=True) for item in value]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            # A record's own numbers are times and counts, not content.
            content = {
                name: self._walk(item, numbers=False)
                for name, item in vars(value).items()
                if name not in _STRUCTURE
            }
            return dataclasses.replace(value, **content)
        if numbers and type(value) is int and (text := self.text(str(value))) != str(value):
            return text
        return value

    def _walk_dict(self, data: dict[str, Any]) -> dict[str, Any]:
        walked: dict[str, Any] = {}
        for key, item in data.items():
            name = self.text(key)
            if name in walked:
                name = f"{name} ({len(walked) + 1})"
            walked[name] = self._walk(item, numbers=True)
        return walked
