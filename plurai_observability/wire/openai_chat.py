"""OpenAI's Chat Completions, which Azure, OpenRouter, vLLM and many others speak too."""

from collections.abc import Iterable
from typing import Any

from plurai_observability.records.messages import Converted, convert_messages
from plurai_observability.wire.base import Json, Request, WireFormat, maps_in, tool_definition

_ERRORS = {
    401: ("invalid_request_error", "invalid_api_key"),
    429: ("requests", "rate_limit_exceeded"),
}


class Format(WireFormat):
    call_markers = (b'"tool_calls"', b'"function_call"')

    def _request(self, path: str, body: Json) -> Request | None:
        if type(messages := body.get("messages")) is not list:
            return None
        deployment = path.partition("/deployments/")[2].partition("/")[0]
        offered = [_named_part(tool) for tool in maps_in(body.get("tools"))]
        offered += maps_in(body.get("functions"))
        choice = body.get("tool_choice") or body.get("function_call")
        return Request(
            model=body.get("model") or deployment or None,
            stream=bool(body.get("stream")),
            items=messages,
            tools=[tool_definition(t, t.get("parameters")) for t in offered if t.get("name")],
            forced_tool=_named_part(choice).get("name") if type(choice) is dict else None,
        )

    def _gather(self, events: Iterable[Json]) -> tuple[Json, bool]:
        response: Json = {}
        message, complete = _StreamedMessage(), False
        for chunk in events:
            for name in ("id", "model", "usage"):
                if chunk.get(name):
                    response[name] = chunk[name]
            complete = complete or "done" in chunk
            for choice in chunk.get("choices") or ():
                if not choice.get("index"):
                    message.add(choice.get("delta") or {})
                    complete = complete or bool(choice.get("finish_reason"))
        return response | {"choices": [{"message": message.whole()}]}, complete

    def _convert_response(self, response: Json) -> list[Converted]:
        # Only the choices say what this is: a gateway may add fields of its own beside them.
        kept = {name: response.get(name) for name in ("id", "model", "usage", "choices")}
        return convert_messages([kept], lenient=True)

    def _tools_called(self, response: Json) -> Iterable[object]:
        for choice in response["choices"]:
            message = choice["message"]
            for call in message.get("tool_calls") or [message.get("function_call") or {}]:
                yield _named_part(call).get("name")

    def _error_body(self, status: int, message: str) -> Json:
        return error_body(status, message)


def error_body(status: int, message: str) -> Json:
    usual = "server_error" if status >= 500 else "invalid_request_error"
    kind, code = _ERRORS.get(status, (usual, None))
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _named_part(tool: Json) -> Json:
    """The part of a tool, a tool choice or a call that has the tool's name."""
    part = tool.get("function") or tool.get("custom")
    return part if type(part) is dict else tool


class _StreamedMessage:
    def __init__(self) -> None:
        self._texts = dict.fromkeys(("content", "refusal", "reasoning"), "")
        self._blocks: list[Any] = []
        self._calls: list[Json] = []
        self._call_at: dict[object, Json] = {}

    def add(self, delta: Json) -> None:
        if type(content := delta.get("content")) is list:
            # Mistral streams its reasoning as blocks.
            self._blocks += [self._texts["content"], *content]
            self._texts["content"] = ""
        elif content:
            self._texts["content"] += content
        self._texts["refusal"] += delta.get("refusal") or ""
        if type(thought := delta.get("reasoning_content") or delta.get("reasoning")) is str:
            self._texts["reasoning"] += thought
        for part in delta.get("tool_calls") or ():
            self._add_call(part)
        if legacy := delta.get("function_call"):
            self._add_call({"function": legacy})

    def _add_call(self, part: Json) -> None:
        given, call_id = _named_part(part), part.get("id")
        call = self._call_at.get(part.get("index"))
        # Some servers give every call the same index, or none, so a new id starts a call too.
        if call is None or (given.get("name") and call_id and call["id"] not in (None, call_id)):
            call = {"id": None, "type": part.get("type"), "function": {"name": "", "arguments": ""}}
            self._calls.append(call)
            self._call_at[part.get("index")] = call
        call["id"], function = call["id"] or call_id, call["function"]
        if (name := given.get("name")) and name != function["name"]:
            function["name"] += name
        piece = given.get("arguments") or given.get("input") or ""
        function["arguments"] = function["arguments"] + piece if type(piece) is str else piece

    def whole(self) -> Json:
        content = [*self._blocks, self._texts["content"]]
        return {"role": "assistant", **self._texts, "content": content, "tool_calls": self._calls}
