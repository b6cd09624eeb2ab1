"""Bedrock's, Gemini's, Ollama's, Pydantic AI's and Vercel's messages, and reasoning in any."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from plurai_observability.records.messages import (
    UnknownMessage,
    convert_messages,
    is_user_turn,
    text_of,
    without_attachments,
)
from plurai_observability.testing import ScriptedModel
from tests.wire import sdks

ORDER, PAID = {"order": "o1"}, {"paid": 40}
VERCEL_CALL = {"toolCallId": "c", "toolName": "refund"}
REFUND = {
    "bedrock": [
        {"role": "user", "content": [{"text": "Refund o1."}, {"cachePoint": {"type": "default"}}]},
        {
            "role": "assistant",
            "content": [
                {"reasoningContent": {"reasoningText": {"text": "Hm."}}},
                {"toolUse": {"toolUseId": "c", "name": "refund", "input": ORDER}},
            ],
        },
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "c", "content": [{"json": PAID}]}}],
        },
        {"role": "assistant", "content": [{"text": "Refunded."}]},
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Refund o1."}]},
        {
            "role": "model",
            "parts": [
                {"text": "Hm.", "thought": True},
                {"functionCall": {"id": "c", "name": "refund", "args": ORDER}},
            ],
        },
        {"role": "user", "parts": [{"function_response": {"id": "c", "response": PAID}}]},
        {"author": "adk", "content": {"role": "model", "parts": [{"text": "Refunded."}]}},
    ],
    "vercel": [
        {"role": "user", "content": "Refund o1."},
        {
            "role": "assistant",
            "content": [
                {"type": "reasoning", "text": "Hm."},
                {"type": "tool-call", **VERCEL_CALL, "input": ORDER},
            ],
        },
        {
            "role": "tool",
            "content": [
                {"type": "tool-result", **VERCEL_CALL, "output": {"type": "json", "value": PAID}}
            ],
        },
        {"role": "assistant", "content": [{"type": "text", "text": "Refunded."}]},
    ],
    "vercel ui": [
        {"id": "1", "role": "user", "parts": [{"type": "text", "text": "Refund o1."}]},
        {
            "id": "2",
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                {"type": "reasoning", "text": "Hm."},
                {"type": "tool-refund", "toolCallId": "c", "state": "output-available"}
                | {"input": ORDER, "output": PAID},
                {"type": "step-start"},
                {"type": "source-url", "url": "u"},
                {"type": "text", "text": "Refunded.", "state": "done"},
            ],
        },
    ],
    "vercel result": [
        {"role": "user", "content": "Refund o1."},
        {
            "steps": [
                {
                    "finishReason": "tool-calls",
                    "content": [
                        {"type": "reasoning", "text": "Hm."},
                        {"type": "tool-call", **VERCEL_CALL, "input": ORDER},
                        {"type": "tool-result", **VERCEL_CALL, "input": ORDER, "output": PAID},
                    ],
                },
                {"finishReason": "stop", "content": [{"type": "text", "text": "Refunded."}]},
            ]
        },
    ],
    "opentelemetry": [
        {"role": "user", "parts": [{"type": "text", "content": "Refund o1."}]},
        {
            "role": "assistant",
            "parts": [
                {"type": "reasoning", "content": "Hm."},
                {"type": "tool_call", "id": "c", "name": "refund", "arguments": ORDER},
            ],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": PAID}]},
        {"role": "assistant", "parts": [{"type": "text", "content": "Refunded."}]},
    ],
}


@pytest.mark.parametrize("shape", REFUND)
def test_one_conversation_reads_alike_in_every_shape(shape):
    user, asked, result, reply = convert_messages(REFUND[shape])
    function = {"name": "refund", "arguments": json.dumps(ORDER)}
    assert user.message == {"role": "user", "content": "Refund o1."}
    assert (asked.message["content"], asked.reasoning) == ("", "Hm.")
    assert asked.message["tool_calls"] == [{"id": "c", "type": "function", "function": function}]
    assert (result.message["tool_call_id"], result.message["content"]) == ("c", json.dumps(PAID))
    assert (reply.message, result.failed) == ({"role": "assistant", "content": "Refunded."}, False)
    assert sum(map(is_user_turn, REFUND[shape])) == 1


@pytest.mark.parametrize(
    "block",
    [
        {"toolResult": {"toolUseId": "c", "status": "error", "content": [{"text": "down"}]}},
        {"functionResponse": {"name": "f", "response": {"error": "down"}}},
        {"type": "tool-result", **VERCEL_CALL, "output": {"type": "error-text", "value": "down"}},
        {"type": "tool-result", **VERCEL_CALL, "result": "down", "isError": True},
    ],
)
def test_a_result_that_is_marked_as_an_error(block):
    (result,) = convert_messages([{"role": "tool", "content": [block]}])
    assert result.failed and "down" in result.message["content"]


@pytest.mark.parametrize("hook", [dict, lambda fields: SimpleNamespace(**fields)])
def test_a_history_that_pydantic_ai_wrote(hook):
    def read(fields):
        return hook(fields) if "kind" in fields or "part_kind" in fields else fields

    text = Path(__file__).with_name("pydantic_ai_history.json").read_text()
    history = json.loads(text, object_hook=read)
    converted = convert_messages(history)
    assert [(c.message["role"], without_attachments(c.message)["content"]) for c in converted] == [
        ("system", "Be brief."),
        ("user", "Refund o1.\n[image]"),
        ("assistant", ""),
        ("tool", "No such order."),
        ("assistant", ""),
        ("tool", '{"paid": 40}'),
        ("assistant", "Refunded."),
    ]
    assert (converted[2].reasoning, converted[2].usage.model) == ("Check first.", "m")
    assert (converted[3].failed, converted[5].failed) == (True, False)
    assert sum(map(is_user_turn, history)) == 1


def test_whole_responses_of_the_real_sdks_and_their_dict_forms():
    import ollama

    step = {
        "content": "Wait.",
        "reasoning": "Hm.",
        "tool_calls": [{"name": "f", "arguments": ORDER}],
    }
    with ScriptedModel(lambda request: step) as model:
        client = sdks.gemini_client(model.origin)
        gemini = client.models.generate_content(model="m", contents="Hi")
        local = ollama.Client(host=model.origin).chat("m", [{"role": "user", "content": "Hi"}])
        bedrock = sdks.bedrock_client(model.origin).converse(modelId="m", messages=[])
    forms = [gemini, gemini.model_dump(), gemini.model_dump(by_alias=True, exclude_none=True)]
    for response in [*forms, local, local.model_dump(), bedrock]:
        (read,) = convert_messages([response])
        assert (read.message["content"], read.reasoning) == ("Wait.", "Hm.")
        assert read.message["tool_calls"][0]["function"]["arguments"] == json.dumps(ORDER)
        assert (read.usage.input_tokens, read.usage.output_tokens) == (11, 7)


@pytest.mark.parametrize("role", ["assistant", "user"])
@pytest.mark.parametrize("block", [{"hologram": {"id": 1}}, {"type": "hologram"}, 7])
def test_a_block_that_cannot_be_read_is_refused(role, block):
    with pytest.raises(UnknownMessage) as raised:
        convert_messages([{"role": role, "content": ["Hello.", block]}])
    assert raised.value.item == block


@pytest.mark.parametrize(
    ("text", "reply", "reasoning"),
    [
        ("<think>K77</think>\n\nNo.", "No.", "K77"),
        ("<thinking>a</thinking>Yes.<THINK>b</THINK>", "Yes.", "a\n\nb"),
        ("K77\n</think>\nNo.", "No.", "K77"),
        ("<think>K77, and then", "", "K77, and then"),
        ("<think>\n\n</think>\n\nNo.", "No.", None),
        ("<think>a ` b</think>Use `x`.", "Use `x`.", "a ` b"),
        ("Write `<think>a</think>` there.", None, None),
        ("```\n<think>a</think>\n```", None, None),
        ("End it with </think> there.", None, None),
        ("The <think> tag opens it. ", None, None),
        ('{"tag": "<think>a</think>"}', None, None),
    ],
)
def test_reasoning_in_tags_is_not_the_reply(text, reply, reasoning):
    (read,) = convert_messages([{"role": "assistant", "content": text}])
    assert (text_of(read.message), read.reasoning) == (text if reply is None else reply, reasoning)
    assert convert_messages([{"role": "user", "content": text}])[0].message["content"] == text


def test_a_tools_own_data_is_its_result_whatever_it_looks_like():
    data = [{"type": "source", "url": "u"}]
    (read,) = convert_messages([{"role": "tool", "tool_call_id": "c", "content": data}])
    assert read.message["content"] == json.dumps(data)


def test_code_that_gemini_ran_as_langchain_keeps_it():
    blocks = [
        {"type": "executable_code", "executable_code": "print(4)"},
        {"type": "code_execution_result", "code_execution_result": "4"},
    ]
    asked, result = convert_messages([{"type": "ai", "content": [*blocks, "Four."]}])
    assert asked.message["tool_calls"][0]["function"]["arguments"] == '{"code": "print(4)"}'
    assert (asked.message["content"], result.message["content"]) == ("Four.", "4")
