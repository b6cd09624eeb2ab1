"""The model layer, against a loopback server."""

import asyncio
import threading
import time
from dataclasses import dataclass
from email.utils import formatdate
from pathlib import Path
from typing import Any

import pytest

from plurai_observability.models import (
    BadAnswer,
    Cache,
    Endpoint,
    Model,
    ModelError,
    ProviderFailed,
    check_endpoint,
)
from plurai_observability.models.endpoint import endpoint_of
from plurai_observability.settings.settings import Settings
from plurai_observability.util.errors import UsageError
from tests.models.cast import use
from tests.support.model_server import DROP, HANG, Raw, calls, failure

HELLO = [{"role": "user", "content": "hello"}]
LIMITED = failure(429, "slow down", {"Retry-After": "0.3"})


@dataclass
class Count:
    n: int


def chat(**options):
    return use(lambda caller: caller.chat(HELLO), **options)["content"]


def ask(shape=Count):
    return use(lambda caller: caller.ask(HELLO, shape))


def test_a_tool_loop_records_each_message_once_with_tokens_and_cost(serve):
    server = serve([calls("find", id="o1"), "Found."])
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]

    async def loop(caller):
        asked = await caller.chat(HELLO, tools=tools)
        result = {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": "ok"}
        await caller.chat([*HELLO, asked, result], tools=tools)
        return caller.calls, result

    (first, second), result = use(loop)
    assert server.requests[1]["tools"] == tools
    assert (first.input, second.input, second.output["content"]) == (HELLO, [result], "Found.")
    assert (first.input_tokens, first.output_tokens) == (11, 7)
    assert first.cost == pytest.approx((11 * 0.15 + 7 * 0.60) / 1e6)


def test_another_providers_api_is_spoken_too(serve):
    content = [{"type": "text", "text": '{"n": 4}'}]
    usage = {"input_tokens": 5, "output_tokens": 2}
    body = {"id": "m", "type": "message", "role": "assistant", "model": "c", "usage": usage}
    server = serve([Raw(200, body | {"content": content, "stop_reason": "end_turn"})])
    endpoint = Endpoint(model="anthropic/claude-haiku-4-5", base_url=server.origin, api_key="k")
    assert use(lambda caller: caller.ask(HELLO, Count), endpoint) == Count(4)
    assert server.headers[0]["x-api-key"] == "k"


def test_passing_failures_are_retried(serve):
    serve([failure(500), DROP, Raw(200, "<html>", {"Content-Type": "text/html"}), "hi"])
    assert chat() == "hi"


def test_a_caller_is_told_when_a_request_is_on_the_wire(serve):
    serve([failure(429), "hi"])
    told = []
    use(lambda caller: caller.chat(HELLO, on_try=told.append))
    assert told == [True, False, True]


def test_retry_after_holds_back_every_caller(serve, monkeypatch):
    arrivals = []
    serve(lambda _: (arrivals.append(time.monotonic()), LIMITED if len(arrivals) == 1 else "hi")[1])

    async def one_then_another(caller):
        first = asyncio.create_task(caller.chat(HELLO))
        while not caller._model._paused_until:
            await asyncio.sleep(0.001)
        await asyncio.gather(first, caller.chat(HELLO))

    use(one_then_another)
    assert len(arrivals) == 3
    assert min(arrivals[1:]) - arrivals[0] >= 0.3


@pytest.mark.parametrize(
    ("step", "requests", "advice"),
    [
        (failure(401), 1, "Check SIMULATOR__API_KEY"),
        (failure(404), 1, "Check SIMULATOR__MODEL and SIMULATOR__BASE_URL"),
        (failure(429), 8, "lower SIMULATOR__CONCURRENCY"),
        (failure(429, headers={"Retry-After": formatdate(time.time() + 9999)}), 1, "a wait of"),
        (Raw(429, {"error": {"code": "insufficient_quota", "message": "no"}}), 1, "Add credit"),
        (failure(503), 4, "failed 4 times"),
    ],
)
def test_a_lasting_failure_is_the_providers_and_names_the_remedy(serve, step, requests, advice):
    server = serve(lambda _: step)
    with pytest.raises(ProviderFailed, match=advice):
        chat()
    assert len(server.requests) == requests


def test_a_server_that_never_answers_times_out(serve, monkeypatch):
    serve(lambda _: HANG)
    monkeypatch.setenv("SIMULATOR__TIMEOUT", "0.05")
    with pytest.raises(ProviderFailed, match="raise SIMULATOR__TIMEOUT"):
        chat()


def test_requests_at_once_are_bounded(serve, monkeypatch):
    pair, inside, most = threading.Barrier(2, timeout=60), [], []

    def answer(_):
        inside.append(1)
        most.append(len(inside))
        pair.wait()
        time.sleep(0.02)
        inside.pop()
        return "hi"

    serve(answer)
    monkeypatch.setenv("SIMULATOR__CONCURRENCY", "2")

    async def many(caller):
        await asyncio.gather(*(caller.chat(HELLO) for _ in range(8)))

    use(many)
    assert (len(most), max(most)) == (8, 2)


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"n": 3}\n```',
        'Sure {of course}: {"n": 3, "note": "a\nb }"} Hope that helps!',
        '<think>Maybe {"n": 9}</think>{"n": "3"}',
        '{"n": 3} I repeat: {"n": 3}',
    ],
)
def test_json_is_found_however_it_is_wrapped(serve, text):
    serve([text])
    assert ask() == Count(3)


@pytest.mark.parametrize(
    ("step", "told"),
    [
        ({"content": '{"a": {"n": 1}, "n', "finish_reason": "length"}, "cut off"),
        ({"content": None, "refusal": "I cannot."}, "refusal"),
        ('{"n": "many"}', "n: Input should be a valid integer"),
        ('It said {"n": 1}, but {"n": 2}', "several different answers"),
        ('{"a":' * 5000, "no complete JSON object"),
    ],
    ids=["truncated", "refused", "mistyped", "ambiguous", "deep"],
)
def test_a_bad_answer_is_explained_to_the_model_and_then_given_up(serve, step, told):
    server = serve([step, '{"n": 3}', step, step, step])
    assert ask() == Count(3)
    assert told in server.requests[1]["messages"][-1]["content"]
    with pytest.raises(BadAnswer, match=told):
        ask()


def test_a_schema_is_offered_until_the_server_refuses_one(serve):
    server = serve(lambda request: failure(400) if "response_format" in request else '{"n": 1}')

    async def twice(caller):
        return [await caller.ask(HELLO, Count) for _ in range(2)]

    assert use(twice) == [Count(1)] * 2
    assert ["response_format" in request for request in server.requests] == [True, False, False]


def test_a_free_form_value_is_not_forced_into_a_schema(serve):
    @dataclass
    class Open:
        value: dict[str, Any]

    server = serve(['{"value": {"a": 1}}'])
    assert ask(Open) == Open({"a": 1})
    assert "response_format" not in server.requests[0]


def test_the_cache_keeps_repeats_and_trials_apart(serve):
    server = serve(["a", "b", "c"])

    def twice(mode, trial, times):
        async def work(caller):
            return [(await caller.chat(HELLO))["content"] for _ in range(times)]

        return use(work, cache=Cache(Path("cache"), mode), scope=[trial])

    recorded = [twice("record", 1, 2), twice("record", 2, 1)]
    assert [twice("replay", 1, 2), twice("replay", 2, 1)] == recorded == [["a", "b"], ["c"]]
    with pytest.raises(ModelError, match="--cache record"):
        twice("replay", 3, 1)
    for path in Path("cache").iterdir():
        path.write_text("<<<<<<< HEAD")
    with pytest.raises(ModelError, match="cannot be read"):
        twice("replay", 1, 1)
    assert len(server.requests) == 3


def test_a_key_goes_only_where_it_was_meant_for(serve, monkeypatch):
    server = serve(["hi", failure(401, "bad key sk-simulator")])
    monkeypatch.setenv("OPENAI_API_KEY", "sk-vendor")
    chat()
    assert "sk-vendor" not in server.headers[0]["Authorization"]
    monkeypatch.setenv("SIMULATOR__API_KEY", "sk-simulator")
    assert "sk-simulator" not in check_endpoint(endpoint_of(Settings().judge))
    assert server.headers[1]["Authorization"] == "Bearer sk-simulator"
    monkeypatch.setenv("JUDGE__BASE_URL", "http://127.0.0.1:1/v1")
    assert endpoint_of(Settings().judge).api_key is None


def test_the_vendors_variables_are_read_from_the_env_file(serve):
    Path(".env").write_text(
        "SIMULATOR__MODEL=openai/m\nOPENAI_API_KEY=k\nOPENAI_BASE_URL=http://127.0.0.1:1/v1\n"
        "SIMULATOR__PRICE=$1, 2.5\n"
    )
    expected = {"api_key": "k", "base_url": "http://127.0.0.1:1/v1", "price": (1, 2.5)}
    assert endpoint_of(Settings().judge) == Endpoint(model="openai/m", **expected)


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("HuggingFaceTB/SmolLM2", "write openai/HuggingFaceTB/SmolLM2 and set JUDGE__BASE_URL"),
        ("openai/gpt-4o", "Set JUDGE__API_KEY or OPENAI_API_KEY"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_request(model, advice):
    with pytest.raises(UsageError, match=advice):
        Model(Endpoint(model=model, prefix="JUDGE")).prepare()


def test_checking_an_endpoint_makes_one_request(serve):
    server = serve(["ok"])
    assert check_endpoint(endpoint_of(Settings().simulator)) is None
    assert len(server.requests) == 1
