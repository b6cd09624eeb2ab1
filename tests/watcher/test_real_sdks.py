"""The watcher on each real SDK, in this process, against the server's own log."""

import asyncio
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest

from plurai_observability import watcher
from plurai_observability.records.prompts import whole_prompts
from plurai_observability.watcher.calls import CallStopped, CannedAnswer
from tests.support.model_server import DROP, ModelServer, Raw
from tests.wire import sdks

ASKS = {"tool_calls": [{"name": "get_order", "arguments": {"order_id": "o1"}}]}
SCRIPT = [ASKS, "It has shipped."]
HELLO = [{"role": "user", "content": "hi"}]
_log = ContextVar("log", default=None)


def gemini_async(url, stream):
    """Through aiohttp, which Google's SDK prefers where it is installed."""

    async def ask():
        client = sdks.gemini_client(url).aio
        tools = [{"function_declarations": [sdks.TOOL]}]
        asked = {"model": "m", "contents": "hi", "config": {"tools": tools}}
        try:
            if not stream:
                return (await client.models.generate_content(**asked)).text
            chunks = await client.models.generate_content_stream(**asked)
            return "".join([chunk.text or "" async for chunk in chunks])
        finally:
            await client.aclose()

    return asyncio.run(ask())


def openai_async(url, stream):
    import openai

    async def ask():
        tools = [{"type": "function", "function": sdks.FUNCTION}]
        async with openai.AsyncOpenAI(base_url=url, api_key="test", max_retries=0) as client:
            create = client.chat.completions.create
            answer = await create(model="m", messages=HELLO, tools=tools, stream=stream)
            if not stream:
                return answer.choices[0].message.content
            return "".join([c.choices[0].delta.content or "" async for c in answer if c.choices])

    return asyncio.run(ask())


def by_requests(url, stream):
    import requests

    tools = [{"type": "function", "function": sdks.FUNCTION}]
    body = {"model": "m", "messages": HELLO, "tools": tools, "stream": stream}
    response = requests.post(f"{url}/chat/completions", json=body, stream=stream)
    response.raise_for_status()
    if not stream:
        return response.json()["choices"][0]["message"]["content"]
    events = [json.loads(line[5:]) for line in response.iter_lines() if b"{" in line]
    return "".join(e["choices"][0]["delta"].get("content") or "" for e in events if e["choices"])


ONE_CALL = [gemini_async, openai_async, by_requests]
EVERY_CLIENT = [sdks.openai_chat, sdks.gemini, sdks.bedrock, sdks.ollama, *ONE_CALL]
both_ways = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def watch():
    def start(log):
        watcher.install(_log.get)
        _log.set(log)
        return log

    yield start
    _log.set(None)


@both_ways
@pytest.mark.parametrize("agent", sdks.AGENTS)
def test_the_record_equals_the_servers_log(watch, agent, stream):
    log = watch(watcher.CallLog())
    with ModelServer(SCRIPT) as server:
        assert agent(server.url, stream) == "It has shipped."
    calls = log.take()
    for ours, prompt, theirs in zip(calls, whole_prompts(calls), server.calls, strict=True):
        assert prompt.messages == theirs.request.messages
        assert [tool["name"] for tool in prompt.tools] == ["get_order"]
        assert (ours.output, ours.model, ours.error) == (theirs.message, "m", None)
        assert ours.input_tokens == theirs.input_tokens
        assert ours.output_tokens == theirs.output_tokens
    assert calls[0].started_at < calls[0].ended_at <= calls[1].started_at < calls[1].ended_at
    # The system prompt, the question and the echoed answer are not stored again.
    assert [message["role"] for message in calls[1].input] == ["tool"]
    assert calls[1].tool_definitions == []


@both_ways
@pytest.mark.parametrize("agent", ONE_CALL)
def test_async_and_plain_clients_are_seen(watch, agent, stream):
    log = watch(watcher.CallLog())
    with ModelServer(["Hello there."]) as server:
        assert agent(server.url, stream) == "Hello there."
    (call,) = log.take()
    assert (call.output["content"], call.error) == ("Hello there.", None)


@both_ways
@pytest.mark.parametrize("agent", EVERY_CLIENT)
@pytest.mark.parametrize(("step", "owner"), [(503, "provider"), (DROP, "provider"), (400, "agent")])
def test_a_failure_is_recorded_with_its_owner(watch, agent, stream, step, owner):
    if agent is gemini_async and step is DROP:
        # Google's client would wait for seconds, and then try again.
        step = 429
    log = watch(watcher.CallLog())
    with ModelServer([step]) as server, pytest.raises(Exception):  # noqa: B017
        agent(server.url, stream)
    (call,) = log.take()
    assert (call.error_owner, call.output) == (owner, {})


