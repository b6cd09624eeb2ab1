"""Writes a scripted answer as each provider would send it, whole or as a stream of chunks."""

import base64
import json
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from plurai_observability.wire.framing import AWS_EVENT_STREAM

Json = dict[str, Any]


@dataclass(kw_only=True)
class ScriptedAnswer:
    number: int
    """Which request it answers, counted from 1. Its ids are made from this."""
    model: str | None
    text: str | None
    tool_calls: list[Json]
    """In OpenAI's chat form."""
    reasoning: str | None
    input_tokens: int
    """Includes `cached_tokens`."""
    output_tokens: int
    cached_tokens: int
    finish_reason: str
    """As OpenAI's chat API names it."""
    chat_fields: Json = field(default_factory=dict)
    """Further fields of the message, such as `refusal`, which only OpenAI's chat API is given."""

    def calls(self) -> list[tuple[str, str, str]]:
        """The id, the tool's name and the JSON text of the arguments, for each call."""
        functions = [(call["id"], call["function"]) for call in self.tool_calls]
        return [(call_id, each["name"], each["arguments"]) for call_id, each in functions]

    @property
    def stop_reason(self) -> str:
        """As Anthropic and Bedrock name it."""
        names = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
        return names.get(self.finish_reason, self.finish_reason)


def write_whole(api: str, answer: ScriptedAnswer) -> bytes:
    return json.dumps(_WHOLE[api](answer)).encode()


def write_stream(api: str, path: str, answer: ScriptedAnswer) -> tuple[str, list[bytes]]:
    """The content type, and a chunk for each event."""
    events = list(_STREAMED[api](answer))
    if api == "anthropic" and path.endswith("/invoke-with-response-stream"):
        encoded = (base64.b64encode(json.dumps(event).encode()).decode() for event in events)
        return AWS_EVENT_STREAM, [aws_frame("chunk", {"bytes": each}) for each in encoded]
    if api == "bedrock":
        return AWS_EVENT_STREAM, [aws_frame(*pair) for event in events for pair in event.items()]
    lines = [json.dumps(event, ensure_ascii=False) for event in events]
    content_type = "text/event-stream; charset=utf-8"
    if api == "ollama":
        content_type, chunks = "application/x-ndjson", [f"{line}\n" for line in lines]
    elif api == "gemini" and "alt=sse" not in path:
        content_type = "application/json"
        chunks = [f"[{lines[0]}", *(f",\n{line}" for line in lines[1:]), "]"]
    else:
        names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
        chunks = [f"{name}data: {line}\n\n" for name, line in zip(names, lines, strict=True)]
        chunks += ["data: [DONE]\n\n"] * (api == "openai_chat")
    return content_type, [chunk.encode(errors="backslashreplace") for chunk in chunks]


def aws_frame(kind: str, payload: Json, message_type: str = "event") -> bytes:
    """One message of AWS's binary event stream. `message_type` may also be `exception`."""
    fields = {f":{message_type}-type": kind, ":message-type": message_type}
    text_type = 7
    headers = b"".join(
        bytes([len(name)]) + f"{name}{text_type:c}".encode() + _sized(value.encode())
        for name, value in (fields | {":content-type": "application/json"}).items()
    )
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    return _checksummed(_checksummed(lengths) + headers + body)


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(2) + data


def _checksummed(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)


def _pieces(text: str | None) -> list[str]:
    """Up to three pieces, so that a client has to put them together."""
    size = len(text or "") // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)] if text else []


def _chat(answer: ScriptedAnswer) -> Json:
    message = {"role": "assistant", "content": answer.text, **answer.chat_fields}
    if answer.reasoning:
        message["reasoning_content"] = answer.reasoning
    if answer.tool_calls:
        message["tool_calls"] = answer.tool_calls
    usage: Json = {"prompt_tokens": answer.input_tokens, "completion_tokens": answer.output_tokens}
    usage["total_tokens"] = answer.input_tokens + answer.output_tokens
    if answer.cached_tokens:
        usage["prompt_tokens_details"] = {"cached_tokens": answer.cached_tokens}
    return {
        "id": f"chatcmpl-{answer.number}",
        "object": "chat.completion",
        "created": 0,
        "model": answer.model,
        "choices": [{"index": 0, "finish_reason": answer.finish_reason, "message": message}],
        "usage": usage,
    }


