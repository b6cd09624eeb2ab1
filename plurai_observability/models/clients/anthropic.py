"""Anthropic's Messages API. We translate to it from OpenAI's chat format, and back."""

import re
from typing import Any

from plurai_observability.models.clients.base import ANTHROPIC_MAX_TOKENS, BadStatus, ModelReply
from plurai_observability.models.clients.http import HttpApi
from plurai_observability.models.endpoint import Endpoint
from plurai_observability.records.events import Message
from plurai_observability.records.messages.usage import read_usage
from plurai_observability.util.json import parsed, to_jsonable, to_text

Block = dict[str, Any]

_FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "tool_use": "tool_calls",
}
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,(.*)", re.DOTALL)
# The API refuses a schema with other keywords, such as `minimum`. We check the answer ourselves.
_PLAIN_KEYWORDS = ("type", "enum", "const", "required", "description", "$ref")


class AnthropicClient:
    def __init__(self, endpoint: Endpoint) -> None:
        self._name = endpoint.name
        self._api = HttpApi(endpoint)

    async def send(self, request: dict[str, Any]) -> ModelReply:
        try:
            body = {"model": self._name} | _translated(request)
        except (AttributeError, LookupError, TypeError) as error:
            # A Harness writes its own messages, and a mistake in them is no outage.
            raise BadStatus(400, f"the request is not in OpenAI's chat format: {error!r}") from None
        return _reply(await self._api.post_json("messages", body))

    async def aclose(self) -> None:
        await self._api.aclose()


def _translated(request: dict[str, Any]) -> dict[str, Any]:
    system: list[Block] = []
    turns: list[dict[str, Any]] = []
    for message in request["messages"]:
        role, blocks = "assistant" if message["role"] == "assistant" else "user", _blocks(message)
        if message["role"] in ("system", "developer"):
            system += blocks
        elif turns and turns[-1]["role"] == role:
            # The results of parallel tool calls must all be in one message.
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    body = {"max_tokens": request.get("max_tokens", ANTHROPIC_MAX_TOKENS), "messages": turns}
    if system:
        body["system"] = system
    if tools := request.get("tools"):
        body["tools"] = [_tool(tool["function"]) for tool in tools]
    if form := request.get("response_format"):
        schema = _strict_schema(form["json_schema"]["schema"])
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    return body


def _blocks(message: Message) -> list[Block]:
    content = message.get("content") or []
    parts = content if isinstance(content, list) else [{"type": "text", "text": to_text(content)}]
    # The API refuses a text block that is blank.
    blocks = [_part(part) for part in parts if part["type"] != "text" or part["text"].strip()]
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}]
    thinking = (message.get("extra_content") or {}).get("anthropic", {}).get("thinking", [])
    return [*thinking, *blocks, *map(_tool_use, message.get("tool_calls") or ())]


def _part(part: Block) -> Block:
    if part["type"] == "image_url":
        return {"type": "image", "source": _source(part["image_url"]["url"])}
    if part["type"] == "file":
        return {"type": "document", "source": _source(part["file"]["file_data"])}
    return part


def _source(url: str) -> dict[str, str]:
    if inline := _DATA_URL.fullmatch(url):
        return {"type": "base64", "media_type": inline[1], "data": inline[2]}
    return {"type": "url", "url": url}


def _tool_use(call: dict[str, Any]) -> Block:
    name, arguments = call["function"]["name"], parsed(call["function"].get("arguments") or {})
    if not isinstance(arguments, dict):
        arguments = {"arguments": arguments}
    return {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}


def _tool(function: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": function["name"],
        "description": function.get("description") or "",
        "input_schema": {"type": "object"} | (function.get("parameters") or {}),
    }


def _strict_schema(schema: dict[str, Any]) -> dict[str, Any]:
    strict = {name: schema[name] for name in _PLAIN_KEYWORDS if name in schema}
    for name in schema.keys() & {"properties", "$defs"}:
        strict[name] = {key: _strict_schema(part) for key, part in schema[name].items()}
    if "anyOf" in schema:
        strict["anyOf"] = [_strict_schema(part) for part in schema["anyOf"]]
    if "items" in schema:
        strict["items"] = _strict_schema(schema["items"])
    if "properties" in schema:
        strict["additionalProperties"] = False
    return strict


def _reply(response: dict[str, Any]) -> ModelReply:
    if not isinstance(response.get("content"), list):
        raise ValueError("the answer holds no message")
    texts, calls, thinking = [], [], []
    for block in response["content"]:
        match block:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case {"type": "tool_use", "id": str(call_id), "name": str(name)}:
                function = {"name": name, "arguments": to_text(block.get("input") or {})}
                calls.append({"id": call_id, "type": "function", "function": function})
            case {"type": "thinking" | "redacted_thinking"}:
                thinking.append(block)
            case _:
                raise ValueError("the answer holds content that is neither text nor a tool call")
    message: Message = {"content": "".join(texts), "role": "assistant"}
    if calls:
        message["tool_calls"] = calls
    if calls and thinking:
        # The API wants these back unchanged, with the results of the calls.
        message["extra_content"] = {"anthropic": {"thinking": thinking}}
    usage = read_usage(response)
    return ModelReply(
        message=to_jsonable(message),
        finish_reason=_FINISH_REASONS.get(response.get("stop_reason") or "", "stop"),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
    )
