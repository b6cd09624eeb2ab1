"""Why a send failed, in the few kinds that decide what happens next."""

import socket
import traceback
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Literal, Self

from plurai_observability.util.backoff import seconds_to_wait

Kind = Literal["outage", "unauthorized", "refused", "too_large", "duplicate", "not_ready", "bug"]

_KINDS: dict[int, Kind] = {
    400: "refused",
    401: "unauthorized",
    403: "unauthorized",
    409: "duplicate",
    413: "too_large",
    422: "refused",
}
# What Python raises for a mistake in code. No outage raises one of these by itself.
_BUGS = (
    *(TypeError, AttributeError, NameError, LookupError, ImportError),
    *(ArithmeticError, AssertionError, NotImplementedError, RecursionError, SyntaxError),
)
# The classes that httpx and requests raise when they cannot connect. Neither is imported here.
_CONNECTION_FAILURES = {"ConnectError", "ConnectTimeout", "ConnectionError", "gaierror"}
_PACKAGE = Path(__file__).parents[1]


class SendError(Exception):
    """Raised by a sink's hooks. `kind` says what the base class does about it.

    - `outage`: everything waits, for `retry_after` at least.
    - `unauthorized`: delivery stops and names the credential's setting.
    - `refused`: the batch is split until the trial at fault is found, which is rejected.
    - `too_large`: the batch is split, then values are cut, until it is accepted.
    - `duplicate`: the batch is split, and a single span that draws it counts as stored.
    - `not_ready`: these trials come back after `retry_after`; others go on.
    - `bug`: the hook's own code failed. Delivery stops and names the line.
    """

    def __init__(
        self,
        reason: str,
        kind: Kind = "outage",
        *,
        status: int | None = None,
        retry_after: float = 0.0,
        maybe_stored: bool | None = None,
        unreachable: bool = False,
    ) -> None:
        super().__init__(reason)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after
        self.maybe_stored = kind in ("outage", "bug") if maybe_stored is None else maybe_stored
        """The platform may have kept some of what was sent."""
        self.unreachable = unreachable
        """The connection failed, so the endpoint may be wrong."""

    @property
    def stops_delivery(self) -> bool:
        """Trying again is pointless until someone changes a setting or the sink's code."""
        return self.kind in ("unauthorized", "bug")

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
        described = f"{type(error).__name__}: {error}"
        is_mistake = isinstance(error, _BUGS) or type(error) is ValueError
        if is_mistake and not any(isinstance(cause, OSError) for cause in causes):
            return cls(f"the sink has a bug{_line_of(error)}: {described}", "bug")
        never_connected = any(
            isinstance(cause, ConnectionRefusedError | socket.gaierror) for cause in causes
        )
        classes = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
        unreachable = not classes.isdisjoint(_CONNECTION_FAILURES)
        return cls(described, maybe_stored=not never_connected, unreachable=unreachable)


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


def _line_of(error: BaseException) -> str:
    """The last line that ran in the sink's own folder, which is the first one outside ours."""
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(_PACKAGE)]
    if not outside:
        return ""
    folder = Path(outside[0].filename).parent
    last = [frame for frame in outside if Path(frame.filename).parent == folder][-1]
    return f" in {last.name} ({Path(last.filename).name}, line {last.lineno})"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen: set[int] = set()
    while error is not None and id(error) not in seen and not isinstance(error, SendError):
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