@both_ways
@pytest.mark.parametrize("agent", EVERY_CLIENT)
def test_an_answer_can_be_kept_from_the_agent(watch, agent, stream):
    class Stopping(watcher.CallLog):
        checks_tools = True

        def tool_named(self, call, tool):
            raise CallStopped(tool)

    watch(Stopping())
    with ModelServer(SCRIPT) as server, pytest.raises(CallStopped, match="get_order"):
        agent(server.url, stream)
    assert len(server.calls) == 1


@both_ways
@pytest.mark.parametrize("agent", EVERY_CLIENT)
def test_a_canned_answer_reaches_the_agent_with_no_request(watch, agent, stream):
    class Recording(watcher.CallLog):
        canned = None

        def call_started(self, call, headers):
            call.canned = self.canned

        def call_ended(self, call):
            headers = {"content-type": call.content_type}
            self.canned = CannedAnswer(call.status, headers, bytes(call.received))

    log = watch(Recording())
    with ModelServer(["Once."]) as server:
        assert agent(server.url, stream) == "Once."
        log.take()
        assert agent(server.url, stream) == "Once."
    assert (len(server.calls), log.take()[0].output["content"]) == (1, "Once.")


def chunk(text, finish=None):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
    return f"data: {json.dumps({'id': 'c', 'choices': [choice]})}\n\n".encode()


def openai_client(server):
    import openai

    return openai.OpenAI(base_url=server.url, api_key="test", max_retries=0)


EVENTS = {"Content-Type": "text/event-stream"}


def test_a_stream_reaches_the_agent_as_it_arrives_and_may_be_left(watch):
    log, has_read = watch(watcher.CallLog()), threading.Event()

    def pieces():
        yield chunk("First")
        has_read.wait(60)
        yield chunk(" second", "stop")

    with ModelServer([Raw(200, pieces(), EVENTS)]) as server:
        create = openai_client(server).chat.completions.create
        with create(model="m", messages=HELLO, stream=True) as stream:
            assert next(iter(stream)).choices[0].delta.content == "First"
        has_read.set()
    (call,) = log.take()
    assert (call.output["content"], call.error) == ("First", None)


def test_a_stream_that_the_server_breaks_off_is_the_providers_failure(watch):
    log = watch(watcher.CallLog())
    with ModelServer([Raw(200, chunk("Half"), EVENTS)]) as server:
        list(openai_client(server).chat.completions.create(model="m", messages=HELLO, stream=True))
    assert [call.error_owner for call in log.take()] == ["provider"]


def test_a_compressed_stream_is_read(watch):
    log, body = watch(watcher.CallLog()), gzip.compress(chunk("Packed", "stop"))
    with ModelServer([Raw(200, body, EVENTS | {"Content-Encoding": "gzip"})]) as server:
        list(openai_client(server).chat.completions.create(model="m", messages=HELLO, stream=True))
    assert log.take()[0].output["content"] == "Packed"


def test_calls_from_many_threads_are_each_recorded_once(watch):
    log = watch(watcher.CallLog())
    with ModelServer(lambda request: request.messages[-1]["content"]) as server:
        create = openai_client(server).chat.completions.create

        def ask(number):
            _log.set(log)
            create(model="m", messages=[{"role": "user", "content": str(number)}], temperature=0)

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(ask, range(18)))
    calls = log.take()
    said = [prompt.messages[0]["content"] for prompt in whole_prompts(calls)]
    assert said == [call.output["content"] for call in calls]
    assert sorted(map(int, said)) == list(range(18))
    assert calls[0].parameters == {"temperature": 0}


def test_a_history_that_the_provider_holds_is_part_of_the_prompt(watch):
    log = watch(watcher.CallLog())
    with ModelServer(["One.", "Two."]) as server:
        create = openai_client(server).responses.create
        create(model="m", input="b", previous_response_id=create(model="m", input="a").id)
    *_, prompt = whole_prompts(log.take())
    assert [message["content"] for message in prompt.messages] == ["a", "One.", "b"]


def test_an_error_in_the_watcher_never_reaches_the_agent(watch, caplog):
    class Broken(watcher.CallLog):
        def call_ended(self, call):
            raise KeyError("ours")

    watch(Broken())
    with ModelServer(["Fine."]) as server:
        assert by_requests(server.url, False) == "Fine."
    assert "A model call was not recorded" in caplog.text


def test_another_request_to_a_models_path_passes_untouched(watch):
    import requests

    log = watch(watcher.CallLog())
    with ModelServer([Raw(200, {"sent": True})]) as server:
        assert requests.post(f"{server.url}/messages", json={"to": "ada"}).json() == {"sent": True}
    assert log.take() == []
