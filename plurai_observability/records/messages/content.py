"""A message's content: text, and the images and files that ride along."""

import base64
from collections.abc import Sequence
from typing import Any

from plurai_observability.records.events import Message
from plurai_observability.records.messages.fields import get, get_text
from plurai_observability.util.json import to_jsonable, to_text

Part = dict[str, Any]

TEXT_BLOCKS = frozenset({"text", "input_text", "output_text", "refusal"})
_IMAGE_BLOCKS = frozenset({"image", "image_url", "input_image", "computer_screenshot"})
_FILE_BLOCKS = frozenset({"file", "document", "input_file"})
ATTACHMENT_BLOCKS = (
    _IMAGE_BLOCKS
    | _FILE_BLOCKS
    | {"audio", "input_audio", "output_audio", "audio_url", "video", "video_url", "media"}
    | {"text-plain", "document_url", "image_file", "container_upload", "search_result"}
    | {"uri", "blob", "binary", "image-url", "audio-url", "video-url", "document-url"}
)
_ATTACHMENT_FIELDS = ("source", "image_url", "file", "file_data", "base64", "mime_type", "mimeType")


def text_of(message: Message) -> str:
    """The text of a converted message, without its images and files."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part.get("type") == "text")


def without_attachments(message: Message) -> Message:
    """Names each attachment in place of its bytes, which would swell every trace."""
    if isinstance(message["content"], str):
        return message
    return {**message, "content": "\n".join(map(text_or_name, message["content"]))}


def text_or_name(block: object) -> str:
    """A text block's text, or a mark such as `[image]` or `[file: a.pdf]` for an attachment."""
    kind = block_type(block)
    if kind in TEXT_BLOCKS:
        return block_text(block)
    if kind in _IMAGE_BLOCKS:
        return "[image]"
    if name := _file_name(block):
        return f"[file: {name}]"
    return "[file]" if kind in _FILE_BLOCKS else f"[{kind.replace('-', '_').removesuffix('_url')}]"


def block_type(block: object) -> str:
    return "text" if isinstance(block, str) else get_text(block, "type") or ""


def block_text(block: object) -> str:
    return (
        str(to_jsonable(block))
        if isinstance(block, str)
        else get_text(block, "text", "refusal", "content") or ""
    )


def content_of(blocks: Sequence[object]) -> str | list[Part]:
    """Plain text, unless there is more to these blocks than text."""
    parts = [_part(block) for block in blocks]
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def result_text(result: object) -> str:
    """A tool's result as the model reads it. A list may be blocks, or the tool's own data."""
    if isinstance(result, list) and result and all(map(_is_block, result)):
        return "\n".join(map(text_or_name, result))
    if get_text(result, "type") == "computer_screenshot":
        return text_or_name(result)
    return "" if result is None else to_text(to_jsonable(result))


def _is_block(block: object) -> bool:
    kind = get_text(block, "type")
    if kind in _IMAGE_BLOCKS or kind in _FILE_BLOCKS:
        return any(get(block, name) is not None for name in _ATTACHMENT_FIELDS)
    return kind in TEXT_BLOCKS and isinstance(get(block, "text"), str)


def _file_name(block: object) -> str | None:
    holders = (block, get(block, "file"), get(block, "extras"))
    return next(filter(None, (get_text(each, "filename", "title") for each in holders)), None)


def _part(block: object) -> Part:
    kind = block_type(block)
    if kind in TEXT_BLOCKS:
        return {"type": "text", "text": block_text(block)}
    if kind in _IMAGE_BLOCKS and (url := _location(block)):
        return {"type": "image_url", "image_url": {"url": url}}
    if kind in _FILE_BLOCKS and (url := _location(block)):
        name = _file_name(block)
        return {"type": "file", "file": {"file_data": url, **({"filename": name} if name else {})}}
    part: Part = to_jsonable(block)
    return part if kind and isinstance(part, dict) else {"type": "text", "text": to_text(part)}


def _location(block: object) -> str | None:
    """A URL or `data:` URI. None for a part already in chat form, or naming a stored file."""
    source = get(block, "source") or block
    if url := get_text(source, "url", "image_url", "file_data", "file_url"):
        return url
    raw = get(source, "data")
    is_raw = isinstance(raw, bytes)
    data = base64.b64encode(raw).decode() if is_raw else get_text(source, "base64", "data")
    if data is None or get(source, "type") == "text":
        return None
    if data.startswith(("http:", "https:", "data:")):
        return data
    media_type = get_text(source, "media_type", "mime_type", "mediaType", "mimeType") or ""
    return f"data:{media_type};base64,{data}"
