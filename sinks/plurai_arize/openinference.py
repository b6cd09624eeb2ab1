"""A span in OpenInference's attributes, which Phoenix and AX share."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from phoenix.otel import OpenInferenceMimeTypeValues as MimeTypes
from phoenix.otel import OpenInferenceSpanKindValues as Kinds
from phoenix.otel import SpanAttributes as Names

from plurai_observability.bridge import OtlpSpan, Span, to_text

Attributes = dict[str, Any]
_KINDS = {"turn": Kinds.AGENT, "model": Kinds.LLM, "tool": Kinds.TOOL}
# Kinds that an agent's own span may keep: none of them adds to token or tool totals.
_OWN_KINDS = ("AGENT", "RETRIEVER", "RERANKER", "EMBEDDING", "GUARDRAIL", "EVALUATOR", "PROMPT")
# Plain text, because some pages render Markdown and others show its source.
_SPEAKERS = {"user": "User:", "assistant": "Agent:"}
_QUOTED = 50
_VALUE_NAMES = {
    "input": (Names.INPUT_VALUE, Names.INPUT_MIME_TYPE),
    "output": (Names.OUTPUT_VALUE, Names.OUTPUT_MIME_TYPE),
}
_MESSAGES_NAMES = {"input": Names.LLM_INPUT_MESSAGES, "output": Names.LLM_OUTPUT_MESSAGES}


def to_otlp(span: Span) -> OtlpSpan:
    failure = None if span.parent else span.trace.failure
    return OtlpSpan(span, _attributes(span), _name(span), failure=failure)


def tagged_traces(spans: Iterable[dict[str, Any]], tags: Sequence[str], limit: int) -> list[str]:
    """The first traces in a listing whose spans have all the tags between them."""
    seen: dict[str, set[str]] = defaultdict(set)
    found: dict[str, None] = {}
    for span in spans:
        trace_id = span["context"]["trace_id"]
        seen[trace_id].update(_tags(span.get("attributes") or {}))
        if seen[trace_id].issuperset(tags):
            found[trace_id] = None
        if len(found) >= limit:
            break
    return list(found)[:limit]


def _tags(attributes: Attributes) -> list[str]:
    tags = attributes.get(Names.TAG_TAGS) or (attributes.get("tag") or {}).get("tags") or []
    if isinstance(tags, str):
        tags = json.loads(tags) if _holds_json(tags) else [tags]
    return [str(tag) for tag in tags]


def _name(span: Span) -> str:
    """A turn's name holds the start of the user's message, so that the tree tells the story."""
    if span.kind != "turn" or not isinstance(span.input, str):
        return span.name
    words = " ".join(span.input[: 4 * _QUOTED].split())
    return f"{span.name}: {words[:_QUOTED]}{'…' if len(words) > _QUOTED else ''}"


def _attributes(span: Span) -> Attributes:
    found: Attributes = {
        Names.OPENINFERENCE_SPAN_KIND: _kind(span),
        Names.SESSION_ID: span.trace.thread_id,
        Names.USER_ID: span.trace.user_id,
        Names.AGENT_NAME: span.metadata.get("agent"),
        # On every span, so that a filter such as metadata["status"] also finds tool calls.
        Names.METADATA: span.trace.metadata | span.metadata,
    }
    if span.kind == "model":
        return found | _model_call(span)
    given, returned = span.input, span.output
    if span.kind == "tool":
        found |= {Names.TOOL_NAME: span.name, Names.TOOL_ID: span.call_id}
    elif span.kind == "trial":
        found[Names.TAG_TAGS] = span.trace.tags or None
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
    if span.metadata.get("caller") == "judge":
        return Kinds.EVALUATOR.value
    own = span.metadata.get("attributes") if span.kind == "step" else None
    declared = own.get(Names.OPENINFERENCE_SPAN_KIND) if isinstance(own, dict) else None
    return str(declared) if declared in _OWN_KINDS else _KINDS.get(span.kind, Kinds.CHAIN).value


def _value(side: str, value: Any) -> Attributes:
    if value is None:
        return {}
    is_json = not isinstance(value, str) or _holds_json(value)
    mime_type = (MimeTypes.JSON if is_json else MimeTypes.TEXT).value
    value_name, type_name = _VALUE_NAMES[side]
    return {value_name: to_text(value), type_name: mime_type}


def _holds_json(text: str) -> bool:
    try:
        return text.startswith(("{", "[")) and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False


def _model_call(span: Span) -> Attributes:
    found: Attributes = {
        Names.LLM_MODEL_NAME: span.model,
        Names.LLM_PROVIDER: span.provider,
        Names.LLM_TOKEN_COUNT_PROMPT: span.input_tokens,
        Names.LLM_TOKEN_COUNT_COMPLETION: span.output_tokens,
        Names.LLM_TOKEN_COUNT_TOTAL: span.total_tokens,
        Names.LLM_TOKEN_COUNT_PROMPT_DETAILS_CACHE_READ: span.cached_tokens,
        Names.LLM_COST_TOTAL: span.cost,
        Names.LLM_INVOCATION_PARAMETERS: span.parameters or None,
    }
    found |= _flat(Names.LLM_TOOLS, [{"tool.json_schema": tool} for tool in span.openai_tools])
    for side, messages in (("input", span.input), ("output", span.output and [span.output])):
        if messages:
            # Tables show this value, and the span's own page the messages.
            found |= _value(side, messages[-1].get("content") or messages[-1].get("tool_calls"))
            found |= _flat(_MESSAGES_NAMES[side], [_message(each) for each in messages])
    return found


def _message(message: dict[str, Any]) -> Attributes:
    found = {
        f"message.{key}": to_text(message[key])
        for key in ("role", "name", "tool_call_id")
        if message.get(key)
    }
    content = message.get("content")
    if reasoning := message.get("reasoning"):
        said = content if isinstance(content, list) else [content] if content else []
        content = [{"type": "reasoning", "text": to_text(reasoning)}, *said]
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
        case {"type": "reasoning", "text": str(text)}:
            return {"message_content.type": "reasoning", "message_content.text": text}
        case {"type": "text", "text": str(text)}:
            block = text
    return {"message_content.type": "text", "message_content.text": to_text(block)}


def _flat(prefix: str, rows: list[Attributes]) -> Attributes:
    return {f"{prefix}.{n}.{key}": v for n, row in enumerate(rows) for key, v in row.items()}
