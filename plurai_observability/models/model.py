"""Calls one endpoint, with a limit on requests at once, a timeout and retries."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from plurai_observability.models.clients import create_client
from plurai_observability.models.clients.base import Client, ModelReply
from plurai_observability.models.endpoint import Endpoint
from plurai_observability.models.errors import RequestRefused
from plurai_observability.models.failures import read_failure


@dataclass
class _Connection:
    """A client and a semaphore work on one event loop only, so each loop gets its own."""

    client: Client
    slots: asyncio.Semaphore
    loop: asyncio.AbstractEventLoop | None = None


class Model:
    """All callers of an endpoint should share one `Model`, so that its limits hold across them."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._connection: _Connection | None = None
        self._paused_until = 0.0
        self._takes_schemas = True

    def prepare(self) -> None:
        """Creates the client and makes no request. Raises UsageError if no call could succeed."""
        self._connect()

    async def complete(
        self, request: dict[str, Any], on_try: Callable[[bool], None] = lambda sending: None
    ) -> ModelReply:
        """`request` holds OpenAI's chat arguments. Raises ModelError.

        `on_try` gets True as each try is sent, and False if that try fails.
        """
        plain = {name: value for name, value in request.items() if name != "response_format"}
        if self._takes_schemas and len(plain) < len(request):
            try:
                return await self._with_retries(request, on_try)
            except RequestRefused:
                # Servers refuse a schema in too many wordings to recognise, so try without it.
                completion = await self._with_retries(plain, on_try)
                self._takes_schemas = False
                return completion
        return await self._with_retries(plain, on_try)

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None and connection.loop in (None, asyncio.get_running_loop()):
            await connection.client.aclose()

    def _create_client(self) -> Client:
        """A subclass may speak to the endpoint in another way, with the same retries."""
        return create_client(self.endpoint)

    def _connect(self) -> _Connection:
        if self._connection is None:
            slots = asyncio.Semaphore(self.endpoint.concurrency)
            self._connection = _Connection(self._create_client(), slots)
        return self._connection

    async def _with_retries(
        self, request: dict[str, Any], on_try: Callable[[bool], None]
    ) -> ModelReply:
        loop = asyncio.get_running_loop()
        if self._connection is not None and self._connection.loop not in (None, loop):
            self._connection = None
        connection = self._connect()
        connection.loop = loop
        tries = 0
        async with connection.slots:
            while True:
                while (pause := self._paused_until - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                tries += 1
                on_try(True)
                try:
                    async with asyncio.timeout(self.endpoint.timeout):
                        return await connection.client.send(request)
                except Exception as error:
                    on_try(False)
                    failure = read_failure(error, self.endpoint)
                    if (wait := failure.wait(tries)) is None:
                        raise failure.error(self.endpoint, tries) from error
                if failure.kind == "rate_limit" or failure.retry_after:
                    # The limit is the account's, so every caller waits.
                    self._paused_until = max(self._paused_until, time.monotonic() + wait)
                else:
                    await asyncio.sleep(wait)
