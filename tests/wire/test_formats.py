"""What servers really send besides a plain answer, and what is not a model call at all."""

import json
import subprocess
import sys

import pytest

from plurai_observability.testing.scripted_answers import aws_frame
from plurai_observability.wire import format_of
from plurai_observability.wire.framing import AWS_EVENT_STREAM

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI, CONVERSE, OLLAMA = "/v1beta/models/m:generateContent", "/model/m/converse", "/api/chat"
HELLO = [{"role": "user", "content": "Hello"}]


def request(path, body):
    wire = format_of(path)
    return wire and wire.read_request(path, body)


def prompt(path, body):
    items = request(path, body).items
    return [message for item in items for message in format_of(path).read_item(item)]


def answer(path, body, status=200):
    return format_of(path).read_answer(status, "application/json", json.dumps(body).encode())


def streamed(path, *events):
    body = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)
    return format_of(path).read_answer(200, "text/event-stream", body.encode())


def delta(finish_reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish_reason}]}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/orders", {"model": "m", "messages": HELLO}),
        ("/v1/embeddings", {"model": "m", "input": "a"}),
        ("/v1/messages/count_tokens?beta=true", {"model": "m", "messages": HELLO}),
        ("/v1/responses/input_tokens", {"model": "m", "input": "a"}),
        ("/v1beta/models/m:countTokens", {"contents": []}),
        ("/channels/7/messages", {"model": "m", "messages": HELLO}),
        ("/v1/threads/t/messages", HELLO[0]),
        ("/surveys/7/responses", {"input": "Good"}),
        ("/model/amazon.titan-embed-text-v2/invoke", {"inputText": "a"}),
        (
            "/v1/projects/p/locations/l/publishers/anthropic/models/count-tokens:rawPredict",
            {"anthropic_version": "v", "model": "m", "messages": HELLO},
        ),
        (OLLAMA, {"model": "m", "messages": []}),
        (OLLAMA, {"model": "m", "messages": [{"role": "user", "parts": []}]}),
        (CHAT, ["not", "a", "map"]),
    ],
)
def test_what_is_no_model_call_is_left_alone(path, body):
    assert request(path, body) is None


@pytest.mark.parametrize(
    ("path", "body", "model", "provider"),
    [
        ("/openai/deployments/eu/chat/completions?api-version=1", {}, "eu", "azure"),
        ("/api/v1/chat/completions/", {"model": "a/b"}, "a/b", "openai"),
        ("/model/arn%3Aaws%3Ax%2Fus.nova-v1%3A0/converse", {}, "arn:aws:x/us.nova-v1:0", "aws"),
        (
            "/v1/projects/p/locations/l/publishers/google/models/gemini-3:streamGenerateContent",
            {"contents": []},
            "gemini-3",
            "google",
        ),
    ],
)
def test_the_model_may_be_in_the_path(path, body, model, provider):
    assert request(path, {"messages": HELLO} | body).model == model
    assert format_of(path).provider == provider


def test_only_the_agents_own_tools_are_on_offer_and_one_may_be_forced():
    config = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["f"]}}
    bodies = {
        CHAT: {
            "tools": [{"type": "web_search"}, {"type": "function", "function": {"name": "f"}}],
            "tool_choice": {"type": "function", "function": {"name": "f"}},
        },
        RESPONSES: {
            "tools": [{"type": "mcp", "name": "far"}, {"type": "function", "name": "f"}],
            "tool_choice": {"type": "function", "name": "f"},
        },
        MESSAGES: {
            "tools": [{"type": "web_search_20250305", "name": "web_search"}, {"name": "f"}],
            "tool_choice": {"type": "tool", "name": "f"},
        },
        GEMINI: {
            "tools": [{"googleSearch": {}}, {"functionDeclarations": [{"name": "f"}]}],
            "toolConfig": config,
        },
        CONVERSE: {
            "toolConfig": {
                "tools": [{"cachePoint": {}}, {"toolSpec": {"name": "f"}}],
                "toolChoice": {"tool": {"name": "f"}},
            }
        },
    }
    for path, body in bodies.items():
        read = request(path, body | {"model": "m", "messages": HELLO, "input": "a", "contents": []})
        assert read.tools == [{"name": "f", "description": "", "parameters": {}}]
        assert read.forced_tool == "f"


def test_attachments_are_named_and_an_unknown_block_is_kept():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    failed = {"type": "tool_result", "tool_use_id": "c", "is_error": True, "content": [image]}
    document = {"type": "document", "title": "a.pdf", "source": image["source"]}
    content = [failed, document, {"type": "hologram", "id": 1}]
    assert prompt(MESSAGES, {"model": "m", "messages": [{"role": "user", "content": content}]}) == [
        {"role": "tool", "tool_call_id": "c", "content": "[image]", "is_error": True},
        {"role": "user", "content": '[file: a.pdf]\n{"type": "hologram", "id": 1}'},
    ]
    assert format_of(CHAT).read_item({"a": 1}) == [{"role": "user", "content": '{"a": 1}'}]


