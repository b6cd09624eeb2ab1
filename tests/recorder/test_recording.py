"""What a Recorder makes of an application's conversations."""

import asyncio
import contextvars
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_settings import BaseSettings

from plurai.observability import Recorder
from plurai.testing import ScriptedModel
from plurai_observability.mocks import context
from plurai_observability.records.prompts import whole_prompts
from plurai_observability.testing.samples import awkward_values
from tests.sinks.fake_server import HANG, Reply
from tests.sinks.rig import PATIENCE, only


def of_kind(trial, kind):
    return [event for event in trial.events if event.kind == kind]


def test_a_conversation_holds_its_turns_model_calls_tools_and_scores(recorder, sent):
    import openai

    @recorder.tool
    def get_order(order_id, *more, verbose=False):
        return {"id": order_id}

    history = []
    with ScriptedModel(["outside", "first", "second"]) as model:
        client = openai.OpenAI(base_url=model.url, api_key="none")
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": "?"}])
        with recorder.conversation(thread_id=7, user_id="u1", tags="web") as chat:
            for question in ("one", "two"):
                with chat.turn(question) as turn:
                    history.append({"role": "user", "content": question})
                    stream = client.chat.completions.create(
                        model="m", messages=history, stream=True
                    )
                    turn.reply = "".join(
                        choice.delta.content or "" for part in stream for choice in part.choices
                    )
                    history.append({"role": "assistant", "content": turn.reply})
                    get_order("o1", 2, verbose=True)["id"] = "changed afterwards"
            chat.score("solved", False)
            chat.score("stars", 4.5, "from the form")
            chat.score("solved", True)

    (trial,) = sent()
    start, turns = trial.start, of_kind(trial, "turn")
    assert (start.trace_id, start.thread_id, start.user_id) == (chat.trace_id, "7", "u1")
    assert (start.tags, start.live, start.item) == (["web"], True, None)
    assert [(t.index, t.user, t.reply) for t in turns] == [
        (1, "one", "first"),
        (2, "two", "second"),
    ]
    prompts = list(whole_prompts(call for turn in turns for call in turn.model_calls))
    assert [[m["content"] for m in p.messages] for p in prompts] == [
        ["one"],
        ["one", "first", "two"],
    ]
    arguments = {"order_id": "o1", "more": [2], "verbose": True}
    calls = [(call.turn, call.tool, call.args, call.result) for call in of_kind(trial, "tool")]
    assert calls == [(turn, "get_order", arguments, {"id": "o1"}) for turn in (1, 2)]
    scores = [(each.key, each.score, each.comment) for each in trial.metrics]
    assert scores == [("solved", 1, ""), ("stars", 4.5, "from the form")]


def test_every_kind_of_function_stays_what_it_was_and_is_recorded(recorder, sent):
    class RunContext:
        secret = "the application's state"

    class Shop:
        @recorder.tool(name="find")
        async def method(self, ctx: RunContext, word: str):
            """Finds."""
            return word

    @recorder.tool
    def pages():
        received = yield 1
        yield received
        return "end"

    @recorder.tool
    async def stream():
        yield "a"
        yield "b"

    async def application():
        async with recorder.conversation() as chat, chat.turn("go"):
            assert await Shop().method(RunContext(), "w") == "w"
            assert [item async for item in stream()] == ["a", "b"]
            generator = pages()
            assert (next(generator), generator.send(5)) == (1, 5)
            generator.close()

    asyncio.run(application())
    assert inspect.iscoroutinefunction(Shop.method) and Shop.method.__doc__ == "Finds."
    assert list(inspect.signature(Shop.method).parameters) == ["self", "ctx", "word"]
    assert list(pages()) == [1, None], "outside a conversation it is only called"
    calls = [(call.tool, call.args, call.result) for call in of_kind(sent()[0], "tool")]
    assert calls == [
        ("find", {"word": "w"}, "w"),
        ("stream", {}, ["a", "b"]),
        ("pages", {}, [1, 5]),
    ]
    with pytest.raises(TypeError, match="below a framework's own decorator"):
        recorder.tool(Shop())


