import json
from unittest.mock import MagicMock

import pytest
from anthropic.types import Message as AnthropicMessage
from langchain_core import messages as lc
from langchain_core.load import dumpd
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from plurai_observability.records.messages import (
    UnknownMessage,
    Usage,
    arguments_of,
    convert_messages,
    is_user_turn,
)


def chat(*items):
    return [converted.message for converted in convert_messages(items)]


def call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def maps_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from maps_in(child)


def recorded_items(path):
    data = json.loads(path.read_text(encoding="utf-8"))
    if isinstance(data, list):
        return data
    request = data.get("request", data)
    return (request.get("messages") or request["input"]) + (
        [data["response"]] if "response" in data else []
    )


@pytest.mark.parametrize("content", ["text", "", None, "é\ud800"])
@pytest.mark.parametrize(
    "fields",
    [
        *({"role": role} for role in ("user", "assistant", "system")),
        {"role": "tool", "tool_call_id": "c1"},
        {
            "role": "assistant",
            "tool_calls": [
                {"id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
            ],
        },
    ],
)
def test_the_shortcut_for_plain_dicts_gives_what_the_general_conversion_does(fields, content):
    message = {**fields, "content": content}
    assert convert_messages([message]) == convert_messages([{**message, "unknown": None}])


def test_recorded_messages_lose_no_call_result_or_token(shared):
    paths = sorted((shared / "data/messages").glob("*/*.json"))
    assert len(paths) >= 9
    for path in paths:
        items = recorded_items(path)
        calls, results, tokens = [], [], []
        for found in maps_in(items):
            if found.get("type") in ("tool_use", "tool_call", "function_call") or (
                "function" in found and "id" in found
            ):
                body = found.get("function", found)
                args = json.loads(body["arguments"]) if "arguments" in body else None
                args = body.get("input", body.get("args", args))
                calls.append((found.get("call_id") or found["id"], body["name"], args))
            elif id := found.get("tool_call_id") or found.get("tool_use_id"):
                results.append((id, found["content"]))
            elif found.get("type") == "function_call_output":
                results.append((found["call_id"], found["output"]))
            if usage := found.get("usage") or found.get("usage_metadata"):
                names = ("input_tokens", "prompt_tokens", "output_tokens", "completion_tokens")
                tokens.append(tuple(usage[name] for name in names if name in usage))

        converted = convert_messages(items)
        messages = [entry.message for entry in converted]
        assert calls, path
        assert calls == [
            (made["id"], made["function"]["name"], arguments_of(made))
            for message in messages
            for made in message.get("tool_calls", ())
        ]
        assert results == [
            (m["tool_call_id"], m["content"]) for m in messages if m["role"] == "tool"
        ]
        counted = [entry.usage for entry in converted if entry.usage.input_tokens]
        assert tokens == [(usage.input_tokens, usage.output_tokens) for usage in counted]
        assert all(usage.model and usage.provider for usage in counted)


@pytest.mark.parametrize(
    ("name", "sdk_type", "expected"),
    [
        ("anthropic/tool-with-thinking", AnthropicMessage, ("anthropic", 566, 126, 0)),
        ("openai-chat/multiple-agent-tool-calls", ChatCompletion, ("openai", 129, 9, 0)),
        ("openai-responses/thinking-with-tool-calls", Response, ("openai", 2087, 124, 2048)),
    ],
)
def test_sdk_objects_read_like_their_json(shared, name, sdk_type, expected):
    response = recorded_items(shared / f"data/messages/{name}.exchange.json")[-1]
    (converted,) = convert_messages([sdk_type.construct(**response)])
    assert [converted] == convert_messages([response])
    assert converted.message["content"]
    assert tuple(vars(converted.usage).values()) == (response["model"], *expected)


@pytest.mark.parametrize("form", [lambda m: m, dumpd, lc.message_to_dict, lambda m: m.model_dump()])
def test_langchain_messages_read_alike_in_every_form(form):
    usage = {"input_tokens": 9, "output_tokens": 2, "total_tokens": 11}
    asked = lc.AIMessage(
        [
            {"type": "thinking", "thinking": "hm"},
            {"type": "text", "text": "Looking."},
            {"type": "tool_use", "id": "c1", "name": "find", "input": {"q": "é"}},
        ],
        tool_calls=[{"id": "c1", "name": "find", "args": {"q": "é"}}],
        invalid_tool_calls=[{"id": "c2", "name": "find", "args": "{oops", "error": None}],
        usage_metadata={**usage, "input_token_details": {"cache_read": 4}},
        response_metadata={"model_name": "claude", "model_provider": "anthropic"},
    )
    failed = lc.ToolMessage("down", tool_call_id="c1", name="find", status="error")
    originals = [lc.SystemMessage("s"), lc.HumanMessage("u"), asked, failed, lc.AIMessageChunk("a")]
    converted = convert_messages(map(form, originals))
    assert [entry.message for entry in converted] == [
        {"role": "system", "content": "s"},
        {"role": "user", "content": "u"},
        {
            "role": "assistant",
            "content": "Looking.",
            "tool_calls": [call("c1", "find", '{"q": "é"}'), call("c2", "find", "{oops")],
        },
        {"role": "tool", "tool_call_id": "c1", "name": "find", "content": "down"},
        {"role": "assistant", "content": "a"},
    ]
    assert converted[2].usage == Usage(
        model="claude", provider="anthropic", input_tokens=9, output_tokens=2, cached_tokens=4
    )
    assert converted[3].failed


def test_role_and_content_pairs():
    assert chat(("human", "hi"), ["ai", "yo"]) == [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": "yo"},
    ]


def test_anthropic_input_tokens_come_to_include_the_cache():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 7}
    (converted,) = convert_messages([{"role": "assistant", "content": "a", "usage": usage}])
    assert converted.usage == Usage(input_tokens=100, cached_tokens=90)


