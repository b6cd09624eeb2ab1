"""Gemini's generateContent, on Google's own API and on Vertex."""

from collections.abc import Iterable
from typing import Any

from plurai_observability.records.messages import Converted
from plurai_observability.records.messages.fields import get_either
from plurai_observability.wire.base import Json, Request, WireFormat, maps_in, tool_definition

_ERRORS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Format(WireFormat):
    call_markers = (b'"functionCall"',)

    def _request(self, path: str, body: Json) -> Request | None:
        if type(contents := body.get("contents")) not in (list, dict):
            return None
        items = _listed(contents)
        if system := get_either(body, "system_instruction"):
            parts = system.get("parts") if type(system) is dict else system
            items = [{"role": "system", "parts": parts}, *items]
        declared = [
            function
            for tool in maps_in(_listed(body.get("tools")))
            for function in maps_in(get_either(tool, "function_declarations"))
        ]
        tools = [
            tool_definition(f, f.get("parameters") or get_either(f, "parameters_json_schema"))
            for f in declared
            if f.get("name")
        ]
        config = get_either(get_either(body, "tool_config"), "function_calling_config") or {}
        allowed = get_either(config, "allowed_function_names") or []
        is_forced = str(config.get("mode")).upper() == "ANY" and len(allowed) == 1
        model, _, method = path.rpartition("/")[2].rpartition(":")
        return Request(
            model=model,
            stream=method.startswith("stream"),
            items=items,
            tools=tools,
            forced_tool=allowed[0] if is_forced else None,
        )

    def _convert_item(self, item: Any) -> list[Converted]:
        content = {"role": item.get("role") or "user", "parts": _listed(item["parts"])}
        return super()._convert_item(content)

    def _gather(self, events: Iterable[Json]) -> tuple[Json, bool]:
        response: Json = {}
        parts: list[Json] = []
        complete = False
        for chunk in events:
            usage = (response.get("usageMetadata") or {}) | (chunk.get("usageMetadata") or {})
            response |= chunk | {"usageMetadata": usage}
            complete = complete or "blockReason" in (chunk.get("promptFeedback") or ())
            for candidate in chunk.get("candidates") or ():
                if not candidate.get("index"):
                    for part in _parts(candidate):
                        _add_part(parts, part)
                    complete = complete or bool(candidate.get("finishReason"))
        return response | {"candidates": [{"content": {"parts": parts}}]}, complete

    def _tools_called(self, response: Json) -> Iterable[object]:
        parts = [part for candidate in response["candidates"] for part in _parts(candidate)]
        return [part["functionCall"].get("name") for part in parts if part.get("functionCall")]

    def _error_body(self, status: int, message: str) -> Json:
        name = _ERRORS.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": name}}


def _listed(value: Any) -> list[Any]:
    """The API takes a single value wherever it takes a list."""
    return value if type(value) is list else [value]


def _parts(candidate: Json) -> list[Json]:
    return (candidate.get("content") or {}).get("parts") or []


def _add_part(parts: list[Json], part: Json) -> None:
    last = parts[-1] if parts else {}
    if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
        last["text"] += part["text"]
    else:
        parts.append(part)
