"""A span in OpenTelemetry's GenAI conventions."""

import json
import math
from typing import Any

from plurai_observability.bridge import OtlpSpan, Score, Span, to_text

# By a request's own name for a parameter, its name under `gen_ai.request.`.
_REQUEST_NAMES = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "max_tokens")},
    **{name: name for name in ("frequency_penalty", "presence_penalty", "stop_sequences")},
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
}


def to_otlp(span: Span) -> OtlpSpan:
    trace = span.trace
    attributes: dict[str, Any] = {
        "gen_ai.conversation.id": trace.thread_id,
        "session.id": trace.thread_id,
        "user.id": trace.user_id,
        "gen_ai.agent.name": span.metadata.get("agent"),
        "error.type": span.error_type,
        "plurai.kind": span.kind,
    }
    for key, value in span.metadata.items():
        attributes[f"plurai.{key}"] = value
    if span.kind == "model":
        name = f"chat {span.name}" if span.model else "chat"
        return OtlpSpan(span, attributes | _model_call(span), name)
    if span.kind == "tool":
        return OtlpSpan(span, attributes | _tool_call(span), f"execute_tool {span.name}")
    if span.kind == "turn":
        attributes |= {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.version": trace.agent_version,
            "gen_ai.input.messages": _said("user", span.input),
            "gen_ai.output.messages": _said("assistant", span.output),
        }
        return OtlpSpan(span, attributes, f"invoke_agent {span.name}")
    if span.kind == "trial":
        earlier, reply = trace.conversation()
        attributes |= {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": span.name,
            "gen_ai.input.messages": _messages(earlier),
            "gen_ai.output.messages": _messages(reply),
            "plurai.tags": trace.tags or None,
            "error.type": span.error_type or (trace.failure and "failed"),
        }
        events = [("gen_ai.evaluation.result", _evaluation(score)) for score in trace.scores]
        return OtlpSpan(span, attributes, f"invoke_workflow {span.name}", events, trace.failure)
    return OtlpSpan(span, attributes | {"plurai.input": span.input, "plurai.output": span.output})


def _model_call(span: Span) -> dict[str, Any]:
    settings = {
        f"gen_ai.request.{_REQUEST_NAMES[key]}"
        if key in _REQUEST_NAMES
        else f"plurai.request.{key}": value
        for key, value in span.parameters.items()
    }
    return settings | {
        "gen_ai.operation.name": "chat",
        "gen_ai.tool.definitions": [{"type": "function"} | tool for tool in span.tools] or None,
        "gen_ai.provider.name": span.provider,
        "gen_ai.request.model": span.model,
        "gen_ai.response.model": span.model,
        "gen_ai.usage.input_tokens": span.input_tokens,
        "gen_ai.usage.output_tokens": span.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": span.cached_tokens,
        "gen_ai.usage.cost": span.cost,
        "gen_ai.input.messages": _messages(span.input),
        "gen_ai.output.messages": _messages(span.output and [span.output]),
    }


def _tool_call(span: Span) -> dict[str, Any]:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": span.name,
        "gen_ai.tool.call.id": span.call_id,
        "gen_ai.tool.call.arguments": None if span.input is None else to_text(span.input),
        "gen_ai.tool.call.result": None if span.output is None else to_text(span.output),
    }


def _evaluation(score: Score) -> dict[str, Any]:
    return {
        "gen_ai.evaluation.name": score.name,
        "gen_ai.evaluation.score.value": score.value,
        "gen_ai.evaluation.score.label": score.label,
        "gen_ai.evaluation.explanation": score.comment or None,
    }


def _said(role: str, content: Any) -> str | None:
    if content is None:
        return None
    return to_text([{"role": role, "parts": [{"type": "text", "content": to_text(content)}]}])


def _messages(messages: list[dict[str, Any]] | None) -> str | None:
    if not messages:
        return None
    return to_text([{"role": message["role"], "parts": _parts(message)} for message in messages])


def _parts(message: dict[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content")
    if message["role"] == "tool":
        call_id = message.get("tool_call_id")
        return [{"type": "tool_call_response", "id": call_id, "response": content}]
    if isinstance(content, list):
        parts = [_part(block) for block in content]
    else:
        parts = [_part(content)] if content else []
    if reasoning := message.get("reasoning"):
        parts.insert(0, {"type": "reasoning", "content": reasoning})
    for call in message.get("tool_calls", ()):
        function = call["function"]
        arguments = _arguments(function["arguments"])
        parts.append(
            {
                "type": "tool_call",
                "id": call["id"],
                "name": function["name"],
                "arguments": arguments,
            }
        )
    return parts


def _part(block: Any) -> dict[str, Any]:
    if isinstance(block, dict) and "type" in block:
        return {"type": "text", "content": block.get("text")} if block["type"] == "text" else block
    return {"type": "text", "content": to_text(block)}


def _arguments(text: str) -> Any:
    """As a structure, unless parsing would bring back a value that JSON text cannot carry."""
    try:
        return text if "\\ud" in text.lower() else _parse(text)
    except (ValueError, RecursionError):
        return text


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(number)
    return value


_parse = json.JSONDecoder(parse_float=_finite, parse_constant=_finite).decode