def test_an_exception_is_recorded_once_and_raised_again(recorder, sent):
    error = KeyError("o9")

    @recorder.tool
    def get_order():
        raise error

    with pytest.raises(KeyError) as raised, recorder.conversation() as chat, chat.turn("hello"):
        get_order()
    (trial,) = sent()
    (tool,), (turn,), (fault,) = (of_kind(trial, kind) for kind in ("tool", "turn", "fault"))
    assert raised.value is error and turn.user == "hello"
    assert (tool.status, tool.result) == ("error", "KeyError: 'o9'")
    assert (fault.turn, fault.error_type, trial.result.status) == (1, "KeyError", "agent_raised")
    assert "raise error" in fault.traceback


def test_threads_and_tasks_keep_their_conversations_apart(recorder, sent):
    echo = recorder.tool(lambda word: word)
    together = threading.Barrier(8)

    def in_a_thread(word):
        with recorder.conversation(thread_id="same") as chat, chat.turn(word):
            together.wait(PATIENCE)
            echo(word)

    async def in_a_task(word):
        with recorder.conversation(thread_id="same") as chat, chat.turn(word):
            await asyncio.sleep(0)
            await asyncio.to_thread(echo, word)

    async def tasks():
        await asyncio.gather(*(in_a_task(f"task {n}") for n in range(8)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(in_a_thread, [f"thread {n}" for n in range(8)]))
    asyncio.run(tasks())
    pairs = [(tool.result, turn.user) for tool, turn in (trial.events for trial in sent())]
    assert len(set(pairs)) == 16 and all(result == user for result, user in pairs)


def test_the_applications_spans_join_the_turn_and_still_reach_its_exporter(recorder, sent):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    span = provider.get_tracer("shop").start_as_current_span
    with span("request"), recorder.conversation() as chat, chat.turn("hello"):  # noqa: SIM117
        with span("retrieve", attributes={"k": 3}), span("query"):
            pass
    retrieve, query = of_kind(sent()[0], "turn")[0].spans
    assert (retrieve.name, retrieve.attributes) == ("retrieve", {"k": 3})
    assert query.parent_id == retrieve.span_id
    assert [each.name for each in exporter.get_finished_spans()] == ["query", "retrieve", "request"]


def test_no_value_and_no_misuse_raises_into_the_application(recorder, sent, caplog):
    class Hostile(Exception):
        def __str__(self):
            raise RuntimeError

    values = awkward_values()
    with recorder.conversation(Hostile(), thread_id="a\ud800", tags=[Hostile(), None]) as chat:
        with pytest.raises(Hostile), chat.turn(values) as turn:
            turn.reply = recorder.tool(lambda value: value)(values)
            raise Hostile
        chat.score("word", "good")
        turn = chat.turn("ends in another context")
        contextvars.copy_context().run(turn.__enter__)
        turn.__exit__(None, None, None)
    with chat.turn("late"), recorder.conversation(tags=5) as broken, broken.turn("lost"):
        pass
    (trial,) = sent()
    assert [event.kind for event in trial.events] == ["tool", "turn", "fault", "turn"]
    assert trial.events[1].output["cycle"] == ["[cycle]"] and trial.metrics == []
    for words in ("Give a number", "A turn began after", "could not be"):
        assert words in caplog.text


def test_a_conversation_that_is_never_closed_is_sent_once_it_is_dropped(recorder, sent):
    def forgetful():
        with recorder.conversation().turn("hello") as turn:
            turn.reply = "hi"

    forgetful()
    assert sent()[0].events[0].reply == "hi"


def test_secrets_reach_neither_the_spool_nor_the_platform(collector, monkeypatch):
    collector.fault = lambda request: Reply(503)
    secrets = ["late-0123456789abcdef", "hunter2-hunter2", "4111-1111", collector.secret]
    with Recorder(redact=r"\d{4}-\d{4}") as recorder:
        monkeypatch.setenv("SHOP_TOKEN", secrets[0])
        with recorder.conversation() as chat, chat.turn(f"{secrets[0]} {secrets[2]}") as turn:
            recorder.tool(lambda password: None)(secrets[1])
            turn.reply = f"visible {secrets[3]}"
        assert not recorder.flush(0)
        on_disk = b"".join(path.read_bytes() for path in Path("runs/spool").glob("spool*"))
        collector.fault = lambda request: None
    for held in (on_disk.decode("latin-1"), " ".join(span.text for span in collector.spans())):
        assert "visible" in held and [secret for secret in secrets if secret in held] == []
    assert b"visible" not in Path("runs/spool/spool.sqlite").read_bytes()


def test_a_key_that_only_a_model_request_holds_is_redacted_from_the_error(recorder, sent):
    import openai

    key = "vault7q2w9e4r1t"
    with ScriptedModel([{"status": 401, "content": f"{key} is not known here"}]) as model:
        client = openai.OpenAI(base_url=model.url, api_key=key)
        with pytest.raises(openai.APIError), recorder.conversation() as chat, chat.turn("hi"):
            client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
    assert "[redacted] is not known here" in str(sent()) and key not in str(sent())


def test_recording_goes_on_while_the_platform_hangs(collector):
    collector.fault = lambda request: HANG
    recorder = Recorder()
    for number in range(200):
        with recorder.conversation() as chat, chat.turn(number):
            assert number == 0 or collector.hanging.wait(PATIENCE)
    recorder.close(0)
    collector.fault = lambda request: None
    with Recorder() as later:
        assert later.flush(PATIENCE)
    assert len({span.trace_id for span in collector.spans()}) == 200


def test_a_live_trace_has_its_own_scores_and_no_verdict(collector):
    with Recorder() as recorder, recorder.conversation(thread_id="t1", user_id="u-77") as chat:
        with chat.turn("hello") as turn:
            turn.reply = "hi"
        chat.score("solved", 1)
    root = only(collector.spans(), parent_id=None)
    assert (root.trace_id, root.thread_id, root.error) == (chat.trace_id, "t1", False)
    assert "u-77" in root.text and "not_measured" not in root.text
    assert [(score.name, score.value) for score in collector.scores()] == [("solved", 1)]


def test_with_no_sink_or_inside_a_trial_nothing_is_stored_or_wrapped(monkeypatch, sink):
    threads = set(threading.enumerate())
    recorders = [Recorder()]
    monkeypatch.setattr(context, "bench_folder", Path("bench"))
    recorders.append(Recorder(sink=sink))
    for recorder in recorders:
        with recorder, recorder.conversation() as chat, chat.turn("hello") as turn:
            turn.reply = "hi"
            chat.score("solved", 1)
        assert recorder.tool(len) is len and recorder.flush() and not recorder.enabled
    assert list(Path().iterdir()) == [] and set(threading.enumerate()) <= threads


def test_a_turn_follows_its_work_into_threads_and_a_shared_pool_mixes_no_turns(recorder, sent):
    echo = recorder.tool(lambda word: word)
    with ThreadPoolExecutor(1) as executor, recorder.conversation() as chat:
        with chat.turn("one"):
            executor.submit(echo, word="executor").result()
            thread = threading.Thread(target=echo, args=["thread"])
            thread.start()
            thread.join()
            pool = ThreadPool(1)
            pool.map(echo, ["pool"])
        for submit in (executor.submit, lambda work, word: pool.apply(work, [word])):
            contextvars.Context().run(submit, echo, "of no conversation")
        with chat.turn("two"), pool:
            list(executor.map(echo, ["executor"]))
            pool.apply_async(func=echo, args=["pool"]).get()
    calls = [(call.turn, call.result) for call in of_kind(sent()[0], "tool")]
    assert calls == [(1, "executor"), (1, "thread"), (1, "pool"), (2, "executor"), (2, "pool")]


def test_a_late_score_joins_its_trace_or_else_its_thread(recorder, sent):
    with recorder._delivery._writer.writing:
        with recorder.conversation(user_id="u1") as chat:
            chat.score("solved", True)
        chat.score("stars", 4)
    assert [score.key for score in sent()[0].metrics] == ["solved", "stars"]
    chat.score("thumbs", False, "Too slow.")
    first, late = sent()
    assert (late.start.thread_id, late.start.user_id) == (first.start.thread_id, "u1")
    assert late.start.tags == [f"score-of:{chat.trace_id}"]
    assert [(each.key, each.score, each.comment) for each in late.metrics] == [
        ("thumbs", 0, "Too slow.")
    ]


def test_a_score_is_kept_when_its_open_conversation_has_been_sent(sink):
    with Recorder(sink=sink) as recorder:
        chat = recorder.conversation()
    chat.score("solved", True)
    with Recorder(sink=sink) as next_process:
        assert next_process.flush(PATIENCE)
    assert [[each.key for each in trial.metrics] for trial in sink.trials] == [[], ["solved"]]


def test_keys_in_settings_files_names_and_header_pairs_are_redacted(sink):
    keys = [f"q8Zr41LmXw07TbVe5{n}" for n in range(5)]
    files = {
        ".env.production": f"CRM_KEY={keys[0]}",
        "config/live.yaml": f"crm:\n  token: {keys[1]}",
        "deploy/values": f"CRM_SECRET={keys[2]}",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)

    class AppSettings(BaseSettings, env_file="deploy/values"):
        pass

    with Recorder(sink=sink, redact=[r"\w+@corp\.com"]) as recorder:
        call = recorder.tool(lambda headers, columns: f"Denied: {' '.join(keys[:3])}")
        for user in ("ann", "bob", "ann"):
            with recorder.conversation(f"/chat?api_key={keys[3]}", thread_id=f"{user}@corp.com"):
                call([("X-Api-Key", "Hh72kLq90ZzPw31b")], ["password", "last_login_at"])
    stored = repr(sink.trials)
    assert not [each for each in (*keys, "Hh72kLq9", "@corp") if each in stored]
    assert "last_login_at" in stored
    first, second, third = (trial.start.thread_id for trial in sink.trials)
    assert first == third != second


def test_a_thread_that_outlives_its_turn_adds_nothing_to_the_conversation(recorder, sent):
    echo, turn_ended = recorder.tool(lambda word: word), threading.Event()
    worker = threading.Thread(target=lambda: turn_ended.wait(PATIENCE) and echo("another user's"))
    with recorder.conversation() as chat:
        with chat.turn("starts a worker"):
            worker.start()
        turn_ended.set()
        worker.join()
    assert [event.kind for event in sent()[0].events] == ["turn"]


def _starlette_steps(iterator):
    from starlette.responses import StreamingResponse

    return StreamingResponse(iterator).body_iterator


async def _asyncio_steps(iterator):
    while (piece := await asyncio.to_thread(next, iterator, None)) is not None:
        yield piece


@pytest.mark.parametrize("steps", [_starlette_steps, _asyncio_steps])
def test_a_turn_follows_a_sync_generator_through_a_servers_threads(recorder, sent, steps):
    import httpx

    echo = recorder.tool(lambda word: word)

    def reply(user):
        with recorder.conversation(user_id=user) as chat, chat.turn(user):
            yield "Wait."
            yield echo(user)
            request = {"model": user, "messages": [{"role": "user", "content": "?"}]}
            yield httpx.post(f"{model.url}/chat/completions", json=request, verify=False).text
            # LangChain's pools run each job in a copy of the context.
            with ThreadPoolExecutor(1) as pool:
                yield pool.submit(contextvars.copy_context().run, echo, user).result()
        yield echo("after the conversation")

    async def stream(user):
        return [piece async for piece in steps(map(str, reply(user)))]

    async def serve():
        await asyncio.gather(stream("ada"), stream("bob"))

    with ScriptedModel(["one", "two"]) as model:
        asyncio.run(serve())
    assert sorted(trial.start.user_id for trial in sent()) == ["ada", "bob"]
    for trial in sent():
        user = trial.start.user_id
        assert [(call.turn, call.result) for call in of_kind(trial, "tool")] == [(1, user)] * 2
        assert [call.model for call in only(of_kind(trial, "turn")).model_calls] == [user]


def test_closing_an_abandoned_stream_leaves_another_users_turn_alone(recorder, sent):
    def reply():
        with recorder.conversation() as chat, chat.turn("gone"):
            yield "Wait."

    contextvars.copy_context().run(next, abandoned := reply())
    with recorder.conversation(user_id="ada") as chat, chat.turn("here"):
        abandoned.close()
        recorder.tool(lambda: "kept")()
    calls = [(t.start.user_id, call.turn) for t in sent() for call in of_kind(t, "tool")]
    assert calls == [("ada", 1)]
