"""Reads the requests and replies that pass between a vendor's program and its provider."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from plurai_observability.records.messages import Converted, UnknownMessage, convert_messages

Json = dict[str, Any]


class BrokenStream(Exception):
    """The provider began with status 200, and then reported an error or broke off."""


def read_request(request: Json) -> list[Converted]:
    """Of any of the three APIs."""
    system = request.get("system") or request.get("instructions")
    items = request.get("messages") or request.get("input")
    items = items if isinstance(items, list) else [{"role": "user", "content": items}]
    opening = [{"role": "system", "content": system}] if system else []
    return convert_messages(_known([*opening, *items]))


def read_reply(api: str, body: str, streamed: bool) -> list[Converted]:
    """The assistant's message, and the results of any tools that the provider ran itself."""
    gather = {"messages": _message, "responses": _response, "chat/completions": _completion}[api]
    whole = gather(_events(body)) if streamed else json.loads(body)
    if api == "responses":
        whole |= {"object": "response", "output": list(map(_fully_named, whole["output"]))}
    return convert_messages([whole])


def _known(items: Iterable[Any]) -> Iterator[Any]:
    """Codex also sends items of its own, such as lists of tools."""
    for item in items:
        with suppress(UnknownMessage):
            if isinstance(item, dict) and "tools" not in item and convert_messages([item]):
                yield _fully_named(item)


def _fully_named(item: Json) -> Json:
    namespace = item.get("namespace")
    if isinstance(namespace, str) and namespace.startswith("mcp_"):
        return item | {"name": f"{namespace.rstrip('_')}__{item.get('name')}"}
    return item


def _events(body: str) -> Iterator[Json]:
    for line in body.split("\n"):
        if line.startswith("data:") and (data := line[5:].strip()) not in ("", "[DONE]"):
            event = json.loads(data)
            if event.get("error") or event.get("type") in ("error", "response.failed"):
                raise BrokenStream(json.dumps(event.get("response", event).get("error", event)))
            yield event


def _message(events: Iterable[Json]) -> Json:
    message: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        match event:
            case {"type": "message_start"}:
                message = event["message"]
            case {"type": "content_block_start"}:
                blocks[event["index"]] = event["content_block"]
            case {"type": "content_block_delta", "delta": {"text": text}}:
                blocks[event["index"]]["text"] += text
            case {"type": "content_block_delta", "delta": {"partial_json": text}} if text:
                block = blocks[event["index"]]
                block["input"] = (block["input"] or "") + text
            case {"type": "message_delta", "usage": dict(usage)}:
                counted = {name: count for name, count in usage.items() if count is not None}
                message["usage"] = message.get("usage", {}) | counted
            case {"type": "message_stop"}:
                return message | {"content": list(blocks.values())}
    raise BrokenStream("the answer broke off")


def _response(events: Iterable[Json]) -> Json:
    output = []
    for event in events:
        if event.get("type") == "response.output_item.done":
            output.append(event["item"])
        elif event.get("type") in ("response.completed", "response.incomplete"):
            return dict(event["response"], output=output)
    raise BrokenStream("the answer broke off")


def _completion(chunks: Iterable[Json]) -> Json:
    text, usage, finished = "", None, False
    calls: dict[object, Json] = {}
    for chunk in chunks:
        usage = chunk.get("usage") or usage
        for choice in chunk.get("choices") or ():
            delta, finished = choice.get("delta") or {}, finished or choice.get("finish_reason")
            text += delta.get("content") or ""
            for part in delta.get("tool_calls") or ():
                empty = {"id": part.get("id"), "function": {"name": "", "arguments": ""}}
                function = calls.setdefault(part.get("index", part.get("id")), empty)["function"]
                given = part.get("function") or {}
                function["name"] = given.get("name") or function["name"]
                function["arguments"] += given.get("arguments") or ""
    if not finished:
        raise BrokenStream("the answer broke off")
    message = {"role": "assistant", "content": text, "tool_calls": list(calls.values())}
    return {"choices": [{"message": message}], "usage": usage}
