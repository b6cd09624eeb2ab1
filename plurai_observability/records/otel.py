"""What the attributes of an OpenTelemetry span mean. Only this module knows their names.

It reads the conventions of OpenInference, OpenTelemetry's GenAI group, OpenLLMetry, MLflow, the
Vercel AI SDK, Langfuse and Google's ADK, for the agent's own spans and for exported traces.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from plurai_observability.records.events import AgentSpan, Message, ModelCall
from plurai_observability.records.messages import (
    Converted,
    UnknownMessage,
    convert_messages,
    without_attachments,
)
from plurai_observability.records.span_attributes import Attributes, as_list, as_map, look_up, take
from plurai_observability.util.json import parsed, to_jsonable, to_text

Kind = Literal["model", "tool", "step", "aside"]
"""An `aside`, such as a scorer or a retriever, is no part of the conversation."""
Event = tuple[str, Attributes]
"""A span event's name and attributes."""

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat_model", "generation", "dogenerate", "dostream"), "model"),
    **dict.fromkeys(("chat", "completion", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool", "toolcall"), "tool"),
    **dict.fromkeys(("retriever", "retrieval", "reranker", "embedding", "embeddings"), "aside"),
    **dict.fromkeys(("embed", "embedmany", "doembed", "rerank"), "aside"),
    **dict.fromkeys(("evaluator", "guardrail", "score", "scorer", "prompt", "parser"), "aside"),
}
# These are given to any span that has no type, so they say nothing.
_UNTYPED = (None, "", "unknown", "span")
_KIND = (
    *("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "ai.operationId"),
    *("traceloop.span.kind", "mlflow.spanType", "langfuse.observation.type"),
)
_TOOL_NAME = ("tool.name", "gen_ai.tool.name", "ai.toolCall.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_THREAD = (
    *("session.id", "gen_ai.conversation.id", "traceloop.association.properties.thread_id"),
    *("ai.telemetry.metadata.sessionId", "ai.telemetry.metadata.threadId"),
)
_INPUT = (
    *("gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input", "mlflow.spanInputs"),
    *("ai.toolCall.args", "ai.toolCall.input", "ai.prompt", "langfuse.observation.input"),
    *("gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.llm_request", "tool_arguments"),
)
_OUTPUT = (
    *("gen_ai.tool.call.result", "output.value", "traceloop.entity.output", "mlflow.spanOutputs"),
    *("ai.toolCall.result", "ai.toolCall.output", "langfuse.observation.output"),
    *("gcp.vertex.agent.tool_response", "gcp.vertex.agent.llm_response", "tool_response"),
)
_MODEL = (
    *("llm.model_name", "gen_ai.response.model", "gen_ai.request.model"),
    *("ai.response.model", "ai.model.id", "mlflow.llm.model"),
)
_PROVIDER = (
    *("llm.provider", "gen_ai.provider.name", "llm.system", "gen_ai.system"),
    "mlflow.llm.provider",
)
_INPUT_TOKENS = (
    *("llm.token_count.prompt", "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    *("ai.usage.inputTokens", "ai.usage.promptTokens", "mlflow.chat.tokenUsage.input_tokens"),
)
_OUTPUT_TOKENS = (
    *("llm.token_count.completion", "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    *("ai.usage.outputTokens", "ai.usage.completionTokens", "mlflow.chat.tokenUsage.output_tokens"),
)
_CACHED_TOKENS = (
    *("llm.token_count.prompt_details.cache_read", "gen_ai.usage.cache_read.input_tokens"),
    *("ai.usage.cachedInputTokens", "mlflow.chat.tokenUsage.cache_read_input_tokens"),
)
_COST = ("llm.cost.total", "gen_ai.usage.cost", "operation.cost")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


@dataclass(kw_only=True)
class SpanContent:
    """What a span's attributes and events say, with values as they were recorded."""

    kind: Kind
    input: Any
    output: Any
    prompt: Any = None
    """The messages that a model was sent, where the span lists them apart from its input."""
    completion: Any = None
    tool: str = ""
    call_id: str = ""
    thread_id: str = ""
    rest: Attributes
    """The attributes that were not read."""


@dataclass(kw_only=True, eq=False)
class OwnSpan:
    """An agent's span, with what its attributes mean."""

    source: AgentSpan
    kind: Literal["model", "tool", "step"]
    input: Any
    output: Any
    call: ModelCall | None = None
    tool: str = ""
    call_id: str = ""
    attributes: dict[str, Any]
    """Those that were not read. They travel as metadata, where no platform adds up tokens."""


def kind_of(*declared: object) -> Kind:
    """By the first of these type names that is set. Vercel's names end in the type."""
    name = next((str(name).lower() for name in declared if name), "")
    return _KINDS.get(name.rpartition(".")[2], "step")


def read_content(
    name: str, attributes: Mapping[str, Any], events: Sequence[Event] = (), declared: object = None
) -> SpanContent:
    """`declared` is the type that an export gives a span outside its attributes."""
    rest = {key: _decoded(key, value) for key, value in attributes.items()}
    for event, fields in events:
        if event.startswith(("gen_ai.client.inference", "gen_ai.content.")):
            rest = fields | rest
    # These lists hold most of a span's attributes, so taking them first speeds up the rest.
    prompt = _openinference_messages(take(rest, "llm.input_messages"))
    completion = _openinference_messages(take(rest, "llm.output_messages"))
    prompt = prompt or take(rest, "gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt")
    completion = completion or take(rest, "gen_ai.output.messages", "gen_ai.completion")
    content = SpanContent(
        kind=_kind(name, rest, declared),
        input=take(rest, *_INPUT),
        output=take(rest, *_OUTPUT),
        thread_id=_text(look_up(rest, *_THREAD)),
        rest=rest,
    )
    take(rest, "input.mime_type", "output.mime_type")
    if content.kind == "tool":
        _read_tool(content, name, events)
        content.input, content.output = without_callback_wrapper(content.input, content.output)
    else:
        content.prompt = prompt or _messages_in_events(events)
        content.completion = completion or _vercel_answer(rest) or _choice_in_events(events)
    return content


def read_span(span: AgentSpan) -> OwnSpan:
    content = read_content(span.name, span.attributes)
    own = OwnSpan(
        source=span,
        kind="step" if content.kind == "aside" else content.kind,
        input=parsed(content.input),
        output=parsed(content.output),
        tool=content.tool,
        call_id=content.call_id,
        attributes=content.rest,
    )
    if own.kind == "model":
        own.call = _model_call(content)
    else:
        own.input = parsed(content.prompt) or None if own.input is None else own.input
        own.output = parsed(content.completion) or None if own.output is None else own.output
    return own


def without_callback_wrapper(given: Any, returned: Any) -> tuple[Any, Any]:
    """A tool's input and output. OpenLLMetry records all that LangChain's callbacks were given."""
    callback = as_map(given)
    if "input_str" not in callback or callback.keys().isdisjoint(("inputs", "kwargs")):
        return given, returned
    return callback.get("inputs") or callback["input_str"], as_map(returned).get("output", returned)


def _kind(name: str, attributes: Attributes, declared: object) -> Kind:
    if name.startswith("handoff to ") and look_up(attributes, *_TOOL_NAME) is None:
        # OpenInference marks the OpenAI Agents SDK's change of agent as a tool, though none runs.
        return "step"
    if name == "execute_tool (merged)":
        # Google's ADK adds this span to those of parallel calls, to hold their joined results.
        return "step"
    stated = look_up(attributes, *_KIND)
    if stated is not None and str(stated).lower() not in _UNTYPED:
        return kind_of(stated)
    if (kind := kind_of(declared)) != "step":
        return kind
    if _text(look_up(attributes, *_TOOL_NAME)) or name.startswith("execute_tool "):
        return "tool"
    return "model" if look_up(attributes, "gen_ai.request.model", "llm.model_name") else "step"


def _decoded(key: str, value: Any) -> Any:
    """MLflow writes each of its attributes as JSON, even a plain word."""
    return _from_json(value) if key.startswith("mlflow.") else value


def _from_json(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return to_jsonable(json.loads(value))
    return value


def _text(value: object) -> str:
    return str(value) if isinstance(value, str | int) else ""


def _read_tool(content: SpanContent, name: str, events: Sequence[Event]) -> None:
    rest = content.rest
    if look_up(rest, "ai.toolCall.name", "traceloop.span.kind") is not None:
        # Vercel and OpenLLMetry write a result as JSON, even a plain word.
        content.output = _from_json(content.output)
    named = _text(take(rest, *_TOOL_NAME) or look_up(rest, "traceloop.entity.name"))
    content.tool = named or name.removeprefix("execute_tool ")
    content.call_id = _text(take(rest, *_CALL_ID))
    for event, fields in events:
        if event == "gen_ai.tool.message" and content.input is None:
            content.input = fields.get("content")
        elif event == "gen_ai.choice" and content.output is None:
            content.output = {"role": "tool", "content": parsed(fields.get("message"))}


def _openinference_messages(rows: Any) -> list[Message]:
    return [
        {
            "role": look_up(row, "message.role"),
            "name": look_up(row, "message.name"),
            "tool_call_id": look_up(row, "message.tool_call_id"),
            "content": look_up(row, "message.content")
            or [_openinference_block(part) for part in as_list(look_up(row, "message.contents"))]
            or None,
            "tool_calls": [
                {
                    "id": look_up(call, "tool_call.id"),
                    "name": look_up(call, "tool_call.function.name"),
                    "arguments": look_up(call, "tool_call.function.arguments"),
                }
                for call in as_list(look_up(row, "message.tool_calls"))
            ],
        }
        for row in as_list(rows)
    ]


def _openinference_block(part: Any) -> dict[str, Any]:
    if url := look_up(part, "message_content.image.image.url"):
        return {"type": "image_url", "image_url": {"url": url}}
    kind = look_up(part, "message_content.type")
    text = look_up(part, "message_content.text") or ""
    return {"type": kind if kind in ("reasoning", "thinking") else "text", "text": text}


def _vercel_answer(attributes: Attributes) -> list[Message]:
    text = take(attributes, "ai.response.text", "ai.response.object", "ai.result.text")
    calls = as_list(take(attributes, "ai.response.toolCalls", "ai.result.toolCalls"))
    if text is None and not calls:
        return []
    blocks = [as_map(call) | {"type": "tool-call"} for call in calls]
    return [{"role": "assistant", "content": [to_text(text or ""), *blocks]}]


def _messages_in_events(events: Sequence[Event]) -> list[Message]:
    return [
        _event_message(said[1], fields)
        for name, fields in events
        if (said := _MESSAGE_EVENT.fullmatch(name))
    ]


def _choice_in_events(events: Sequence[Event]) -> list[Message]:
    for name, fields in events:
        if name == "gen_ai.choice":
            message = look_up(as_map(fields.get("gen_ai.event.content")) or fields, "message")
            body = as_map(message)
            is_whole = "content" in body or "tool_calls" in body
            return [_event_message("assistant", body if is_whole else {"content": message})]
    return []


def _event_message(role: str, fields: Attributes) -> Message:
    body = as_map(fields.get("gen_ai.event.content")) or fields
    blocks = as_list(body.get("content"))
    are_blocks = blocks and all(isinstance(block, dict) for block in blocks)
    return {
        "role": role,
        "content": blocks if are_blocks else body.get("content"),
        "tool_calls": as_list(look_up(body, "tool_calls")),
        "tool_call_id": body.get("id"),
    }


def _model_call(content: SpanContent) -> ModelCall:
    rest = content.rest
    given = content.prompt or as_map(content.input).get("messages") or content.input
    inputs = _chat_messages(given, "user")
    outputs = _chat_messages(content.completion or content.output, "assistant")
    answer = next((each for each in outputs[::-1] if each.message["role"] != "tool"), None)
    return ModelCall(
        model=take(rest, *_MODEL),
        provider=take(rest, *_PROVIDER),
        input=[without_attachments(each.message) for each in inputs],
        output=without_attachments(answer.message) if answer else {},
        reasoning=answer.reasoning if answer else None,
        input_tokens=take(rest, *_INPUT_TOKENS),
        output_tokens=take(rest, *_OUTPUT_TOKENS),
        cached_tokens=take(rest, *_CACHED_TOKENS),
        cost=take(rest, *_COST),
    )


def _chat_messages(recorded: Any, role: str) -> list[Converted]:
    """Whatever is not a message is kept as the text of one with this role."""
    converted: list[Converted] = []
    for item in as_list(recorded) or ([parsed(recorded)] if recorded else []):
        is_message = isinstance(item, dict) and not item.keys().isdisjoint(("content", "parts"))
        if is_message and not (item.get("role") or item.get("type")):
            item = item | {"role": role}
        try:
            converted += convert_messages([item], lenient=True)
        except UnknownMessage:
            converted.append(Converted({"role": role, "content": to_text(item)}))
    return converted
