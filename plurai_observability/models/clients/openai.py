"""OpenAI's chat API, which gateways and local servers have too."""

from typing import Any

from plurai_observability.models.clients.base import ModelReply
from plurai_observability.models.clients.http import HttpApi
from plurai_observability.models.endpoint import Endpoint
from plurai_observability.records.events import Message
from plurai_observability.records.messages.usage import read_usage
from plurai_observability.util.json import to_jsonable, to_text


class OpenAIClient:
    def __init__(self, endpoint: Endpoint) -> None:
        self._name = endpoint.name
        self._api = HttpApi(endpoint)

    async def send(self, request: dict[str, Any]) -> ModelReply:
        body = {"model": self._name} | request
        if "max_tokens" in body:
            # OpenAI's reasoning models refuse the older name.
            body["max_completion_tokens"] = body.pop("max_tokens")
        return read_chat_completion(await self._api.post_json("chat/completions", body))

    async def aclose(self) -> None:
        await self._api.aclose()


def read_chat_completion(response: dict[str, Any]) -> ModelReply:
    """Raises ValueError unless the response holds a message."""
    match response:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            usage = read_usage(response)
            return ModelReply(
                message=to_jsonable(_assistant_message(message)),
                finish_reason=choice.get("finish_reason"),
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cached_tokens=usage.cached_tokens,
            )
    raise ValueError("the answer holds no message")


def _assistant_message(given: dict[str, Any]) -> Message:
    """Keeps fields that we do not know, because some servers need them sent back.

    `reasoning` is left out, because some servers refuse a request that has it.
    """
    message = {"content": None, "role": "assistant"} | {
        name: value for name, value in given.items() if value is not None and name != "reasoning"
    }
    if isinstance(blocks := message["content"], list):
        message["content"] = "".join(map(_text_of, blocks))
    if calls := message.pop("tool_calls", None):
        message["tool_calls"] = [_tool_call(call, number) for number, call in enumerate(calls, 1)]
    return message


def _text_of(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "thinking" | "reasoning"}:
            return ""
    raise ValueError("the answer holds content that is not text")


def _tool_call(call: Any, number: int) -> dict[str, Any]:
    """Some local servers give no id, or give the arguments as an object."""
    match call:
        case {"function": {"name": str(name)} as function}:
            arguments = to_text(function.get("arguments") or {})
            return dict(call) | {
                "id": call.get("id") or f"call_{number}",
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
    raise ValueError("the answer holds a tool call that names no tool")
