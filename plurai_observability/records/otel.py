"""Reads the spans that an agent made itself, in OpenInference's or OpenTelemetry's GenAI terms."""

from dataclasses import dataclass
from typing import Any, Literal

from plurai_observability.records.events import AgentSpan, Message, ModelCall
from plurai_observability.util.json import parsed, to_text

_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")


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


def read_span(span: AgentSpan) -> OwnSpan:
    rest = dict(span.attributes)
    declared, operation = rest.get("openinference.span.kind"), rest.get("gen_ai.operation.name")
    own = OwnSpan(
        source=span,
        kind="step",
        input=parsed(_take(rest, "input.value", "gen_ai.tool.call.arguments")),
        output=parsed(_take(rest, "output.value", "gen_ai.tool.call.result")),
        attributes=rest,
    )
    _take(rest, "input.mime_type", "output.mime_type")
    if declared == "LLM" or (declared is None and operation in _MODEL_OPERATIONS):
        own.kind, own.call = "model", _model_call(own)
    elif declared == "TOOL" or operation == "execute_tool":
        own.kind = "tool"
        own.tool = to_text(_take(rest, "tool.name", "gen_ai.tool.name") or span.name)
        own.call_id = to_text(_take(rest, "gen_ai.tool.call.id", "tool.id", "tool_call.id") or "")
    return own


def _model_call(own: OwnSpan) -> ModelCall:
    rest = own.attributes
    inputs = _flat_messages(rest, "llm.input_messages.") or _part_messages(
        _take(rest, "gen_ai.input.messages")
    )
    outputs = _flat_messages(rest, "llm.output_messages.") or _part_messages(
        _take(rest, "gen_ai.output.messages")
    )
    if not inputs and own.input:
        inputs = [{"role": "user", "content": to_text(own.input)}]
    if not outputs and own.output:
        outputs = [{"role": "assistant", "content": to_text(own.output)}]
    return ModelCall(
        model=_take(rest, "llm.model_name", "gen_ai.response.model", "gen_ai.request.model"),
        provider=_take(rest, "llm.provider", "gen_ai.provider.name", "llm.system", "gen_ai.system"),
        input=inputs,
        output=outputs[-1] if outputs else {},
        input_tokens=_take(
            rest,
            "llm.token_count.prompt",
            "gen_ai.usage.input_tokens",
            "gen_ai.usage.prompt_tokens",
        ),
        output_tokens=_take(
            rest,
            "llm.token_count.completion",
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
        ),
        cached_tokens=_take(
            rest,
            "llm.token_count.prompt_details.cache_read",
            "gen_ai.usage.cache_read.input_tokens",
        ),
        cost=_take(rest, "llm.cost.total", "gen_ai.usage.cost", "operation.cost"),
    )


def _take(attributes: dict[str, Any], *names: str) -> Any:
    """Removes all of them, and returns the first that was set."""
    values = [attributes.pop(name, None) for name in names]
    return next((value for value in values if value is not None), None)


def _take_list(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Undoes OpenInference's flattening of a list into `<prefix><index>.<key>`."""
    rows: dict[int, dict[str, Any]] = {}
    for name in [name for name in attributes if name.startswith(prefix)]:
        index, _, key = name.removeprefix(prefix).partition(".")
        if index.isdecimal():
            rows.setdefault(int(index), {})[key] = attributes.pop(name)
    return [rows[index] for index in sorted(rows)]


def _flat_messages(attributes: dict[str, Any], prefix: str) -> list[Message]:
    return [
        _message(
            row.get("message.role"),
            [row.get("message.content")]
            + [part.get("message_content.text") for part in _take_list(row, "message.contents.")],
            [
                [
                    call.get(f"tool_call.{key}")
                    for key in ("id", "function.name", "function.arguments")
                ]
                for call in _take_list(row, "message.tool_calls.")
            ],
            row.get("message.tool_call_id"),
        )
        for row in _take_list(attributes, prefix)
    ]


def _part_messages(value: Any) -> list[Message]:
    messages = []
    for row in _maps(parsed(value)):
        parts = _maps(row.get("parts"))
        calls = [part for part in parts if part.get("type") == "tool_call"]
        answers = [part for part in parts if part.get("type") == "tool_call_response"]
        messages += [
            _message("tool", [part.get("response", part.get("result"))], [], part.get("id"))
            for part in answers
        ]
        if len(parts) > len(answers) or not answers:
            texts = [row.get("content")] + [part.get("content") for part in parts]
            called = [[call.get(key) for key in ("id", "name", "arguments")] for call in calls]
            messages.append(_message(row.get("role"), texts, called, None))
    return messages


def _maps(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _message(role: Any, texts: list[Any], calls: list[list[Any]], answers: Any) -> Message:
    content = "\n".join(to_text(text) for text in texts if text is not None)
    message: Message = {"role": role, "content": content}
    if calls:
        message["tool_calls"] = [
            {"id": call_id, "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in calls
        ]
    if answers:
        message["tool_call_id"] = answers
    return message