def _chat_events(answer: ScriptedAnswer) -> Iterator[Json]:
    deltas: list[Json] = [{"role": "assistant", **answer.chat_fields}]
    deltas += [{"reasoning_content": piece} for piece in _pieces(answer.reasoning)]
    deltas += [{"content": piece} for piece in _pieces(answer.text)]
    for index, (call_id, name, arguments) in enumerate(answer.calls()):
        parts = [{"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}]
        parts += [{"function": {"arguments": piece}} for piece in _pieces(arguments)]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    last = _chat(answer) | {"object": "chat.completion.chunk"}
    for delta in deltas:
        choice = {"index": 0, "finish_reason": None, "delta": delta}
        yield last | {"choices": [choice], "usage": None}
    yield last | {"choices": [{"index": 0, "finish_reason": answer.finish_reason, "delta": {}}]}


def _response(answer: ScriptedAnswer) -> Json:
    number = answer.number
    output: list[Json] = []
    if answer.reasoning:
        summary = [{"type": "summary_text", "text": answer.reasoning}]
        output.append({"type": "reasoning", "id": f"rs_{number}", "summary": summary})
    if answer.text or not answer.tool_calls:
        text = {"type": "output_text", "text": answer.text or "", "annotations": [], "logprobs": []}
        message = {"type": "message", "id": f"msg_{number}", "status": "completed"}
        output.append(message | {"role": "assistant", "content": [text]})
    for call_id, name, arguments in answer.calls():
        call = {"type": "function_call", "id": f"fc_{call_id}", "status": "completed"}
        output.append(call | {"call_id": call_id, "name": name, "arguments": arguments})
    is_cut = answer.finish_reason == "length"
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 0,
        "model": answer.model,
        "status": "incomplete" if is_cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": answer.input_tokens,
            "input_tokens_details": {
                "cached_tokens": answer.cached_tokens,
                "cache_write_tokens": 0,
            },
            "output_tokens": answer.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.input_tokens + answer.output_tokens,
        },
    }


def _response_events(answer: ScriptedAnswer) -> Iterator[Json]:
    response = _response(answer)
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None}
    events: list[tuple[str, Json]] = [("created", {"response": begun})]
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        events += [(kind, place | fields) for kind, fields in _item_events(item)]
    events.append((response["status"], {"response": response}))
    for number, (kind, fields) in enumerate(events):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    if item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        for piece in _pieces(item["arguments"]):
            yield "function_call_arguments.delta", {"delta": piece}
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
    else:
        holder, part_kind, text_kind = {
            "message": ("content", "content_part", "output_text"),
            "reasoning": ("summary", "reasoning_summary_part", "reasoning_summary_text"),
        }[item["type"]]
        (part,) = item[holder]
        place: Json = {f"{holder}_index": 0, "logprobs": []}
        yield "output_item.added", {"item": item | {holder: []}}
        yield f"{part_kind}.added", place | {"part": part | {"text": ""}}
        for piece in _pieces(part["text"]):
            yield f"{text_kind}.delta", place | {"delta": piece}
        yield f"{text_kind}.done", place | {"text": part["text"]}
        yield f"{part_kind}.done", place | {"part": part}
    yield "output_item.done", {"item": item}


def _anthropic(answer: ScriptedAnswer, read: Callable[[str], object] = json.loads) -> Json:
    blocks: list[Json] = []
    if answer.reasoning:
        blocks.append({"type": "thinking", "thinking": answer.reasoning, "signature": "scripted"})
    if answer.text:
        blocks.append({"type": "text", "text": answer.text})
    for call_id, name, arguments in answer.calls():
        blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": read(arguments)})
    usage = {"input_tokens": answer.input_tokens - answer.cached_tokens}
    if answer.cached_tokens:
        usage["cache_read_input_tokens"] = answer.cached_tokens
    return {
        "id": f"msg_{answer.number}",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": blocks,
        "stop_reason": answer.stop_reason,
        "stop_sequence": None,
        "usage": usage | {"output_tokens": answer.output_tokens},
    }


