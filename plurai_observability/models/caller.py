"""Calls a model for one piece of work, and keeps the record of each call."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from plurai_observability.models.cache import Cache
from plurai_observability.models.endpoint import Endpoint
from plurai_observability.models.errors import BadAnswer, ModelError
from plurai_observability.models.model import Completion, Model
from plurai_observability.models.prices import cost_of
from plurai_observability.records.events import Message, ModelCall
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import stable_id
from plurai_observability.util.errors import UsageError

T = TypeVar("T")
Role = Literal["agent", "simulator", "judge", "tool"]

ANSWER_TRIES = 3
_TAKE_OPEN_SCHEMAS = ("openai", "llamacpp")
_ECHOED_CHARACTERS = 2000
_SHOWN_CHARACTERS = 120


class Caller:
    """`scope` tells apart, in the cache, callers that send the same request: give it the
    scenario and the trial. `redactor` cleans what is sent. Both methods raise `ModelError`,
    or `UsageError` where `Model.prepare` would.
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
        self._cache = cache
        self._scope = list(scope)
        self._redactor = redactor
        self._sent: Counter[str] = Counter()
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
        completion = await self._complete(
            messages, on_try, tools=list(tools), max_tokens=max_tokens
        )
        return completion.message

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
            completion = await self._complete(asked, response_format=form)
            text = str(completion.message.get("content") or "")
            try:
                answer = answers.read_answer(text, shape)
                if check is not None:
                    check(answer)
                return answer
            except ValueError as error:
                problem = _cause(completion) or str(error).rstrip(".")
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
    ) -> Completion:
        endpoint, cache = self._model.endpoint, self._cache
        sent = self._redactor.copy(list(messages)) if self._redactor else list(messages)
        request = {"messages": sent} | {name: value for name, value in options.items() if value}
        key = self._key(request) if cache else ""
        started_at = time.time()
        replayed = cache is not None and cache.mode == "replay"
        if cache and replayed:
            completion = cache.read(key)
        else:
            completion = await self._model.complete(request, on_try)
        call = ModelCall(
            role=self._role,
            model=endpoint.name,
            provider=endpoint.provider,
            input=self._new_messages(sent, completion.message),
            output=completion.message,
            input_tokens=completion.input_tokens,
            output_tokens=completion.output_tokens,
            cached_tokens=completion.cached_tokens,
            started_at=started_at,
            ended_at=time.time(),
        )
        call.cost = 0.0 if replayed else cost_of(call, endpoint.price)
        self.calls.append(call)
        if cache and not replayed:
            cache.write(key, completion)
        return completion

    def _key(self, request: dict[str, Any]) -> str:
        """Leaves out the server's address, which differs between machines."""
        # The schema's wording is pydantic's, and may change with its version.
        asked = {name: value for name, value in request.items() if name != "response_format"}
        key = stable_id(self._model.endpoint.model, self._role, self._scope, asked)
        self._sent[key] += 1
        return stable_id(key, self._sent[key])

    def _new_messages(self, sent: list[Message], answer: Message) -> list[Message]:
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


def _cause(completion: Completion) -> str | None:
    if completion.message.get("refusal") or completion.finish_reason == "content_filter":
        return "it is a refusal"
    return "it was cut off, so it must be shorter" if completion.finish_reason == "length" else None
