"""Decides, for a request that failed, whether to try again and what to tell the user."""

import os
import random
import re
from dataclasses import dataclass
from typing import Literal

from plurai_observability.models.clients.base import AnswerTooLarge, BadStatus
from plurai_observability.models.endpoint import Endpoint
from plurai_observability.models.errors import (
    BadAnswer,
    ModelError,
    ProviderFailed,
    RequestRefused,
)
from plurai_observability.records.credentials import secrets_in
from plurai_observability.records.redaction import Redactor
from plurai_observability.util.backoff import seconds_to_wait
from plurai_observability.wire.errors import failure_of_status

FIRST_WAIT = 0.5
# Eight tries wait over a minute in all, and providers count their limits by the minute.
_TRIES = {"rate_limit": 8, "outage": 4, "settings": 1, "request": 1, "answer": 1}
_ERRORS = {"request": RequestRefused, "answer": BadAnswer}
_LONGEST_WAIT = 300.0
_SHOWN_CHARACTERS = 300
# Providers report these under a status that means something else, mostly 400 or 429.
_NO_CREDIT = re.compile(
    "insufficient_quota|credit balance is too low|api usage limits|billing_hard_limit"
    "|billing_not_active|budget has been exceeded",
    re.I,
)
_NO_MODEL = re.compile("model_not_found|model identifier is invalid|not a valid model", re.I)


@dataclass(frozen=True)
class FailedTry:
    kind: Literal["rate_limit", "outage", "settings", "request", "answer"]
    what: str
    remedy: str
    retry_after: float = 0.0
    """The seconds that the provider asked us to wait."""

    def wait(self, tries: int) -> float | None:
        """Seconds until the next try, or None to give up."""
        if tries >= _TRIES[self.kind] or self.retry_after > _LONGEST_WAIT:
            return None
        return max(self.retry_after, FIRST_WAIT * 2.0 ** (tries - 1) * random.uniform(1, 1.25))

    def error(self, endpoint: Endpoint, tries: int) -> ModelError:
        times = f" {tries} times" if tries > 1 else ""
        what = _shown(self.what, endpoint)
        message = f"{endpoint.model} failed{times}: {what}. {self.remedy}".strip()
        return _ERRORS.get(self.kind, ProviderFailed)(message)


def read_failure(error: Exception, endpoint: Endpoint) -> FailedTry:
    setting = endpoint.setting
    if isinstance(error, TimeoutError):
        what = f"no answer in {endpoint.timeout:g} seconds"
        return FailedTry("outage", what, f"If it is only slow, raise {setting('timeout')}.")
    if isinstance(error, AnswerTooLarge):
        return FailedTry("answer", str(error), "Limit the length of answers on the server.")
    if isinstance(error, BadStatus):
        return _read_status(error.status, str(error), seconds_to_wait(error.retry_after), endpoint)
    return FailedTry("outage", str(error) or type(error).__name__, _outage_remedy(endpoint))


def _read_status(status: int, body: str, wait: float, endpoint: Endpoint) -> FailedTry:
    setting = endpoint.setting
    failure = failure_of_status(status, body.encode(errors="replace"))
    what = failure.text
    if status == 402 or _NO_CREDIT.search(body):
        return FailedTry("settings", what, "Add credit to the account, or raise its limit.")
    if status == 429:
        asked = f"It asks for a wait of {wait:.0f} seconds. " if wait > _LONGEST_WAIT else ""
        remedy = f"{asked}Try later, or lower {setting('concurrency')}."
        return FailedTry("rate_limit", what, remedy, wait)
    if status in (404, 405) or status < 400 or _NO_MODEL.search(body):
        base = f" and {setting('base_url')}, which often ends in /v1" if endpoint.base_url else ""
        return FailedTry("settings", what, f"Check {setting('model')}{base}.")
    if status in (401, 403) or (status in (400, 413, 422) and failure.providers_fault):
        return FailedTry("settings", what, f"Check {setting('api_key')}.")
    if failure.providers_fault or status == 409:
        return FailedTry("outage", what, _outage_remedy(endpoint), wait)
    return FailedTry("request", what, "")


def _outage_remedy(endpoint: Endpoint) -> str:
    return f"Check {endpoint.setting('base_url')}." if endpoint.base_url else "Try later."


def _shown(what: str, endpoint: Endpoint) -> str:
    """One short line, without the key, which some servers quote when they refuse it."""
    secrets = {*secrets_in(os.environ), endpoint.api_key or ""}
    return " ".join(Redactor(secrets).text(what).split())[:_SHOWN_CHARACTERS].rstrip(".")
