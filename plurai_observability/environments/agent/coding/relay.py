"""In the runner: forwards a vendor program's model requests in the provider's own format."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from plurai_observability.environments.agent.coding.base import VendorHarness
from plurai_observability.environments.agent.coding.own_calls import OwnCalls
from plurai_observability.models import Caller, Endpoint, Model
from plurai_observability.models.clients.base import ModelReply
from plurai_observability.models.clients.http import HttpApi
from plurai_observability.models.prices import cost_of
from plurai_observability.records.events import Message, ModelCall, ToolEvent
from plurai_observability.util.errors import UsageError
from plurai_observability.wire import Answer, WireFormat, format_of

# A streamed answer spends about 200 bytes on each token.
_MAX_STREAM_BYTES = 64_000_000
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
class Reply(ModelReply):
    raw: dict[str, Any]
    """`status`, `content_type` and `body`, for the program."""
    answer: Answer
    """It has an error only for a refusal, which the program handles itself."""


class _BrokenAnswer(Exception):
    """The provider began with status 200, and then reported an error or broke off."""


class RelayModel(Model):
    """Has the retries and the bound on requests of any model, and sends bodies as they are."""

    def __init__(self, endpoint: Endpoint, harness: VendorHarness) -> None:
        super().__init__(endpoint)
        self.harness = harness
        self.path = f"/v1/{harness.api}"
        wire = format_of(self.path)
        assert wire is not None
        self.wire = wire

    def _create_client(self) -> "_RelayClient":
        endpoint, name, provider = self.endpoint, self.harness.name, self.harness.provider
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
        return _RelayClient(HttpApi(endpoint), self.harness.api, self.wire)


class _RelayClient:
    def __init__(self, api: HttpApi, path: str, wire: WireFormat) -> None:
        self._api = api
        self._path = path
        self._wire = wire

    async def send(self, request: dict[str, Any]) -> Reply:
        response = await self._api.post(self._path, **request, limit=_MAX_STREAM_BYTES)
        status, kind = response.status, response.headers.get("content-type", "application/json")
        answer = self._wire.read_answer(status, kind, response.body)
        if status == 200 and (answer.providers_fault or not answer.complete):
            raise _BrokenAnswer(answer.error or "the answer broke off")
        # A refusal that is the provider's fault is trouble with the account.
        if status != 200 and (answer.providers_fault or status not in _REFUSALS):
            raise response.error()
        body = response.body.decode(errors="replace")
        raw = {"status": status, "content_type": kind, "body": body}
        return Reply(message={}, raw=raw, answer=answer)

    async def aclose(self) -> None:
        await self._api.aclose()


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
