"""Gemini's parts, as google-genai and ADK keep them or as JSON. One field names a part's kind."""

from collections.abc import Mapping
from typing import Any

from plurai_observability.records.messages.fields import get, get_either, get_text


def typed_block(part: object) -> dict[str, Any] | None:
    """The part as Anthropic would write it, or None if it is not one of Gemini's."""
    if (call := get_either(part, "function_call")) is not None:
        names = {"id": get(call, "id"), "name": get(call, "name")}
        return {"type": "tool_use", **names, "input": get(call, "args")}
    if (result := get_either(part, "function_response")) is not None:
        return _result(result)
    if isinstance(text := get(part, "text"), str):
        return {"type": "thinking" if get(part, "thought") else "text", "text": text}
    if (code := get_either(part, "executable_code")) is not None:
        arguments = {"code": get(code, "code")}
        return {"type": "server_tool_use", "name": "code_execution", "input": arguments}
    if (ran := get_either(part, "code_execution_result")) is not None:
        return {
            "type": "tool_result",
            "name": "code_execution",
            "content": get(ran, "output"),
            "is_error": get(ran, "outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED"),
        }
    if media := get_either(part, "inline_data") or get_either(part, "file_data"):
        return _attachment(media)
    if get_either(part, "thought_signature") is not None or get(part, "thought"):
        return {"type": "thinking"}
    return None


def _result(result: object) -> dict[str, Any]:
    response = get(result, "response")
    failed = isinstance(response, Mapping) and bool(response.get("error"))
    # The API takes only a map, so the SDKs put any other value under one of these keys.
    if isinstance(response, Mapping) and list(response) in (["result"], ["output"]):
        (response,) = response.values()
    names = {"tool_use_id": get(result, "id"), "name": get(result, "name")}
    return {"type": "tool_result", **names, "content": response, "is_error": failed}


def _attachment(media: object) -> dict[str, Any]:
    data, media_type = get(media, "data"), get_text(media, "mime_type", "mimeType") or ""
    return {
        "type": "image" if media_type.startswith("image/") else "file",
        "filename": get_either(media, "display_name"),
        "mime_type": media_type,
        "data": data,
        "url": get_either(media, "file_uri"),
    }
