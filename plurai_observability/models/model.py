"""One endpoint's client: a bound on requests at once, timeouts and retries."""

import asyncio
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from plurai_observability.models.endpoint import Endpoint
from plurai_observability.models.errors import RequestRefused
from plurai_observability.models.failures import read_failure
from plurai_observability.records.events import Message
from plurai_observability.records.messages.usage import read_usage
from plurai_observability.util.errors import UsageError, missing_extra
from plurai_observability.util.json import to_jsonable

# Anthropic's API has no default. Others get none: a small server refuses a limit above its own.
_ANTHROPIC_MAX_TOKENS = 8192


@dataclass(kw_only=True)
class Completion:
    message: Message
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None


@dataclass
class _Connection:
    """What belongs to one event loop."""

    client: Any
    slots: asyncio.Semaphore
    loop: asyncio.AbstractEventLoop | None = None


class Model:
    """Share one among all that call an endpoint, so that its limits hold across them."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._connection: _Connection | None = None
        self._paused_until = 0.0
        self._takes_schemas = True

    def prepare(self) -> None:
        """Loads the SDK and makes no request. Raises UsageError if no call could succeed."""
        self._connect()

    async def complete(
        self, request: dict[str, Any], on_try: Callable[[bool], None] = lambda sending: None
    ) -> Completion:
        """`request` holds OpenAI's chat arguments. Raises ModelError.

        `on_try` gets True as each try is sent, and False if that try fails.
        """
        plain = {name: value for name, value in request.items() if name != "response_format"}
        if self._takes_schemas and len(plain) < len(request):
            try:
                return await self._with_retries(request, on_try)
            except RequestRefused:
                # Servers word this refusal in too many ways to recognise, so try without.
                completion = await self._with_retries(plain, on_try)
                self._takes_schemas = False
                return completion
        return await self._with_retries(plain, on_try)

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection is None or connection.loop not in (None, asyncio.get_running_loop()):
            return
        close = getattr(getattr(connection.client, "client", None), "close", None)
        if close is not None and inspect.isawaitable(closing := close()):
            await closing

    def _connect(self) -> _Connection:
        if self._connection is None:
            slots = asyncio.Semaphore(self.endpoint.concurrency)
            self._connection = _Connection(_create_client(self.endpoint), slots)
        return self._connection

    async def _with_retries(
        self, request: dict[str, Any], on_try: Callable[[bool], None]
    ) -> Completion:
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
                        return await self._send(connection.client, request)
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

    async def _send(self, client: Any, request: dict[str, Any]) -> Completion:
        if "anthropic" in self.endpoint.provider:
            request = {"max_tokens": _ANTHROPIC_MAX_TOKENS} | request
        response = await client.acompletion(model=self.endpoint.name, **request)
        if not response.choices:
            raise ValueError("the answer holds no message")
        choice, usage = response.choices[0], read_usage(response)
        # `reasoning` is any-llm's own field, which a server may refuse to be sent back.
        message = choice.message.model_dump(exclude_none=True, exclude={"reasoning"})
        return Completion(
            message=to_jsonable({"content": None} | message),
            finish_reason=choice.finish_reason,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cached_tokens,
        )


def _create_client(endpoint: Endpoint) -> Any:
    try:
        from any_llm import AnyLLM, exceptions
    except ImportError:
        raise missing_extra(f"Calling {endpoint.model}", "models") from None
    model, key = endpoint.setting("model"), endpoint.setting("api_key")
    if not (endpoint.provider and endpoint.name):
        raise UsageError(f"{model} must be provider/model, such as openai/gpt-4o-mini.")
    try:
        provider = AnyLLM.get_provider_class(endpoint.provider)
        return provider(
            # Without one, the SDK would hand the vendor's own key to this other server.
            api_key=endpoint.api_key or ("no-key" if endpoint.base_url else None),
            api_base=endpoint.base_url,
            unified_exceptions=True,
            max_retries=None if provider.MAX_RETRIES_SUPPORT == "unsupported" else 0,
        )
    except exceptions.UnsupportedProviderError as error:
        raise UsageError(
            f"{model} names the provider {endpoint.provider!r}, which is unknown. For an "
            f"OpenAI-compatible server, write openai/{endpoint.model} and set "
            f"{endpoint.setting('base_url')}. The providers are "
            f"{', '.join(sorted(error.supported_providers))}."
        ) from None
    except exceptions.MissingApiKeyError as error:
        raise UsageError(
            f"{endpoint.model} needs a key. Set {key} or {error.env_var_name}."
        ) from None
    except ImportError:
        raise UsageError(
            f"{endpoint.model} needs its provider's library. "
            f'Install it with: pip install "any-llm-sdk[{endpoint.provider}]"'
        ) from None
    except (exceptions.AnyLLMError, ValueError) as error:
        raise UsageError(f"{endpoint.model} ({model}) cannot be used: {error}") from None