def test_the_items_of_one_response_make_one_message():
    assert chat(
        {"type": "reasoning", "summary": []},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "a"}]},
        {"type": "function_call", "id": "fc", "call_id": "c1", "name": "f", "arguments": "{}"},
        {"type": "custom_tool_call", "call_id": "c2", "name": "sh", "input": "ls"},
        {"type": "function_call_output", "call_id": "c1", "output": ""},
    ) == [
        {
            "role": "assistant",
            "content": "a",
            "tool_calls": [call("c1", "f", "{}"), call("c2", "sh", '{"input": "ls"}')],
        },
        {"role": "tool", "tool_call_id": "c1", "content": ""},
    ]


def test_tools_that_the_provider_runs_keep_call_and_result():
    blocks = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"url": "u"}]},
        {"type": "text", "text": "It is "},
        {"type": "text", "text": "sunny."},
    ]
    asked, result = chat({"role": "assistant", "content": blocks})
    assert (asked["content"], asked["tool_calls"][0]["id"]) == ("It is sunny.", "s1")
    assert result == {"role": "tool", "tool_call_id": "s1", "content": '[{"url": "u"}]'}

    asked, result = chat({"type": "web_search_call", "id": "w1", "action": {"query": "q"}})
    assert asked["tool_calls"] == [call("w1", "web_search", '{"action": {"query": "q"}}')]
    assert result["tool_call_id"] == "w1"


def test_tool_results_in_a_users_role_are_not_a_users_turn():
    result = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "x"}]}
    message = {"role": "user", "content": [{**result, "is_error": True}]}
    (converted,) = convert_messages([message])
    assert (converted.message["content"], converted.failed) == ("x", True)
    assert not is_user_turn(message)
    assert is_user_turn(("user", "hi"))


def test_attachments_take_the_chat_form():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    file = {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,A"}
    (message,) = chat({"role": "user", "content": ["see", image, file]})
    assert message["content"] == [
        {"type": "text", "text": "see"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": file["file_data"]}},
    ]
    assert chat(message) == [message]


def test_a_refusal_is_the_reply():
    assert chat({"role": "assistant", "content": None, "refusal": "No."})[0]["content"] == "No."


@pytest.mark.parametrize("item", [None, 3, "text", {}, {"role": "pilot"}, [1, 2], MagicMock()])
def test_anything_else_is_refused(item):
    with pytest.raises(UnknownMessage):
        convert_messages([item])
