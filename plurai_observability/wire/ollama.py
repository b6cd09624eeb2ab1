"""Ollama's own API, `/api/chat` and `/api/generate`."""

from collections.abc import Iterable
from typing import Any

from plurai_observability.records.messages import Converted
from plurai_observability.wire.base import Json, Request, WireFormat, maps_in, tool_definition


class Format(WireFormat):
    call_markers = (b'"tool_calls"',)

    def _request(self, path: str, body: Json) -> Request | None:
        items = body.get("messages")
        if path.endswith("/generate") and body.get("prompt"):
            items = [{"role": "user", "content": body["prompt"], "images": body.get("images")}]
            if body.get("system"):
                items.insert(0, {"role": "system", "content": body["system"]})
        # A request with no prompt only loads the model. Many web apps have an /api/chat of their
        # own, which takes Vercel's messages with their `parts`.
        if type(body.get("model")) is not str or type(items) is not list:
            return None
        if not items or "parts" in items[-1]:
            return None
        offered = maps_in([tool.get("function") for tool in maps_in(body.get("tools"))])
        return Request(
            model=body["model"],
            stream=body.get("stream") is not False,
            items=items,
            tools=[tool_definition(t, t.get("parameters")) for t in offered if t.get("name")],
        )

    def _convert_item(self, item: Any) -> list[Converted]:
        if images := item.get("images"):
            marks = [{"type": "image"}] * len(images)
            item = item | {"content": [item.get("content") or "", *marks]}
        return _without_ids(super()._convert_item(item))

    def _convert_response(self, response: Json) -> list[Converted]:
        return _without_ids(super()._convert_response(response))

    def _whole(self, response: Json) -> tuple[Json, bool]:
        return response, response["done"] is True

    def _gather(self, events: Iterable[Json]) -> tuple[Json, bool]:
        last: Json = {}
        message: Json = {"role": "assistant", "content": "", "thinking": "", "tool_calls": []}
        for last in events:
            piece = last.get("message") or last
            message["content"] += piece.get("content") or piece.get("response") or ""
            message["thinking"] += piece.get("thinking") or ""
            message["tool_calls"] += piece.get("tool_calls") or []
        complete = last.get("done") is True
        return last | {"message": message, "done": complete}, complete

    def _tools_called(self, response: Json) -> Iterable[object]:
        return [call["function"].get("name") for call in response["message"]["tool_calls"]]

    def _error_body(self, status: int, message: str) -> Json:
        return {"error": message}


def _without_ids(converted: list[Converted]) -> list[Converted]:
    """Ollama's client drops a call's id and LangChain makes one up, so no id is worth keeping."""
    for each in converted:
        for call in each.message.get("tool_calls", ()):
            call["id"] = ""
        if "tool_call_id" in each.message:
            each.message["tool_call_id"] = ""
    return converted
