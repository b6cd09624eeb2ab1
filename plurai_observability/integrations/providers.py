"""Tells a model provider's failure from the caller's own mistake, without importing any SDK."""

import traceback

from plurai_observability.mocks.errors import ProviderFault
from plurai_observability.mocks.integration import classify

_SDKS = ("openai", "anthropic", "google.genai")
# These raise the errors that all Google Cloud clients share, a database's included.
_GOOGLE_CLOUD_SDKS = ("google.generativeai", "google.ai", "google.cloud.aiplatform", "vertexai")
_TRANSPORTS = ("httpx", "httpx2", "aiohttp", "requests", "builtins")
_TRANSPORT_ERRORS = frozenset(
    {"TransportError", "ClientConnectionError", "ClientPayloadError"}
    | {"ConnectionError", "Timeout", "TimeoutError"}
)
_STATUSES = frozenset({401, 402, 403, 408, 429})
# Trouble with the account that arrives as a 400, or before any request as a built-in error.
_ACCOUNT_PHRASES = (
    "api key not valid",
    "api key expired",
    "credit balance is too low",
    "missing credentials",
    "api_key client option must be set",
    "could not resolve authentication method",
    "no api key was provided",
    "missing key inputs",
)
_BAD_REQUEST_PHRASES = ("invalid_request", "context_length_exceeded", "request_too_large")


def provider_failure(error: BaseException) -> BaseException | None:
    """The rate limit, outage, lost connection, timeout or refused credential behind `error`.

    Looks through causes, contexts and exception groups. The outermost answer from a provider
    decides, so a bad request made while handling a rate limit is still a bad request: None.
    """
    waiting = [error]
    visited: set[int] = set()
    while waiting:
        current = waiting.pop()
        if id(current) in visited:
            continue
        visited.add(id(current))
        verdict = _is_providers_fault(current)
        if verdict:
            return current
        if verdict is None:
            members = current.exceptions if isinstance(current, BaseExceptionGroup) else ()
            behind = (current.__context__, current.__cause__, *reversed(members))
            waiting += (other for other in behind if other is not None)
    return None


def _is_providers_fault(error: BaseException) -> bool | None:
    """None when `error` says nothing either way."""
    if isinstance(error, ProviderFault):
        return True
    if (kind := classify(error)) in ("provider", "bad_request"):
        return kind == "provider"
    names = class_names(error, _SDKS)
    if raised_under(error, _GOOGLE_CLOUD_SDKS):
        names |= class_names(error, ("google.api_core",))
    if not names and not raised_under(error, _SDKS + _GOOGLE_CLOUD_SDKS):
        return None
    if _mentions(error, _ACCOUNT_PHRASES) or class_names(error, ("google.auth",)):
        return True
    if not names:
        # Google's SDK, and any SDK in the middle of a stream, let the HTTP client's errors out.
        return bool(_TRANSPORT_ERRORS & class_names(error, _TRANSPORTS)) or None
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    if isinstance(status, int) and status >= 400:
        return is_providers_status(status, error)
    if "APIError" in names:
        # No answer at all, or an error inside a stream that had begun with a 200.
        return not _mentions(error, _BAD_REQUEST_PHRASES)
    return None


def is_providers_status(status: int, error: BaseException) -> bool:
    """Whether a failed HTTP answer is about the provider or the account, and not the request."""
    return status in _STATUSES or status >= 500 or _mentions(error, _ACCOUNT_PHRASES)


def class_names(value: object, packages: tuple[str, ...]) -> set[str]:
    """The names of its classes that these packages define. No package has to be imported."""
    return {kind.__name__ for kind in type(value).__mro__ if _within(kind.__module__, packages)}


def raised_under(error: BaseException, packages: tuple[str, ...]) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(_within(frame.f_globals.get("__name__"), packages) for frame, _ in frames)


def _within(module: object, packages: tuple[str, ...]) -> bool:
    return f"{module}.".startswith(tuple(f"{package}." for package in packages))


def _mentions(error: BaseException, phrases: tuple[str, ...]) -> bool:
    text = f"{traceback.format_exception_only(error)} {getattr(error, 'body', '')}".lower()
    return any(phrase in text for phrase in phrases)
