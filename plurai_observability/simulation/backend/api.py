"""The backend's HTTP API: `POST /v1/<operation>`, with the operation's arguments as JSON."""

import ipaddress
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from plurai_observability.records.scenarios import (
    Exchange,
    Played,
    Selection,
    ToolRequest,
    TrialKey,
)
from plurai_observability.util.errors import UsageError

T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)

PREFIX = "/v1"
MAX_BODY_BYTES = 100 * 2**20
USAGE_ERROR = 422
"""The status that carries a `UsageError`."""


@dataclass
class CatalogRequest:
    selection: Selection


@dataclass
class SharedWorldRequest:
    set_id: str


@dataclass
class SetupRequest:
    key: TrialKey


@dataclass
class NextTurnRequest:
    key: TrialKey
    history: Sequence[Exchange]
    max_turns: int | None


@dataclass
class PlayToolRequest:
    key: TrialKey
    request: ToolRequest


@dataclass
class ScoreRequest:
    key: TrialKey
    played: Played


OPERATIONS: dict[type, str] = {
    CatalogRequest: "catalog",
    SharedWorldRequest: "shared_world",
    SetupRequest: "setup",
    NextTurnRequest: "next_turn",
    PlayToolRequest: "play_tool",
    ScoreRequest: "score",
}
"""Each request's route, which is also its method of `Backend`."""


def from_json(record: type[T], data: object) -> T:
    """Ignores unknown fields, so that either side can gain one within a version."""
    parsed: T = _adapter(record).validate_python(data)
    return parsed


def too_large() -> str:
    return (
        f"The request to the served backend is over the limit of {MAX_BODY_BYTES // 2**20} MB. "
        "Have the agent and its tools return less."
    )


def is_loopback(host: str) -> bool:
    """Never asks DNS: any name but localhost counts as another machine's."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def authorization(api_key: str) -> str:
    """The header's value."""
    key = api_key.strip()
    if not (key and key.isascii() and key.isprintable()):
        raise UsageError("BACKEND__API_KEY is blank or not ASCII. Use letters, digits and symbols.")
    return f"Bearer {key}"
