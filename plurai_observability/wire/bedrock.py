"""Bedrock's Converse and ConverseStream."""

from collections.abc import Iterable

from plurai_observability.wire.base import Json, Request, WireFormat, maps_in, tool_definition
from plurai_observability.wire.errors import aws_error_name


class Format(WireFormat):
    call_markers = (b'"toolUse"',)

    def _request(self, path: str, body: Json) -> Request | None:
        if type(body.get("messages")) is not list and "promptVariables" not in body:
            return None
        system, config = body.get("system"), body.get("toolConfig") or {}
        opening = [{"role": "system", "content": system}] if system else []
        specs = maps_in([tool.get("toolSpec") for tool in maps_in(config.get("tools"))])
        return Request(
            model=path.partition("/model/")[2].rpartition("/")[0],
            stream=path.endswith("-stream"),
            items=opening + (body.get("messages") or []),
            tools=[
                tool_definition(spec, (spec.get("inputSchema") or {}).get("json"))
                for spec in specs
                if spec.get("name")
            ],
            forced_tool=((config.get("toolChoice") or {}).get("tool") or {}).get("name"),
        )

    def _gather(self, events: Iterable[Json]) -> tuple[Json, bool]:
        blocks: dict[object, Json] = {}
        usage, complete = None, False
        for event in events:
            match event:
                case {"contentBlockDelta": {"delta": delta} as part}:
                    _add_delta(blocks.setdefault(part.get("contentBlockIndex"), {}), delta)
                case {"contentBlockStart": {"start": start} as part}:
                    blocks[part.get("contentBlockIndex")] = start
                case {"messageStop": _}:
                    complete = True
                case {"metadata": metadata}:
                    usage = metadata.get("usage")
        message = {"role": "assistant", "content": [block for block in blocks.values() if block]}
        return {"output": {"message": message}, "usage": usage}, complete

    def _tools_called(self, response: Json) -> Iterable[object]:
        uses = [block.get("toolUse") for block in response["output"]["message"]["content"]]
        return [use.get("name") for use in uses if use and use.get("type") != "server_tool_use"]

    def _error_body(self, status: int, message: str) -> Json:
        return {"message": message}

    def _error_headers(self, status: int) -> dict[str, str]:
        return {"x-amzn-errortype": aws_error_name(status)}


def _add_delta(block: Json, delta: Json) -> None:
    match delta:
        case {"text": text}:
            block["text"] = block.get("text", "") + text
        case {"toolUse": {"input": piece}}:
            block["toolUse"]["input"] = block["toolUse"].get("input", "") + piece
        case {"reasoningContent": {"text": text}}:
            reasoning = block.setdefault("reasoningContent", {"reasoningText": {"text": ""}})
            reasoning["reasoningText"]["text"] += text
        case {"toolResult": list(content)}:
            block["toolResult"].setdefault("content", []).extend(content)
