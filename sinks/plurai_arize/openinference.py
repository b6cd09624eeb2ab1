"""A span in OpenInference's attributes, which Phoenix and AX share."""

import json
from collections.abc import Sequence
from typing import Any

from plurai_observability.bridge import OtlpSpan, Span, to_text

Attributes = dict[str, Any]
_KINDS = {"turn": "AGENT", "model": "LLM", "tool": "TOOL"}
# Kinds that an agent's own span may keep: none of them adds to token or tool totals.
_OWN_KINDS = ("AGENT", "RETRIEVER", "RERANKER", "EMBEDDING", "GUARDRAIL", "EVALUATOR", "PROMPT")
# The session and experiment pages render Markdown.
_SPEAKERS = {"user": "**User:**", "assistant": "**Agent:**"}
_QUOTED = 50


def to_otlp(span: Span) -> OtlpSpan:
    return OtlpSpan(span, _attributes(span), _name(span))


def _name(span: Span) -> str:
    """A turn's holds the start of the user's message, so that the tree tells the story."""
    if span.kind != "turn" or not isinstance(span.input, str):
        return span.name
    words = " ".join(span.input[: 4 * _QUOTED].split())
    return f"{span.name}: {words[:_QUOTED]}{'…' if len(words) > _QUOTED else ''}"


def _attributes(span: Span) -> Attributes:
    found: Attributes = {
        "openinference.span.kind": _kind(span),
        "session.id": span.trace.thread_id,
        # On every span, so that a filter such as metadata["status"] also finds tool calls.
        "metadata": span.trace.metadata | span.metadata,
    }
    if span.kind == "model":
        return found | _model_call(span)
    given, returned = span.input, span.output
    if span.kind == "tool":
        found |= {"tool.name": span.name, "tool.id": span.call_id}
    elif span.kind == "trial":
        found["tag.tags"] = span.trace.tags or None
        if len(span.messages) > 2:
            # Pages show the input above the output, so the two read on as one conversation.
            earlier, reply = span.trace.conversation()
            given, returned = transcript(earlier), reply[0]["content"] if reply else returned
    return found | _value("input", given) | _value("output", returned)


def transcript(messages: Sequence[dict[str, Any]]) -> str:
    return "\n\n".join(f"{_SPEAKERS[each['role']]} {each['content']}" for each in messages)


def outcome(root: Span) -> Any:
    """What an experiment's row shows: the conversation, or a pipeline's output."""
    return transcript(root.messages) if isinstance(root.output, str) else root.output


def _kind(span: Span) -> str:
    own = span.metadata.get("attributes") if span.kind == "step" else None
    declared = own.get("openinference.span.kind") if isinstance(own, dict) else None
    return str(declared) if declared in _OWN_KINDS else _KINDS.get(span.kind, "CHAIN")


def _value(side: str, value: Any) -> Attributes:
    if value is None:
        return {}
    is_json = not isinstance(value, str) or _holds_json(value)
    mime_type = "application/json" if is_json else "text/plain"
    return {f"{side}.value": to_text(value), f"{side}.mime_type": mime_type}


def _holds_json(text: str) -> bool:
    try:
        return text.startswith(("{", "[")) and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False


def _model_call(span: Span) -> Attributes:
    found: Attributes = {
        "llm.model_name": span.model,
        "llm.provider": span.provider,
        "llm.token_count.prompt": span.input_tokens,
        "llm.token_count.completion": span.output_tokens,
        "llm.token_count.total": span.total_tokens,
        "llm.token_count.prompt_details.cache_read": span.cached_tokens,
        "llm.cost.total": span.cost,
    }
    for side, messages in (("input", span.input), ("output", span.output and [span.output])):
        if messages:
            # Tables show this value, and the span's own page the messages.
            found |= _value(side, messages[-1].get("content") or messages[-1].get("tool_calls"))
            found |= _flat(f"llm.{side}_messages", [_message(each) for each in messages])
    return found


def _message(message: dict[str, Any]) -> Attributes:
    found = {
        f"message.{key}": to_text(message[key])
        for key in ("role", "name", "tool_call_id")
        if message.get(key)
    }
    content = message.get("content")
    if isinstance(content, list):
        found |= _flat("message.contents", [_block(block) for block in content])
    elif content is not None:
        found["message.content"] = to_text(content)
    calls = [
        {
            "tool_call.id": call["id"] or None,
            "tool_call.function.name": call["function"]["name"],
            "tool_call.function.arguments": call["function"]["arguments"],
        }
        for call in message.get("tool_calls", ())
    ]
    return found | _flat("message.tool_calls", calls)


def _block(block: Any) -> Attributes:
    match block:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return {"message_content.type": "image", "message_content.image.image.url": url}
        case {"type": "text", "text": str(text)}:
            block = text
    return {"message_content.type": "text", "message_content.text": to_text(block)}


def _flat(prefix: str, rows: list[Attributes]) -> Attributes:
    return {f"{prefix}.{n}.{key}": v for n, row in enumerate(rows) for key, v in row.items()}