@pytest.mark.parametrize(
    ("path", "status", "body", "providers"),
    [
        (CHAT, 200, {"error": {"code": 429, "message": "busy"}}, True),
        (CHAT, 200, {"error": {"code": 400, "message": "no such field"}}, False),
        (CHAT, 200, {"choices": [{"finish_reason": "error", "message": {}}]}, True),
        (CHAT, 200, {"choices": []}, True),
        (CHAT, 200, "<html>", True),
        (CHAT, 400, {"error": {"message": "long", "code": "context_length_exceeded"}}, False),
        (CHAT, 500, {"error": {"message": "the request exceeds the available context"}}, False),
        (CHAT, 404, {"error": {"message": "no such model"}}, False),
        (CHAT, 502, "<html>Bad gateway</html>", True),
        (RESPONSES, 200, {"error": {"code": "server_error", "message": "oops"}}, True),
        (MESSAGES, 400, {"error": {"message": "Your credit balance is too low"}}, True),
        (MESSAGES, 200, {"status": "ok"}, True),
        (GEMINI, 400, [{"error": {"code": 400, "message": "API key not valid."}}], True),
        (CONVERSE, 424, {"message": "the model failed"}, True),
        (OLLAMA, 200, {"error": "the runner has stopped"}, True),
    ],
)
def test_whose_fault_an_error_is(path, status, body, providers):
    read = answer(path, body, status)
    assert (bool(read.error), read.message, read.providers_fault) == (True, {}, providers)


def failed_response(code):
    return {"type": "response.failed", "response": {"error": {"code": code, "message": "no"}}}


@pytest.mark.parametrize(
    ("path", "event", "providers"),
    [
        (MESSAGES, {"type": "error", "error": {"type": "overloaded_error", "message": "no"}}, True),
        (MESSAGES, {"error": {"type": "invalid_request_error", "message": "no"}}, False),
        (RESPONSES, failed_response("rate_limit_exceeded"), True),
        (RESPONSES, failed_response("context_length_exceeded"), False),
        (RESPONSES, {"type": "error", "code": "server_error", "message": "no"}, True),
        (GEMINI, {"error": {"code": 503, "message": "no"}}, True),
    ],
)
def test_whose_fault_an_error_in_a_stream_is(path, event, providers):
    read = streamed(path, {"type": "ping"}, event)
    assert (read.error[:2], read.message, read.providers_fault) == ("no", {}, providers)


@pytest.mark.parametrize(
    ("kind", "providers"), [("throttlingException", True), ("validationException", False)]
)
def test_an_exception_in_bedrocks_stream(kind, providers):
    start = {"contentBlockIndex": 0, "start": {"toolUse": {"toolUseId": "c", "name": "f"}}}
    body = aws_frame("contentBlockStart", start) + aws_frame(kind, {"message": "no"}, "exception")
    read = format_of(CONVERSE).read_answer(200, AWS_EVENT_STREAM, body)
    assert (read.error, read.providers_fault) == (f"no ({kind})", providers)
    assert format_of(CONVERSE).tools_named(AWS_EVENT_STREAM, body) == ["f"]


def test_a_compatible_servers_stream_with_one_index_for_every_call_and_think_tags():
    def call(call_id, name, arguments):
        function = {"name": name, "arguments": arguments}
        return delta(tool_calls=[{"index": 0, "id": call_id, "function": function}])

    read = streamed(
        CHAT,
        *(delta(content=piece) for piece in ("<thi", "nk>Hm.</th", "ink>\n\nWait.")),
        *(call("a", "f", '{"x":'), call("a", "f", "1}"), call("b", "g", "")),
        delta("tool_calls"),
        {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}},
    )
    assert (read.message["content"], read.reasoning, read.usage.output_tokens) == (
        "Wait.",
        "Hm.",
        4,
    )
    assert [(c["id"], *c["function"].values()) for c in read.message["tool_calls"]] == [
        ("a", "f", '{"x": 1}'),
        ("b", "g", "{}"),
    ]


def test_a_tool_that_the_provider_ran_has_a_result_and_is_not_the_agents():
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "u"}]},
        {"type": "tool_use", "id": "c", "name": "save", "input": {}},
    ]
    body = {"role": "assistant", "content": blocks}
    assert [result["tool_call_id"] for result in answer(MESSAGES, body).results] == ["s"]
    assert format_of(MESSAGES).tools_named("", json.dumps(body).encode()) == ["save"]


def test_geminis_thoughts_count_as_output_and_a_blocked_prompt_is_an_empty_answer():
    usage = {"promptTokenCount": 5, "candidatesTokenCount": 2, "thoughtsTokenCount": 30}
    read = answer(GEMINI, {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": usage})
    assert (read.error, read.message["content"], read.usage.output_tokens) == (None, "", 32)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("anthropic/tool-with-thinking", MESSAGES),
        ("openai-chat/multiple-agent-tool-calls", CHAT),
        ("openai-responses/thinking-with-tool-calls", RESPONSES),
    ],
)
def test_recorded_exchanges(shared, name, path):
    exchange = json.loads((shared / f"data/messages/{name}.exchange.json").read_text())
    messages = prompt(path, exchange["request"])
    called = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    assert called == [each["tool_call_id"] for each in messages if each["role"] == "tool"] != []
    read = answer(path, exchange["response"])
    assert read.message["content"] and read.usage.input_tokens and read.id


def test_only_the_format_of_a_matching_path_is_imported():
    code = (
        "import sys; from plurai_observability.wire import format_of;"
        "format_of('/orders'); format_of('/api/chat'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name.rpartition(".")[2] for name in loaded if ".wire." in name}
    assert ours == {"base", "errors", "framing", "paths", "ollama"}