def _anthropic_events(answer: ScriptedAnswer) -> Iterator[Json]:
    message = _anthropic(answer, read=str)
    begun = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | begun}
    for index, block in enumerate(message["content"]):
        empty: Json
        if (kind := block["type"]) == "tool_use":
            empty, pieces = {"input": {}}, _pieces(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            empty = {kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in _pieces(block[kind])]
        if kind == "thinking":
            empty["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": answer.stop_reason, "stop_sequence": None}
    usage = {"output_tokens": answer.output_tokens}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _gemini(answer: ScriptedAnswer) -> Json:
    return _gemini_chunk(answer, _gemini_parts(answer, lambda text: [text] if text else []), True)


def _gemini_events(answer: ScriptedAnswer) -> Iterator[Json]:
    """Gemini never splits a call's arguments."""
    parts = _gemini_parts(answer, _pieces)
    for number, part in enumerate(parts, 1):
        yield _gemini_chunk(answer, [part], number == len(parts))


def _gemini_parts(answer: ScriptedAnswer, split: Callable[[str | None], list[str]]) -> list[Json]:
    parts: list[Json] = [{"text": piece, "thought": True} for piece in split(answer.reasoning)]
    parts += [{"text": piece} for piece in split(answer.text)]
    for _, name, arguments in answer.calls():
        parts.append({"functionCall": {"name": name, "args": json.loads(arguments)}})
    return parts or [{"text": ""}]


def _gemini_chunk(answer: ScriptedAnswer, parts: list[Json], is_last: bool) -> Json:
    candidate: Json = {"index": 0, "content": {"role": "model", "parts": parts}}
    chunk = {"candidates": [candidate], "modelVersion": answer.model}
    chunk["responseId"] = f"response-{answer.number}"
    if not is_last:
        return chunk
    candidate["finishReason"] = "MAX_TOKENS" if answer.finish_reason == "length" else "STOP"
    usage = {"promptTokenCount": answer.input_tokens, "candidatesTokenCount": answer.output_tokens}
    usage["totalTokenCount"] = answer.input_tokens + answer.output_tokens
    if answer.cached_tokens:
        usage["cachedContentTokenCount"] = answer.cached_tokens
    return {**chunk, "usageMetadata": usage}


def _bedrock(answer: ScriptedAnswer) -> Json:
    blocks: list[Json] = []
    if answer.reasoning:
        reasoning = {"text": answer.reasoning, "signature": "scripted"}
        blocks.append({"reasoningContent": {"reasoningText": reasoning}})
    if answer.text:
        blocks.append({"text": answer.text})
    for call_id, name, arguments in answer.calls():
        use = {"toolUseId": call_id, "name": name, "input": json.loads(arguments)}
        blocks.append({"toolUse": use})
    output = {"message": {"role": "assistant", "content": blocks}}
    return {"output": output, "stopReason": answer.stop_reason, **_bedrock_metadata(answer)}


def _bedrock_events(answer: ScriptedAnswer) -> Iterator[Json]:
    blocks: list[tuple[Json | None, list[Json]]] = []
    if answer.reasoning:
        thoughts = [{"text": piece} for piece in _pieces(answer.reasoning)]
        thoughts.append({"signature": "scripted"})
        blocks.append((None, [{"reasoningContent": each} for each in thoughts]))
    if answer.text:
        blocks.append((None, [{"text": piece} for piece in _pieces(answer.text)]))
    for call_id, name, arguments in answer.calls():
        use = {"toolUse": {"toolUseId": call_id, "name": name}}
        blocks.append((use, [{"toolUse": {"input": piece}} for piece in _pieces(arguments)]))
    yield {"messageStart": {"role": "assistant"}}
    for index, (start, deltas) in enumerate(blocks):
        if start:
            yield {"contentBlockStart": {"contentBlockIndex": index, "start": start}}
        for delta in deltas:
            yield {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}
        yield {"contentBlockStop": {"contentBlockIndex": index}}
    yield {"messageStop": {"stopReason": answer.stop_reason}}
    yield {"metadata": _bedrock_metadata(answer)}


def _bedrock_metadata(answer: ScriptedAnswer) -> Json:
    usage = {
        "inputTokens": answer.input_tokens - answer.cached_tokens,
        "outputTokens": answer.output_tokens,
        "totalTokens": answer.input_tokens + answer.output_tokens,
    }
    if answer.cached_tokens:
        usage["cacheReadInputTokens"] = answer.cached_tokens
    return {"usage": usage, "metrics": {"latencyMs": 1}}


def _ollama(answer: ScriptedAnswer) -> Json:
    line = _ollama_line(answer, answer.text or "", answer.reasoning, answer.calls())
    reason = "length" if answer.finish_reason == "length" else "stop"
    counts = {"prompt_eval_count": answer.input_tokens, "eval_count": answer.output_tokens}
    return line | {"done": True, "done_reason": reason, **counts}


def _ollama_events(answer: ScriptedAnswer) -> Iterator[Json]:
    """Ollama never splits a call's arguments."""
    yield from (_ollama_line(answer, thinking=piece) for piece in _pieces(answer.reasoning))
    yield from (_ollama_line(answer, piece) for piece in _pieces(answer.text))
    yield from (_ollama_line(answer, calls=[call]) for call in answer.calls())
    yield _ollama(answer) | _ollama_line(answer) | {"done": True}


def _ollama_line(
    answer: ScriptedAnswer,
    text: str = "",
    thinking: str | None = None,
    calls: Iterable[tuple[str, str, str]] = (),
) -> Json:
    """It has the fields of both /api/chat and /api/generate. A client reads only its own."""
    functions = [{"name": name, "arguments": json.loads(given)} for _, name, given in calls]
    message: Json = {"role": "assistant", "content": text, "thinking": thinking}
    if functions:
        message["tool_calls"] = [{"function": function} for function in functions]
    line = {"model": answer.model, "created_at": "1970-01-01T00:00:00Z", "done": False}
    return line | {"message": message, "response": text, "thinking": thinking}


_WHOLE: dict[str, Callable[[ScriptedAnswer], Json]] = {
    "openai_chat": _chat,
    "openai_responses": _response,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
    "ollama": _ollama,
}
_STREAMED: dict[str, Callable[[ScriptedAnswer], Iterator[Json]]] = {
    "openai_chat": _chat_events,
    "openai_responses": _response_events,
    "anthropic": _anthropic_events,
    "gemini": _gemini_events,
    "bedrock": _bedrock_events,
    "ollama": _ollama_events,
}
