"""Sorts what an SDK raised into what to do next."""

import random
from dataclasses import dataclass
from typing import Literal

from plurai_observability.models.endpoint import Endpoint
from plurai_observability.models.errors import ModelError, ProviderFailed, RequestRefused
from plurai_observability.util.backoff import seconds_to_wait

FIRST_WAIT = 0.5
# Eight tries wait over a minute in all, and providers count their limits by the minute.
_TRIES = {"rate_limit": 8, "outage": 4, "settings": 1, "request": 1}
_LONGEST_WAIT = 300.0
_SHOWN_CHARACTERS = 300


@dataclass(frozen=True)
class Failure:
    kind: Literal["rate_limit", "outage", "settings", "request"]
    what: str
    remedy: str
    retry_after: float = 0.0

    def wait(self, tries: int) -> float | None:
        """Seconds until the next try, or None to give up."""
        if tries >= _TRIES[self.kind] or self.retry_after > _LONGEST_WAIT:
            return None
        return max(self.retry_after, FIRST_WAIT * 2.0 ** (tries - 1) * random.uniform(1, 1.25))

    def error(self, endpoint: Endpoint, tries: int) -> ModelError:
        times = f" {tries} times" if tries > 1 else ""
        message = f"{endpoint.model} failed{times}: {self.what.rstrip('.')}. {self.remedy}".strip()
        return RequestRefused(message) if self.kind == "request" else ProviderFailed(message)


def read_failure(error: Exception, endpoint: Endpoint) -> Failure:
    from any_llm import exceptions as known

    setting = endpoint.setting
    if isinstance(error, TimeoutError):
        what = f"no answer in {endpoint.timeout:g} seconds"
        return Failure("outage", what, f"If it is only slow, raise {setting('timeout')}.")
    status = getattr(error, "status_code", None)
    what = " ".join(str(getattr(error, "message", error)).split())
    if endpoint.api_key:
        what = what.replace(endpoint.api_key, "[redacted]")
    what = what[:_SHOWN_CHARACTERS] or type(error).__name__
    if status and str(status) not in what:
        what = f"HTTP {status}: {what}"

    if status == 402 or getattr(error, "code", None) == "insufficient_quota":
        return Failure("settings", what, "Add credit to the account.")
    if isinstance(error, known.RateLimitError):
        seconds = _retry_after(error)
        asked = f"It asks for a wait of {seconds:.0f} seconds. " if seconds > _LONGEST_WAIT else ""
        remedy = f"{asked}Try later, or lower {setting('concurrency')}."
        return Failure("rate_limit", what, remedy, seconds)
    if isinstance(error, known.AuthenticationError):
        return Failure("settings", what, f"Check {setting('api_key')}.")
    if isinstance(error, known.ModelNotFoundError):
        base = f" and {setting('base_url')}, which often ends in /v1" if endpoint.base_url else ""
        return Failure("settings", what, f"Check {setting('model')}{base}.")
    rejected = status is not None and 400 <= status < 500 and status not in (408, 409)
    if rejected or isinstance(error, known.UnsupportedParameterError | NotImplementedError):
        return Failure("request", what, "")
    remedy = f"Check {setting('base_url')}." if endpoint.base_url else "Try later."
    return Failure("outage", what, remedy, _retry_after(error))


def _retry_after(error: Exception) -> float:
    """any-llm reads the header of a 429 only, and a 503 may have one too."""
    response = getattr(getattr(error, "original_exception", None), "response", None)
    headers = getattr(response, "headers", None) or {}
    return seconds_to_wait(getattr(error, "retry_after", None) or headers.get("retry-after", ""))
