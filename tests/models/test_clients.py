"""What each client sends and reads, against loopback servers."""

import json
import subprocess
import sys

import pytest

from plurai_observability.models import BadAnswer, Endpoint, Model, ProviderFailed
from plurai_observability.models.clients.base import MAX_ANSWER_BYTES
from plurai_observability.models.errors import RequestRefused
from plurai_observability.util.errors import UsageError
from tests.models.cast import use
from tests.support.model_server import Raw, failure

HELLO = [{"role": "user", "content": "hello"}]
FIND = {"name": "find", "description": "Finds.", "parameters": {"type": "object"}}


def chat(endpoint=None, messages=HELLO, **options):
    return use(lambda caller: caller.chat(messages, **options), endpoint)


def claude(server):
    return Endpoint(model="anthropic/claude-haiku-4-5", base_url=server.origin, api_key="k")


def claude_says(*content, stop_reason="end_turn"):
    usage = {"input_tokens": 5, "output_tokens": 2, "cache_read_input_tokens": 10}
    return Raw(200, {"content": content, "stop_reason": stop_reason, "usage": usage})


def text(words):
    return {"type": "text", "text": words}


def test_openai_and_anthropic_are_called_with_no_sdk():
    program = """
import sys
from plurai_observability.models import Endpoint, Model
assert not {"httpx2", "pydantic", "genai_prices"} & set(sys.modules)
for provider in ("openai", "anthropic"):
    Model(Endpoint(model=provider + "/m", api_key="k")).prepare()
assert not {"any_llm", "openai", "anthropic"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_our_request_is_the_one_that_openais_sdk_sends(serve):
    from openai import OpenAI

    server = serve(["hi", "hi"])
    tools = [{"type": "function", "function": FIND}]
    chat(tools=tools, max_tokens=9)
    with OpenAI(base_url=server.url, api_key="no-key") as client:
        client.chat.completions.create(
            model="gpt-4o-mini", messages=HELLO, tools=tools, max_completion_tokens=9
        )
    assert server.requests[0] == server.requests[1]
    assert server.headers[0]["authorization"] == server.headers[1]["authorization"]


def test_a_local_servers_loose_answer_is_made_regular(serve):
    call = {"function": {"name": "find", "arguments": {"id": 1}}, "extra_content": {"sign": "s"}}
    message = {"content": [text("a"), text("b")], "reasoning": "hm", "tool_calls": [call]}
    serve([Raw(200, {"choices": [{"message": message}]})])
    function = {"name": "find", "arguments": '{"id": 1}'}
    assert chat() == {
        "role": "assistant",
        "content": "ab",
        "tool_calls": [call | {"id": "call_1", "type": "function", "function": function}],
    }


def test_a_tool_loop_is_translated_for_anthropic(serve):
    thinking = {"type": "thinking", "thinking": "Both.", "signature": "s"}
    uses = [{"type": "tool_use", "id": f"t{n}", "name": "find", "input": {"n": n}} for n in (1, 2)]
    server = serve([claude_says(thinking, *uses, stop_reason="tool_use"), claude_says(text("ok"))])
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    opening = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [image]}]
    tools = [{"type": "function", "function": FIND}]

    async def loop(caller):
        asked = await caller.chat(opening, tools=tools)
        results = [
            {"role": "tool", "tool_call_id": call["id"], "content": content}
            for call, content in zip(asked["tool_calls"], ("one", ""), strict=True)
        ]
        await caller.chat([*opening, asked, *results], tools=tools, max_tokens=9)
        return caller.calls

    first, second = use(loop, claude(server))
    assert (first.input_tokens, first.cached_tokens, second.output["content"]) == (15, 10, "ok")
    source = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    assert server.requests[1] == {
        "model": "claude-haiku-4-5",
        "max_tokens": 9,
        "system": [text("Be brief.")],
        "tools": [{"name": "find", "description": "Finds.", "input_schema": {"type": "object"}}],
        "messages": [
            {"role": "user", "content": [{"type": "image", "source": source}]},
            {"role": "assistant", "content": [thinking, *uses]},
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "t1", "content": [text("one")]},
                    {"type": "tool_result", "tool_use_id": "t2", "content": []},
                ],
            },
        ],
    }
    assert server.headers[0]["anthropic-version"]


def test_anthropic_gets_the_schema_that_its_sdk_would_send(serve):
    from anthropic import transform_schema

    server = serve([claude_says(text("{"), stop_reason="max_tokens"), claude_says(text("{}"))])
    row = {"type": "object", "properties": {"type": {"type": "string", "enum": ["a"]}}}
    rows = {"anyOf": [{"type": "array", "items": row}, {"type": "null"}]}
    schema = {"type": "object", "properties": {"rows": rows}, "required": ["rows"]}
    use(lambda caller: caller.ask(HELLO, dict, schema=schema), claude(server))
    assert server.requests[0]["output_config"]["format"]["schema"] == transform_schema(schema)
    assert "cut off" in json.dumps(server.requests[1])


def test_a_harnesss_malformed_message_is_refused_and_not_retried(serve):
    server = serve([])
    with pytest.raises(RequestRefused, match="tool_call_id"):
        chat(claude(server), [{"role": "tool", "content": "x"}])
    assert not server.requests


@pytest.mark.parametrize(
    ("step", "error", "advice", "requests"),
    [
        (failure(400, "Your credit balance is too low"), ProviderFailed, "Add credit", 1),
        (
            failure(400, "You have reached your specified API usage limits"),
            ProviderFailed,
            "its limit",
            1,
        ),
        (failure(400, "API key not valid"), ProviderFailed, "SIMULATOR__API_KEY", 1),
        (failure(400, "x is not a valid model ID"), ProviderFailed, "SIMULATOR__MODEL", 1),
        (failure(400, "bad schema for billing_lookup"), RequestRefused, "bad schema", 1),
        (failure(500, "maximum context length is 8192"), RequestRefused, "8192", 1),
        (failure(529, "Overloaded"), ProviderFailed, "Overloaded", 4),
        (Raw(200, {"error": {"code": 502, "message": "gone"}}), ProviderFailed, "gone", 4),
        (Raw(200, {"choices": []}), ProviderFailed, "holds no message", 4),
    ],
)
def test_an_error_is_known_by_its_status_and_its_words(serve, step, error, advice, requests):
    server = serve(lambda _: step)
    with pytest.raises(error, match=advice):
        chat()
    assert len(server.requests) == requests


def test_a_one_letter_key_is_not_blanked_in_an_error(serve, monkeypatch):
    serve([failure(401, "the next box")])
    monkeypatch.setenv("SIMULATOR__API_KEY", "x")
    with pytest.raises(ProviderFailed, match="the next box"):
        chat()


@pytest.mark.parametrize("provider", ["openai", "llamacpp"])
def test_an_answer_past_the_limit_is_refused_at_once(serve, provider):
    server = serve(["hi", "word " * (MAX_ANSWER_BYTES // 5)])
    endpoint = Endpoint(model=f"{provider}/m", base_url=server.url)
    assert chat(endpoint)["content"] == "hi"
    with pytest.raises(BadAnswer, match="over the limit of 4 MB"):
        chat(endpoint)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"base_url": "localhost:8080/v1"}, "JUDGE__BASE_URL must be a URL"),
        ({"base_url": "http://[::1"}, "JUDGE__BASE_URL must be a URL"),
        ({"api_key": "“sk-1”"}, "Copy it again"),
    ],
)
def test_an_address_or_key_that_cannot_be_sent_is_refused(fields, advice):
    with pytest.raises(UsageError, match=advice):
        Model(Endpoint(model="openai/m", prefix="JUDGE", **fields)).prepare()


def test_another_provider_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "any_llm", None)
    with pytest.raises(UsageError, match="needs the 'any-llm' extra"):
        Model(Endpoint(model="gemini/gemini-2.5-flash")).prepare()


@pytest.mark.parametrize(
    ("status", "said", "error", "advice"),
    [
        (429, "Too many tokens", ProviderFailed, "failed 8 times.*lower concurrency"),
        (400, "The provided model identifier is invalid.", ProviderFailed, "Check model"),
        (400, "This model doesn't support the toolChoice field", RequestRefused, "toolChoice"),
    ],
)
def test_bedrock_is_signed_for_and_its_errors_are_told_apart(
    serve, monkeypatch, status, said, error, advice
):
    account = {"ACCESS_KEY_ID": "testing", "SECRET_ACCESS_KEY": "testing", "MAX_ATTEMPTS": "1"}
    offline = {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
    for name, value in (account | offline).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK", raising=False)
    server = serve(lambda _: Raw(status, {"message": said}))
    with pytest.raises(error, match=advice):
        chat(Endpoint(model="bedrock/amazon.nova-pro-v1:0", base_url=server.origin))
    assert server.headers[0]["authorization"].startswith("AWS4-HMAC-SHA256")
