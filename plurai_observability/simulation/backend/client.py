"""The backend as seen from another machine: the client of `plurai serve`."""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Self, TypeVar

import httpx2

from plurai_observability.records.events import FaultEvent
from plurai_observability.records.scenarios import (
    Catalog,
    Exchange,
    Played,
    Rows,
    ScenarioSetup,
    Scoring,
    Selection,
    ToolPlay,
    ToolRequest,
    TrialKey,
    UserMove,
)
from plurai_observability.simulation.backend import api
from plurai_observability.simulation.backend.protocol import BackendError
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_json

T = TypeVar("T")
_CONNECT_SECONDS = 10.0
_PASSING_FAILURES = frozenset({408, 429, 500, 502, 503, 504})


@dataclass(frozen=True)
class RetryPolicy:
    """The wait in seconds doubles after each attempt. A server's Retry-After can lengthen it."""

    attempts: int = 6
    first_delay: float = 0.5
    max_delay: float = 30.0

    def delay(self, failures: int, retry_after: str = "") -> float:
        # Jitter keeps a run's many trials from all coming back at once.
        backoff = self.first_delay * 2.0 ** min(failures - 1, 30) * random.uniform(0.5, 1)
        return min(
            max(backoff, float(retry_after) if retry_after.isdecimal() else 0), self.max_delay
        )


class _TooLarge(BackendError):
    """One trial's request is over the limit. That trial is unscored, and the run goes on."""

    def fault(self) -> FaultEvent:
        return FaultEvent(owner="harness", message=str(self), at=time.time())


class OrchestratorClient:
    """The async client of a served backend. Close it with `aclose`, or use `async with`.

    `timeout` is the seconds to wait for an answer. `retry` is a `RetryPolicy`, or the number of
    retries. A wrong URL, key or selection raises `UsageError`, and a server that stays
    unreachable or fails raises `BackendError`.
    """

    def __init__(
        self,
        base_url: str,
        timeout: float = 1200,
        api_key: str | None = None,
        retry: RetryPolicy | int | None = None,
    ) -> None:
        self._url = _parse_url(base_url)
        self.base_url = str(self._url.copy_with(userinfo=b"")).rstrip("/")
        self.timeout = timeout
        self._retry = RetryPolicy(retry + 1) if isinstance(retry, int) else retry or RetryPolicy()
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = api.authorization(api_key)
        self._http: httpx2.AsyncClient | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    async def catalog(self, selection: Selection) -> Catalog:
        return await self._call(api.CatalogRequest(selection), Catalog)

    async def shared_world(self, set_id: str) -> Rows:
        return await self._call(api.SharedWorldRequest(set_id), Rows)

    async def setup(self, key: TrialKey) -> ScenarioSetup:
        return await self._call(api.SetupRequest(key), ScenarioSetup)

    async def next_turn(
        self, key: TrialKey, history: Sequence[Exchange], max_turns: int | None
    ) -> UserMove:
        try:
            return await self._call(api.NextTurnRequest(key, list(history), max_turns), UserMove)
        except _TooLarge as error:
            return UserMove(fault=error.fault())

    async def play_tool(self, key: TrialKey, request: ToolRequest) -> ToolPlay:
        try:
            return await self._call(api.PlayToolRequest(key, request), ToolPlay)
        except _TooLarge as error:
            return ToolPlay(fault=error.fault())

    async def score(self, key: TrialKey, played: Played) -> Scoring:
        try:
            return await self._call(api.ScoreRequest(key, played), Scoring)
        except _TooLarge as error:
            return Scoring(verdicts=[], faults=[error.fault()])

    async def aclose(self) -> None:
        http, self._http = self._http, None
        if http and self._loop is asyncio.get_running_loop():
            await http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _connections(self) -> httpx2.AsyncClient:
        # Connections belong to one event loop, and a script may call asyncio.run many times.
        loop = asyncio.get_running_loop()
        if self._http is None or self._loop is not loop:
            self._loop = loop
            self._http = httpx2.AsyncClient(
                base_url=self._url,
                headers=self._headers,
                timeout=httpx2.Timeout(self.timeout, connect=_CONNECT_SECONDS, pool=None),
                # A proxy from the environment could not reach this machine's loopback.
                trust_env=not api.is_loopback(self._url.host),
            )
        return self._http

    async def _call(self, request: object, result_type: type[T]) -> T:
        path = f"{api.PREFIX}/{api.OPERATIONS[type(request)]}"
        body = to_json(request)
        if len(body) > api.MAX_BODY_BYTES:
            # Not sent, since a server that hangs up on a body looks like one that is down.
            raise _TooLarge(api.too_large())
        failures = 0
        while True:
            try:
                response = await self._connections().post(path, content=body)
            except httpx2.RequestError as error:
                why, retry_after = f"{type(error).__name__}: {error}".rstrip(": "), ""
            else:
                if response.status_code not in _PASSING_FAILURES:
                    return self._result(response, result_type)
                why = f"HTTP {response.status_code} {_field(response, 'error') or ''}".rstrip(". ")
                retry_after = response.headers.get("retry-after", "")
            failures += 1
            if failures >= self._retry.attempts:
                raise BackendError(
                    f"The backend at {self.base_url} failed on attempt {failures} ({why}). "
                    "Check BACKEND__URL, and that plurai serve is running there."
                )
            await asyncio.sleep(self._retry.delay(failures, retry_after))

    def _result(self, response: httpx2.Response, result_type: type[T]) -> T:
        status = response.status_code
        if status == HTTPStatus.OK and (result := _field(response, "result")) is not None:
            try:
                return api.from_json(result_type, result)
            except ValueError as error:
                raise BackendError(
                    f"The backend at {self.base_url} gave an answer that this version cannot "
                    "read. Install the same version on both machines."
                ) from error
        message = _field(response, "error")
        if message and status == api.USAGE_ERROR:
            raise UsageError(message)
        refusal = f"The backend at {self.base_url} refused (HTTP {status}). {message or ''}".strip()
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise UsageError(refusal)
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise _TooLarge(refusal)
        if status == HTTPStatus.BAD_REQUEST:
            raise BackendError(refusal)
        raise UsageError(
            f"{self.base_url} does not serve {api.PREFIX} of the backend's API (HTTP {status}). "
            "Set BACKEND__URL to the URL that plurai serve prints, and use one version on both."
        )


def _parse_url(base_url: str) -> httpx2.URL:
    mistake = UsageError(
        "The backend's URL (BACKEND__URL) must start with http:// or https:// and name a host, "
        "as in http://127.0.0.1:8200."
    )
    try:
        url = httpx2.URL(base_url.strip().rstrip("/"))
    except httpx2.InvalidURL:
        raise mistake from None
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise mistake
    return url


def _field(response: httpx2.Response, name: str) -> Any:
    """None when something other than our server answered."""
    try:
        return response.json()[name]
    except (ValueError, LookupError, TypeError):
        return None
