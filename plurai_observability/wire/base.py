"""What every format gives, and the reading that the formats share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from plurai_observability.records.events import Message
from plurai_observability.records.messages import (
    Converted,
    Usage,
    convert_messages,
    without_attachments,
)
from plurai_observability.records.messages.usage import NO_USAGE
from plurai_observability.util.json import loads, to_jsonable, to_text
from plurai_observability.wire.errors import ProviderError, failure_in, failure_of_status
from plurai_observability.wire.framing import events_in, is_stream

Json = dict[str, Any]


@dataclass(kw_only=True)
class Request:
    model: str | None
    stream: bool
    items: list[object]
    """The prompt in order, system prompt first, as raw chunks for `WireFormat.read_item`."""
    tools: list[Json] = field(default_factory=list)
    """`name`, `description` and `parameters` of each tool that the agent itself would run."""
    forced_tool: str | None = None
    """The one tool that the model is made to call."""
    continues: str | None = None
    """The id of an earlier answer, whose conversation the provider puts before `items`."""

    def __post_init__(self) -> None:
        # The agent may have sent anything, and a name must be text.
        self.model, self.forced_tool, self.continues = (
            name if type(name) is str else None
            for name in (self.model, self.forced_tool, self.continues)
        )
        self.tools = [tool for tool in self.tools if type(tool["name"]) is str]


@dataclass(kw_only=True)
class Answer:
    id: str | None = None
    message: Message = field(default_factory=dict)
    """The assistant's message, without its reasoning. Empty when there is an `error`."""
    results: list[Message] = field(default_factory=list)
    """The results of the tools that the provider ran itself. `message` holds their calls."""
    reasoning: str | None = None
    usage: Usage = NO_USAGE
    error: str | None = None
    providers_fault: bool = False
    """Whether `error` is an outage or trouble with the account, and not a bad request."""
    complete: bool = True
    """False when a stream stops before its end. The other fields then hold what arrived."""
    is_pending: bool = False
    """The provider has only taken the request on, and is to be polled for its answer."""


class WireFormat(ABC):
    """One provider's API. No method raises, whatever it is given."""

    call_markers: tuple[bytes, ...]
    """An answer that holds none of these calls no tool."""

    def __init__(self, name: str, provider: str) -> None:
        self.name = name
        self.provider = provider
        """As genai-prices names it."""

    def read_request(self, path: str, body: Json) -> Request | None:
        """None when the body is not a call to a model."""
        try:
            return self._request(unquote(path.partition("?")[0]).rstrip("/"), body)
        except (AttributeError, LookupError, TypeError):
            return None

    def read_item(self, item: object) -> list[Message]:
        """The chat messages in one of `Request.items`. What cannot be read is kept as JSON text."""
        try:
            return [_recorded(each) for each in self._convert_item(item)]
        except Exception:
            return [{"role": "user", "content": to_text(to_jsonable(item))}]

    def read_answer(self, status: int, content_type: str, body: bytes) -> Answer:
        """Reads a whole body, streamed or not, after any compression has been undone."""
        try:
            if not 200 <= status < 300:
                raise failure_of_status(status, body)
            response, complete = self._response(content_type, body)
            first, *results = self._convert_response(response)
            return Answer(
                id=first.id,
                message=_recorded(first),
                results=[_recorded(result) for result in results],
                reasoning=first.reasoning,
                usage=replace(first.usage, provider=self.provider),
                complete=complete,
                is_pending=complete and response.get("status") in ("queued", "in_progress"),
            )
        except ProviderError as failure:
            return Answer(error=failure.text, providers_fault=failure.providers_fault)
        except Exception:
            start = body[:200].decode(errors="replace")
            error = f"HTTP {status} with an answer that cannot be read: {start!r}"
            return Answer(error=error, providers_fault=True)

    def tools_named(self, content_type: str, body_so_far: bytes) -> list[str]:
        """The agent's own tools that the model has begun to call, once for each call."""
        if not any(marker in body_so_far for marker in self.call_markers):
            return []
        try:
            response, _ = self._response(content_type, body_so_far, lenient=True)
            return [name for name in self._tools_called(response) if name and type(name) is str]
        except Exception:
            return []

    def write_error(self, status: int, message: str) -> tuple[dict[str, str], bytes]:
        """The headers and body with which this provider reports a failure."""
        body = json.dumps(self._error_body(status, message)).encode()
        return {"content-type": "application/json", **self._error_headers(status)}, body

    def _response(self, content_type: str, body: bytes, lenient: bool = False) -> tuple[Json, bool]:
        """The answer as it would be without streaming, and whether all of it arrived."""
        if is_stream(content_type, body):
            return self._gather(self._checked(events_in(content_type, body), lenient))
        response = loads(body)
        if failure := failure_in(response):
            raise failure
        return self._whole(response)

    def _checked(self, events: Iterator[Json], lenient: bool) -> Iterator[Json]:
        """Raises at an error in the stream, or with `lenient` gives what came before it."""
        try:
            for event in events:
                if failure := failure_in(event):
                    raise failure
                yield event
        except (ProviderError, ValueError):
            if not lenient:
                raise

    def _whole(self, response: Json) -> tuple[Json, bool]:
        return response, True

    def _convert_item(self, item: Any) -> list[Converted]:
        return convert_messages([item], lenient=True)

    def _convert_response(self, response: Json) -> list[Converted]:
        return convert_messages([response], lenient=True)

    def _error_headers(self, status: int) -> dict[str, str]:
        return {}

    @abstractmethod
    def _request(self, path: str, body: Json) -> Request | None: ...

    @abstractmethod
    def _gather(self, events: Iterable[Json]) -> tuple[Json, bool]:
        """Builds the whole response from a stream, and tells whether the stream's end arrived."""

    @abstractmethod
    def _tools_called(self, response: Json) -> Iterable[object]: ...

    @abstractmethod
    def _error_body(self, status: int, message: str) -> Json: ...


def tool_definition(tool: Json, parameters: object) -> Json:
    description = tool.get("description") or ""
    return {"name": tool["name"], "description": description, "parameters": parameters or {}}


def maps_in(value: object) -> list[Json]:
    """The maps in what should be a list of them. A malformed tool must not hide a whole call."""
    return [each for each in value if type(each) is dict] if type(value) is list else []


def _recorded(converted: Converted) -> Message:
    """The message in the one form that an answer and the agent's echo of it both take."""
    message = without_attachments(converted.message)
    if converted.failed:
        message["is_error"] = True
    if message["role"] == "assistant":
        # Frameworks add their agent's name to an echo, and write its arguments anew.
        message.pop("name", None)
        for call in message.get("tool_calls", ()):
            call["function"]["arguments"] = _respaced(call["function"]["arguments"])
    return message


def _respaced(arguments: str) -> str:
    try:
        value = loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return arguments
    return to_text(to_jsonable(value)) if type(value) is dict else arguments
