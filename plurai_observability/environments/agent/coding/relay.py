"""In the runner: forwards a vendor program's model requests in the provider's own format."""

import asyncio
import importlib.util
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import httpx2

from plurai_observability.environments.agent.coding.base import VendorHarness
from plurai_observability.environments.agent.coding.own_calls import OwnCalls
from plurai_observability.models import Caller, Endpoint, Model
from plurai_observability.models.model import Completion, _Connection
from plurai_observability.models.prices import cost_of
from plurai_observability.records.events import Message, ModelCall, ToolEvent
from plurai_observability.util.errors import UsageError, missing_extra
from plurai_observability.wire import Answer, format_of

_PROVIDERS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_FORWARDED = ("anthropic-", "openai-beta", "x-codex-", "x-openai-", "originator", "user-agent")
# The program has its own answer to these, such as compacting a conversation that is too long.
_REFUSALS = (400, 413, 422)
# Tools that the provider runs, which would get round a Runtime's closed network.
_HOSTED = {"web_search": "web_search", "web_fetch": "network_fetch", "mcp": "mcp"}


@dataclass
class Request:
    body: dict[str, Any]
    headers: dict[str, str]
    sent: list[Message]


@dataclass(kw_only=True)
class Reply(Completion):
    raw: dict[str, Any]
    """`status`, `content_type` and `body`, for the program."""
    answer: Answer
    """It has an error only for a refusal, which the program handles itself."""


class _BrokenAnswer(Exception):
    """The provider began with status 200, and then reported an error or broke off."""


class _BadStatus(Exception):
    """Holds the arguments of `_failure`."""


class RelayModel(Model):
    """Has the retries and the bound on requests of any model, and sends bodies as they are."""

    def __init__(self, endpoint: Endpoint, harness: VendorHarness) -> None:
        super().__init__(endpoint)
        self.harness = harness
        self.path = f"/v1/{harness.api}"
        wire = format_of(self.path)
        assert wire is not None
        self.wire = wire

    async def aclose(self) -> None:
        if self._connection:
            await self._connection.client.aclose()
        self._connection = None

    def _connect(self) -> _Connection:
        if self._connection is None:
            slots = asyncio.Semaphore(self.endpoint.concurrency)
            self._connection = _Connection(self._client(), slots)
        return self._connection

    def _client(self) -> httpx2.AsyncClient:
        endpoint, name, provider = self.endpoint, self.harness.name, self.harness.provider
        if importlib.util.find_spec("any_llm") is None:
            raise missing_extra(f"The Harness {name!r}", "models")
        if endpoint.provider != provider:
            raise UsageError(
                f"The Harness {name!r} speaks only the API of {provider}, and the model is "
                f"{endpoint.model}. Write {provider}/NAME, with base_url= for another server that "
                "has that API."
            )
        if not (endpoint.api_key or endpoint.base_url):
            raise UsageError(
                f"{endpoint.model} needs a key. Set api_key= or {provider.upper()}_API_KEY. "
                f"The Harness {name!r} does not use the program's own login."
            )
        url, key = (endpoint.base_url or _PROVIDERS[provider]).rstrip("/"), endpoint.api_key
        headers = {"authorization": f"Bearer {key or 'no-key'}"}
        if provider == "anthropic":
            url, headers = f"{url.removesuffix('/v1')}/v1", {"x-api-key": key or "no-key"}
        return httpx2.AsyncClient(base_url=url, headers=headers, timeout=None)

    async def _send(self, client: Any, request: dict[str, Any]) -> Reply:
        try:
            return self._read(await client.post(self.harness.api, **request))
        except Exception as error:
            # Only a failure needs this library, and other trials must not wait while it loads.
            await asyncio.to_thread(importlib.import_module, "any_llm")
            if isinstance(error, _BadStatus):
                raise _failure(*error.args) from None
            raise

    def _read(self, response: httpx2.Response) -> Reply:
        status, body = response.status_code, response.text
        kind = response.headers.get("content-type", "application/json")
        answer = self.wire.read_answer(status, kind, response.content)
        if status == 200 and (answer.providers_fault or not answer.complete):
            raise _BrokenAnswer(answer.error or "the answer broke off")
        if status in _REFUSALS and answer.providers_fault:
            # Trouble with the account, which no further try would mend.
            raise _BadStatus(402 if "credit" in body else 401, response)
        if status not in (200, *_REFUSALS):
            raise _BadStatus(status, response)
        raw = {"status": status, "content_type": kind, "body": body}
        return Reply(message={}, raw=raw, answer=answer)


def _failure(status: int, response: httpx2.Response) -> Exception:
    """As the model layer's own client would raise it."""
    from any_llm import exceptions as known

    if status == 429:
        code = "insufficient_quota" if "insufficient_quota" in response.text else None
        wait = response.headers.get("retry-after")
        return known.RateLimitError(response.text, retry_after=wait, status_code=status, code=code)
    kinds = {
        401: known.AuthenticationError,
        403: known.AuthenticationError,
        404: known.ModelNotFoundError,
    }
    return kinds.get(status, known.ProviderError)(response.text, status_code=status)


class RelayCaller(Caller):
    """One trial's exchanges."""

    def __init__(self, model: RelayModel) -> None:
        super().__init__(model, "agent")
        self.raw: dict[str, Any] = {}
        """The reply to the last request."""
        self.own_calls = OwnCalls(model.harness)
        self._hosted: list[Message] = []
        self._path, self._wire = model.path, model.wire

    def read(self, text: str, headers: Mapping[str, Any], denied: Mapping[str, str]) -> Request:
        """Raises ValueError. The program's shell could have sent this, so none of it is trusted."""
        try:
            body = json.loads(text)
            kinds = [str(tool.get("type")) for tool in body.get("tools") or ()]
            # The model that the program names does not matter, since `forward` replaces it.
            asked = self._wire.read_request(self._path, body | {"model": ""})
        except (ValueError, TypeError, AttributeError, RecursionError):
            asked = None
        if asked is None:
            raise ValueError("it is not in the provider's format.")
        sent = [message for item in asked.items for message in self._wire.read_item(item)]
        for kind, capability in _HOSTED.items():
            if capability in denied and any(each.startswith(kind) for each in kinds):
                raise ValueError(f"it asks for the provider's {kind}, and {capability} is denied.")
        kept = {k: str(v) for k, v in headers.items() if k.lower().startswith(_FORWARDED)}
        return Request(body, kept | {"content-type": "application/json"}, sent)

    def finished_calls(self, sent: list[Message], denied: Mapping[str, str]) -> list[ToolEvent]:
        hosted, self._hosted = self._hosted, []
        return list(self.own_calls.answered([*sent, *hosted], denied))

    async def forward(self, request: Request, on_try: Callable[[bool], None]) -> Message:
        endpoint, started_at = self._model.endpoint, time.time()
        # A program may pick another model for side work, and only the Agent's is under test.
        content = json.dumps(request.body | {"model": endpoint.name})
        reply = await self._model.complete({"content": content, "headers": request.headers}, on_try)
        assert isinstance(reply, Reply)
        self.raw = reply.raw
        answer = reply.answer
        if answer.error:
            return {}
        self._hosted = answer.results
        call = ModelCall(
            **vars(replace(answer.usage, model=endpoint.name, provider=endpoint.provider)),
            input=self._new_messages(request.sent, answer.message),
            output=answer.message,
            reasoning=answer.reasoning,
            started_at=started_at,
            ended_at=time.time(),
        )
        call.cost = cost_of(call, endpoint.price)
        self.calls.append(call)
        self.own_calls.asked(answer.message)
        return answer.message
