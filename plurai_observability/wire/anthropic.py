"""Anthropic's Messages API, also as Vertex and Bedrock serve it."""

import base64
from collections.abc import Iterable, Iterator

from plurai_observability.records.messages import Converted, convert_messages
from plurai_observability.util.json import loads
from plurai_observability.wire.base import Json, Request, WireFormat, maps_in, tool_definition
from plurai_observability.wire.errors import aws_error_name, failure_in

# The types of tool that the agent runs. The provider runs all others.
_OWN_TOOLS = ("custom", "bash", "text_editor", "computer", "memory")
_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class Format(WireFormat):
    call_markers = (b'"tool_use"', b'"bytes"')

    def _request(self, path: str, body: Json) -> Request | None:
        if self.provider == "anthropic":
            model = body.get("model")
            is_call = "max_tokens" in body or path.endswith("/v1/messages")
        else:
            # Vertex and Bedrock name the model in the path, and serve other makers' on it too.
            named = path.partition("/models/" if self.provider == "google" else "/model/")[2]
            model = named.rpartition(":" if self.provider == "google" else "/")[0]
            is_call = "anthropic_version" in body and model != "count-tokens"
        if not (is_call and type(model) is str and type(body.get("messages")) is list):
            return None
        system, choice = body.get("system"), body.get("tool_choice")
        opening = [{"role": "system", "content": system}] if system else []
        return Request(
            model=model,
            stream=bool(body.get("stream")) or path.endswith("-stream"),
            items=opening + body["messages"],
            tools=[
                tool_definition(tool, tool.get("input_schema"))
                for tool in maps_in(body.get("tools"))
                if tool.get("name") and str(tool.get("type") or "custom").startswith(_OWN_TOOLS)
            ],
            forced_tool=choice.get("name") if type(choice) is dict else None,
        )

    def _gather(self, events: Iterable[Json]) -> tuple[Json, bool]:
        message: Json = {}
        blocks: dict[int, Json] = {}
        complete = False
        for event in _unpacked(events):
            match event:
                case {"type": "content_block_delta", "delta": delta}:
                    block = blocks[event["index"]]
                    for name in ("text", "thinking"):
                        if name in delta:
                            block[name] = (block.get(name) or "") + delta[name]
                    if piece := delta.get("partial_json"):
                        so_far = block.get("input")
                        block["input"] = so_far + piece if type(so_far) is str else piece
                case {"type": "message_start"}:
                    message = event["message"]
                    blocks = dict(enumerate(message.get("content") or ()))
                case {"type": "content_block_start"}:
                    blocks[event["index"]] = event["content_block"]
                case {"type": "message_delta", "usage": dict(usage)}:
                    counted = {name: count for name, count in usage.items() if count is not None}
                    message["usage"] = (message.get("usage") or {}) | counted
                case {"type": "message_stop"}:
                    complete = True
        return message | {"content": list(blocks.values())}, complete

    def _convert_response(self, response: Json) -> list[Converted]:
        kept = {name: response.get(name) for name in ("id", "model", "usage")}
        message = kept | {"role": "assistant", "content": response["content"]}
        return convert_messages([message], lenient=True)

    def _tools_called(self, response: Json) -> Iterable[object]:
        return [each.get("name") for each in response["content"] if each.get("type") == "tool_use"]

    def _error_body(self, status: int, message: str) -> Json:
        if self.provider == "aws":
            return {"message": message}
        kind = _ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def _error_headers(self, status: int) -> dict[str, str]:
        return {"x-amzn-errortype": aws_error_name(status)} if self.provider == "aws" else {}


def _unpacked(events: Iterable[Json]) -> Iterator[Json]:
    """Bedrock sends each of Anthropic's events as base64, inside one of its own."""
    for event in events:
        if "chunk" in event:
            event = loads(base64.b64decode(event["chunk"]["bytes"]))
            if failure := failure_in(event):
                raise failure
        yield event
