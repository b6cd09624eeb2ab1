"""A message's content: text, and the images and files that ride along."""

from collections.abc import Sequence
from typing import Any

from plurai_observability.records.events import Message
from plurai_observability.records.messages.fields import get, get_text
from plurai_observability.util.json import to_jsonable, to_text

Part = dict[str, Any]

TEXT_BLOCKS = frozenset({"text", "input_text", "output_text", "refusal"})
REASONING_BLOCKS = frozenset({"thinking", "redacted_thinking", "reasoning", "reasoning_content"})
_IMAGE_BLOCKS = frozenset({"image", "image_url", "input_image"})
_FILE_BLOCKS = frozenset({"file", "document", "input_file"})


def text_of(message: Message) -> str:
    """The text of a converted message, without its images and files."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part.get("type") == "text")


def block_type(block: object) -> str:
    return "text" if isinstance(block, str) else get_text(block, "type") or ""


def block_text(block: object) -> str:
    return (
        str(to_jsonable(block))
        if isinstance(block, str)
        else get_text(block, "text", "refusal") or ""
    )


def content_of(blocks: Sequence[object]) -> str | list[Part]:
    """Plain text, unless there is more to these blocks than text."""
    parts = [_part(block) for block in blocks]
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def result_text(result: object) -> str:
    """A tool's result as the model reads it. A list may be text blocks, or the tool's own data."""
    if isinstance(result, list) and result and all(map(_is_text_block, result)):
        return "\n".join(map(block_text, result))
    return "" if result is None else to_text(to_jsonable(result))


def _is_text_block(block: object) -> bool:
    return get_text(block, "type") in TEXT_BLOCKS and isinstance(get(block, "text"), str)


def _part(block: object) -> Part:
    kind = block_type(block)
    if kind in TEXT_BLOCKS:
        return {"type": "text", "text": block_text(block)}
    if kind in _IMAGE_BLOCKS and (url := _location(block)):
        return {"type": "image_url", "image_url": {"url": url}}
    if kind in _FILE_BLOCKS and (url := _location(block)):
        name = get_text(block, "filename", "title") or get_text(get(block, "extras"), "filename")
        return {"type": "file", "file": {"file_data": url, **({"filename": name} if name else {})}}
    part: Part = to_jsonable(block)
    return part if kind and isinstance(part, dict) else {"type": "text", "text": to_text(part)}


def _location(block: object) -> str | None:
    """A URL or `data:` URI. None for a part already in chat form, or naming a stored file."""
    source = get(block, "source") or block
    if url := get_text(source, "url", "image_url", "file_data", "file_url"):
        return url
    data = get_text(source, "base64", "data")
    if data is None or get(source, "type") == "text":
        return None
    return f"data:{get_text(source, 'media_type', 'mime_type') or ''};base64,{data}"
