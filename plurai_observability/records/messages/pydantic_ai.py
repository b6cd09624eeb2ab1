"""Pydantic AI's `ModelRequest` and `ModelResponse`, as objects or as their JSON."""

from typing import Any

from plurai_observability.records.messages.fields import get, get_list, get_text
from plurai_observability.util.json import to_jsonable, to_text

Block = dict[str, Any]

# The framework writes these itself, so none of them is a user's turn.
_SYSTEM_PARTS = ("system-prompt", "instruction", "capability", "retry-feedback", "retry-prompt")
_SILENT_PARTS = ("compaction", "instruction-digest", "instruction-baseline")


def plain_form(item: object) -> dict[str, Any] | None:
    """The message with a role and Anthropic's blocks, or None if it is not Pydantic AI's."""
    kind = get_text(item, "kind")
    if kind not in ("request", "response") or not isinstance(get(item, "parts"), list | tuple):
        return None
    blocks = [block for part in get_list(item, "parts") for block in _blocks(part)]
    if kind == "request":
        is_system = all(get(block, "type") == "system" for block in blocks)
        return {"role": "system" if is_system else "user", "content": blocks}
    usage = get(item, "usage")
    return {
        "role": "assistant",
        "content": blocks,
        "id": get(item, "provider_response_id"),
        "model": get(item, "model_name"),
        "provider": get(item, "provider_name"),
        # Its counts are 0 where the provider reported none.
        "usage": usage if get(usage, "input_tokens") or get(usage, "output_tokens") else None,
    }


def _blocks(part: object) -> list[object]:
    kind, content = get_text(part, "part_kind") or "", get(part, "content")
    call_id, name = get(part, "tool_call_id"), get(part, "tool_name")
    if kind in ("tool-call", "builtin-tool-call"):
        return [{"type": "tool_use", "id": call_id, "name": name, "input": get(part, "args")}]
    if kind in ("tool-return", "builtin-tool-return") or (kind == "retry-prompt" and name):
        failed = kind == "retry-prompt" or get(part, "outcome") not in (None, "success")
        result = {"type": "tool_result", "tool_use_id": call_id, "name": name}
        return [result | {"content": _without_files(content), "is_error": failed}]
    if kind in ("text", "thinking", "speech"):
        text = get_text(part, "content", "transcript") or ""
        return [{"type": "thinking" if kind == "thinking" else "text", "text": text}]
    if kind in ("user-prompt", "file"):
        pieces = content if isinstance(content, list | tuple) else [content]
        return [_media(piece) or piece for piece in pieces]
    if kind in _SYSTEM_PARTS and content is not None:
        return [{"type": "system", "text": to_text(to_jsonable(content))}]
    return [] if kind in _SILENT_PARTS or kind.endswith("-delta") else [part]


def _without_files(result: object) -> object:
    if isinstance(result, list):
        return [_without_files(each) for each in result]
    return f"[{get(result, 'media_type')}]" if get_text(result, "kind") == "binary" else result


def _media(piece: object) -> Block | None:
    kind = get_text(piece, "kind") or ""
    if kind in ("text-content", "structured-content"):
        return {"type": "text", "text": get(piece, "content")}
    if kind == "cache-point":
        return {"type": "cache_point"}
    if kind.endswith("-url"):
        return {"type": "image" if kind == "image-url" else "file", "url": get(piece, "url")}
    if kind == "uploaded-file":
        return {"type": "file", "file": {"file_id": get(piece, "file_id")}}
    if kind != "binary":
        return None
    data, media_type = get(piece, "data"), get_text(piece, "media_type") or ""
    return {
        "type": "image" if media_type.startswith("image/") else "file",
        "media_type": media_type,
        "data": data,
    }
