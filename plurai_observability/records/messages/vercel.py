"""The Vercel AI SDK's parts: those of a model message, of a UI message and of a result's step."""

from typing import Any

from plurai_observability.records.messages.fields import get, get_list, get_text

Block = dict[str, Any]

_SILENT_PARTS = ("source", "data-", "tool-approval-")
_FAILED_OUTPUTS = ("error-text", "error-json", "execution-denied")


def typed_blocks(part: object, kind: str) -> list[Block] | None:
    """The part as Anthropic would write it, or None if it needs no change or is not Vercel's."""
    if kind.startswith(_SILENT_PARTS):
        return []
    if kind == "image" and (image := get_text(part, "image")):
        place = "url" if image.startswith(("http:", "https:", "data:")) else "data"
        return [{"type": "image", place: image, "mediaType": get(part, "mediaType")}]
    if kind == "tool-invocation":
        part = get(part, "toolInvocation")
    if get(part, "toolCallId") is None:
        return None
    name = get_text(part, "toolName") or kind.removeprefix("tool-")
    # Version 4 has `args` and `result` where later ones have `input` and `output`.
    arguments = get(part, "input") or get(part, "args") or {}
    call = {"type": "tool_use", "id": get(part, "toolCallId"), "name": name, "input": arguments}
    if state := get_text(part, "state"):
        # A UI message keeps a call and its result in one part.
        has_result = state == "result" or state.startswith("output-")
        return [call, _result(part, name)] if has_result else [call]
    if kind in ("tool-result", "tool-error"):
        return [_result(part, name)]
    return [call] if kind == "tool-call" else None


def steps_in(result: object) -> list[dict[str, Any]]:
    """An assistant message for each model call in what `generateText` returned, or in one step."""
    steps = get_list(result, "steps") or [result]
    if not all(get_text(step, "finishReason") and get_list(step, "content") for step in steps):
        return []
    return [
        {
            "role": "assistant",
            "content": get(step, "content"),
            "id": get(get(step, "response"), "id"),
            "model": get(get(step, "response"), "modelId"),
            "usage": get(step, "usage"),
        }
        for step in steps
    ]


def _result(part: object, name: str) -> Block:
    error = get(part, "errorText") or get(part, "error")
    failed = bool(error or get(part, "isError")) or get(part, "state") == "output-denied"
    output = get(part, "result") if get(part, "output") is None else get(part, "output")
    kind = get_text(output, "type")
    if kind in _FAILED_OUTPUTS:
        failed, output = True, get(output, "value") or get(output, "reason")
    elif kind in ("text", "json", "content") and get(output, "value") is not None:
        output = get(output, "value")
    if kind == "content" and isinstance(output, list):
        output = [each if get(each, "type") == "text" else _named(each) for each in output]
    names = {"tool_use_id": get(part, "toolCallId"), "name": name}
    return {"type": "tool_result", **names, "content": error or output, "is_error": failed}


def _named(media: object) -> Block:
    return {"type": "text", "text": f"[{get_text(media, 'filename', 'mediaType', 'type')}]"}
