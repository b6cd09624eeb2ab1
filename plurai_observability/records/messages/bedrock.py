"""Bedrock's Converse blocks, which boto3 and Strands keep. A block's one key names its kind."""

from typing import Any

from plurai_observability.records.messages.fields import get, get_list, get_text
from plurai_observability.util.json import to_jsonable, to_text


def typed_block(block: object) -> dict[str, Any] | None:
    """The block as Anthropic would write it, or None if it is not one of Bedrock's."""
    if (use := get(block, "toolUse")) is not None:
        kind = "server_tool_use" if get(use, "type") == "server_tool_use" else "tool_use"
        names = {"id": get(use, "toolUseId"), "name": get(use, "name")}
        return {"type": kind, **names, "input": get(use, "input")}
    if (result := get(block, "toolResult")) is not None:
        return {
            "type": "tool_result",
            "tool_use_id": get(result, "toolUseId"),
            "content": _result_content(result),
            "is_error": get(result, "status") == "error",
        }
    if (reasoning := get(block, "reasoningContent")) is not None:
        return {"type": "thinking", "thinking": get_text(get(reasoning, "reasoningText"), "text")}
    if (cited := get(block, "citationsContent")) is not None:
        pieces = (get_text(piece, "text") or "" for piece in get_list(cited, "content"))
        return {"type": "text", "text": "".join(pieces)}
    if (guarded := get(block, "guardContent")) is not None:
        return typed_block(guarded) or {"type": "text", "text": get(get(guarded, "text"), "text")}
    if get(block, "cachePoint") is not None:
        return {"type": "cache_point"}
    for kind in ("image", "document", "video", "audio"):
        if get(media := get(block, kind), "source") is not None:
            return _attachment(kind, media)
    return None


def _result_content(result: object) -> Any:
    blocks = get_list(result, "content")
    if len(blocks) == 1 and get(blocks[0], "json") is not None:
        return get(blocks[0], "json")
    return [_result_block(block) for block in blocks] or None


def _result_block(block: object) -> dict[str, Any]:
    text = get(block, "text")
    if text is None and (attachment := typed_block(block)):
        return attachment
    data = block if get(block, "json") is None else get(block, "json")
    return {"type": "text", "text": to_text(to_jsonable(data if text is None else text))}


def _attachment(kind: str, media: object) -> dict[str, Any]:
    source = get(media, "source")
    data = get(source, "bytes")
    family = "application" if kind == "document" else kind
    return {
        "type": "image" if kind == "image" else "file",
        "filename": get(media, "name"),
        "mime_type": f"{family}/{get_text(media, 'format')}",
        "data": data,
        "url": get(get(source, "s3Location"), "uri"),
    }
