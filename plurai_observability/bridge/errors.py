"""Why a send failed, in the few kinds that decide what happens next."""

import socket
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import Literal, Self

from plurai_observability.util.backoff import seconds_to_wait

Kind = Literal["outage", "unauthorized", "refused", "too_large", "duplicate", "not_ready"]

_KINDS: dict[int, Kind] = {
    400: "refused",
    401: "unauthorized",
    403: "unauthorized",
    409: "duplicate",
    413: "too_large",
    422: "refused",
}


class SendError(Exception):
    """Raised by a sink's hooks. `kind` says what the base class does about it.

    - `outage`: everything waits, for `retry_after` at least.
    - `unauthorized`: delivery stops and names the credential's setting.
    - `refused`: the batch is split until the trial at fault is found, which is rejected.
    - `too_large`: the batch is split, then values are cut, until it is accepted.
    - `duplicate`: the batch is split, and a single span that draws it counts as stored.
    - `not_ready`: these trials come back after `retry_after`; others go on.
    """

    def __init__(
        self,
        reason: str,
        kind: Kind = "outage",
        *,
        status: int | None = None,
        retry_after: float = 0.0,
        maybe_stored: bool | None = None,
    ) -> None:
        super().__init__(reason)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after
        self.maybe_stored = kind == "outage" if maybe_stored is None else maybe_stored
        """The platform may have kept some of what was sent."""

    @classmethod
    def from_status(
        cls, status: int, body: str = "", headers: Mapping[str, str] | None = None
    ) -> Self:
        lowered = {name.lower(): value for name, value in (headers or {}).items()}
        if 300 <= status < 400:
            body = f"redirected to {lowered.get('location', 'another page').partition('?')[0]}"
        return cls(
            f"HTTP {status}: {body}" if body.strip() else f"HTTP {status}",
            _KINDS.get(status, "outage"),
            status=status,
            retry_after=seconds_to_wait(lowered.get("retry-after", "")),
            # A server that failed midway, or a gateway that gave up on it, may have stored it.
            maybe_stored=status < 300 or (status >= 500 and status != 503),
        )

    @classmethod
    def from_exception(cls, error: BaseException) -> "SendError":
        """Reads the HTTP status out of an SDK's exception, or out of one that caused it."""
        if isinstance(error, SendError):
            return error
        causes = list(_causes(error))
        for cause in causes:
            for holder in (getattr(cause, "response", None), cause):
                if isinstance(status := getattr(holder, "status_code", None), int):
                    body = getattr(holder, "text", None) or getattr(holder, "body", None) or cause
                    found = cls.from_status(status, str(body), getattr(holder, "headers", None))
                    found.retry_after = found.retry_after or seconds_to_wait(
                        str(getattr(cause, "retry_after", ""))
                    )
                    return found
        never_connected = any(
            isinstance(cause, ConnectionRefusedError | socket.gaierror) for cause in causes
        )
        return cls(f"{type(error).__name__}: {error}", maybe_stored=not never_connected)


def swallowable_error_types(
    *pairs: tuple[str, str] | Iterable[tuple[str, str]],
    fallback: tuple[type[BaseException], ...] = (OSError,),
) -> tuple[type[BaseException], ...]:
    """The exception classes that `(module_path, class_name)` pairs name, for an `except` clause.

    Give the pairs one by one or in a list. Those that do not resolve are left out, and
    `fallback` is returned when none does.
    """
    found: dict[type[BaseException], None] = {}
    for given in pairs:
        parts = list(given)
        for module, name in [parts] if parts and isinstance(parts[0], str) else parts:
            try:
                candidate = getattr(import_module(str(module)), str(name))
            except (ImportError, AttributeError):
                continue
            if isinstance(candidate, type) and issubclass(candidate, BaseException):
                found[candidate] = None
    return tuple(found) or fallback


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen: set[int] = set()
    while error is not None and id(error) not in seen and not isinstance(error, SendError):
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
