"""Calls a model for one piece of work, and keeps the record of each call."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from plurai_observability.models.cache import Cache, CacheCursor
from plurai_observability.models.clients.base import ModelReply
from plurai_observability.models.endpoint import Endpoint
from plurai_observability.models.errors import BadAnswer, ModelError
from plurai_observability.models.model import Model
from plurai_observability.models.prices import cost_of
from plurai_observability.records.events import Message, ModelCall
from plurai_observability.records.redaction import Redactor
from plurai_observability.util.errors import UsageError
from plurai_observability.util.threads import in_thread

T = TypeVar("T")
Role = Literal["agent", "simulator", "judge", "tool"]

ANSWER_TRIES = 3
_TAKE_OPEN_SCHEMAS = ("openai", "llamacpp")
_ECHOED_CHARACTERS = 2000
_SHOWN_CHARACTERS = 120


class Caller:
    """Makes the model calls of one piece of work, such as one eval of one trial.

    Two trials may send the same request and get different answers. `scope` keeps those apart in
    the cache, so it should hold the scenario and the trial. `redactor` cleans what is sent.
    `chat` and `ask` raise `ModelError`, or `UsageError` where `Model.prepare` would.
    """

    def __init__(
        self,
        model: Model,
        role: Role,
        *,
        cache: Cache | None = None,
        scope: Sequence[object] = (),
        redactor: Redactor | None = None,
    ) -> None:
        self.calls: list[ModelCall] = []
        """Every call that was answered, usably or not."""
        self._model = model
        self._role: Role = role
        self._cache = cache and CacheCursor(cache, model.endpoint.model, role, scope)
        self._redactor = redactor
        self._recorded: list[Message] = []

    async def chat(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[dict[str, Any]] = (),
        max_tokens: int | None = None,
        on_try: Callable[[bool], None] = lambda sending: None,
    ) -> Message:
        """The assistant's message, with any `tool_calls`. All is in OpenAI's chat format.

        `on_try` is as in `Model.complete`.
        """
        reply = await self._complete(messages, on_try, tools=list(tools), max_tokens=max_tokens)
        return reply.message

    async def ask(
        self,
        messages: Sequence[Message],
        shape: type[T],
        *,
        check: Callable[[T], object] | None = None,
        schema: dict[str, Any] | None = None,
    ) -> T:
        """A JSON answer as `shape`: a dataclass, TypedDict or pydantic model.

        The messages must describe the form, because not every server takes a schema. `check`
        raises ValueError to reject an answer. The model is told what was wrong and asked again.
        `schema` is offered to the server in place of the one that `shape` implies.
        """
        from plurai_observability.models import answers

        takes_open = schema is not None and self._model.endpoint.provider in _TAKE_OPEN_SCHEMAS
        schema, form = schema or answers.schema_of(shape), None
        if takes_open or answers.is_closed(schema):
            form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        asked = list(messages)
        for _ in range(ANSWER_TRIES):
            reply = await self._complete(asked, response_format=form)
            text = str(reply.message.get("content") or "")
            try:
                answer = answers.read_answer(text, shape)
                if check is not None:
                    check(answer)
                return answer
            except ValueError as error:
                problem = _cause(reply) or str(error).rstrip(".")
            again = f"That answer cannot be used: {problem}. Answer again, with one JSON object."
            asked = [
                *messages,
                {"role": "assistant", "content": text.strip()[:_ECHOED_CHARACTERS] or "(nothing)"},
                {"role": "user", "content": again},
            ]
        endpoint = self._model.endpoint
        said = json.dumps(text[:_SHOWN_CHARACTERS], ensure_ascii=False)
        raise BadAnswer(
            f"{endpoint.model} gave no usable answer in {ANSWER_TRIES} tries: {problem}. The last "
            f"began {said}. Try a more capable {endpoint.setting('model')}."
        )

    async def _complete(
        self,
        messages: Sequence[Message],
        on_try: Callable[[bool], None] = lambda sending: None,
        **options: Any,
    ) -> ModelReply:
        endpoint = self._model.endpoint
        sent = self._redactor.copy(list(messages)) if self._redactor else list(messages)
        options = {name: value for name, value in options.items() if value}
        entry = self._cache and self._cache.entry({"messages": list(messages)} | options)
        started_at = time.time()
        recorded = entry.read() if entry else None
        reply = recorded or await self._model.complete({"messages": sent} | options, on_try)
        call = ModelCall(
            role=self._role,
            model=endpoint.name,
            provider=endpoint.provider,
            input=self._new_messages(sent, reply.message),
            output=reply.message,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cached_tokens=reply.cached_tokens,
            replayed=recorded is not None,
            started_at=started_at,
            ended_at=time.time(),
        )
        # A replayed call keeps its price, so that an eval on cost gives the same verdict again.
        call.cost = cost_of(call, endpoint.price)
        self.calls.append(call)
        if entry and not recorded:
            if entry.cache.patterns:
                # A slow pattern must not hold up the event loop.
                await in_thread(lambda: entry.write(reply))
            else:
                entry.write(reply)
        return reply

    def _new_messages(self, sent: list[Message], answer: Message) -> list[Message]:
        """The part of `sent` that the last call and its answer have not already recorded."""
        shared = 0
        for earlier, message in zip(self._recorded, sent, strict=False):
            if earlier.get("content") != message.get("content"):
                break
            shared += 1
        self._recorded = [*sent, answer]
        return sent[shared:]


def check_endpoint(endpoint: Endpoint) -> str | None:
    """Makes one small request. Returns what is wrong and its remedy, or None if it works."""

    async def greet() -> None:
        model = Model(endpoint)
        try:
            await Caller(model, "simulator").chat([{"role": "user", "content": "Say only: ok"}])
        finally:
            await model.aclose()

    try:
        asyncio.run(greet())
    except (ModelError, UsageError) as error:
        return str(error)
    return None


def _cause(reply: ModelReply) -> str | None:
    """Why the answer is unusable, where the provider says so."""
    if reply.message.get("refusal") or reply.finish_reason == "content_filter":
        return "it is a refusal"
    return "it was cut off, so it must be shorter" if reply.finish_reason == "length" else None
