"""Streams that stall, that the agent leaves early, and that are replayed on another day."""

import asyncio
import json
import time

import httpx
import pytest

from plurai_observability.harness.replay import answer_now
from plurai_observability.harness.replayed_texts import with_new_texts
from plurai_observability.watcher.calls import CallLog, CallStopped
from plurai_observability.watcher.httpx_hook import _finished, _in_place_of, _tap

PATH = "/v1/chat/completions"
EVENTS = "text/event-stream"


def begin(log, path=PATH, **fields):
    body = {"model": "m", "messages": [], "stream": True, **fields}
    return log._begin(path, lambda: body, {})


def stream(deltas, end="data: [DONE]\n\n"):
    chunks = ({"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + end


def tokens(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def replayed(text, then, now):
    call = begin(CallLog())
    recorded = {"ignored": then, "status": 200, "content_type": EVENTS, "text": text}
    call.canned = answer_now(recorded, now, call)
    return call


def message_of(call):
    return call.format.read_answer(200, EVENTS, call.canned.body).message


def asking(arguments):
    pieces = [{"name": "book"}, *({"arguments": piece} for piece in tokens(arguments))]
    return stream({"tool_calls": [{"index": 0, "function": piece}]} for piece in pieces)


def test_a_text_that_a_stream_cuts_up_is_replaced():
    then, now = ["2026-03-01"], ["2026-04-09"]
    said = stream({"content": piece} for piece in tokens("It is 2026-03-01, yes 2026-03-01."))
    assert message_of(replayed(said, then, now))["content"] == "It is 2026-04-09, yes 2026-04-09."
    (call,) = message_of(replayed(asking('{"day": "2026-03-01"}'), then, now))["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"day": "2026-04-09"}


def test_a_date_that_was_today_when_it_was_recorded_is_not_guessed():
    then, now = ["03-01", "03-01", "05-05"], ["03-02", "03-01", "05-05"]
    said = stream([{"content": "Placed 03-01, due 05-05."}])
    assert message_of(replayed(said, then, now))["content"] == "Placed 03-01, due 05-05."
    assert replayed(asking('{"day": "03-01"}'), then, now).canned is None


def test_only_what_the_model_wrote_is_replaced():
    answer = {"content": [{"text": "Room 11"}, {"input": {"room": 11}}], "usage": {"tokens": 11}}
    assert json.loads(with_new_texts(json.dumps(answer), {"11": "407"})) == {
        "content": [{"text": "Room 407"}, {"input": {"room": 407}}],
        "usage": {"tokens": 11},
    }


@pytest.mark.parametrize("reads_on", [False, True])
def test_a_stream_that_was_left_early_replays_only_that_far(reads_on):
    call = replayed(stream([{"content": "Yes"}], end=""), [], [])
    response = _in_place_of(httpx, httpx.Request("POST", f"http://127.0.0.1{PATH}"), call)
    assert not _finished(call, response)
    _tap(call, response)
    pieces = response.iter_bytes()
    assert b"Yes" in next(pieces)
    if reads_on:
        with pytest.raises(CallStopped):
            next(pieces)
    response.close()
    assert call.record.error_owner == ("harness" if reads_on else None)


@pytest.mark.parametrize(("silent_for", "owner"), [(30, "provider"), (-30, None)])
def test_a_stream_that_stalls_until_the_agent_gives_up_is_the_providers(silent_for, owner):
    call = begin(CallLog())
    call.respond(200, EVENTS)
    call.feed(stream([{"content": "Let me"}], end="").encode())
    call.record.started_at, call._heard_at = time.time() - 60, time.time() - silent_for
    call.fail(asyncio.CancelledError())
    assert (call.record.error_owner, call.record.output["content"]) == (owner, "Let me")


@pytest.mark.parametrize(("started_at", "owner"), [(101, "provider"), (109, "agent")])
def test_an_unanswered_call_is_the_providers_if_it_took_most_of_the_turn(started_at, owner):
    call = begin(log := CallLog())
    call.record.started_at = started_at
    log.take_watched((100, 110))
    assert call.record.error_owner == owner


@pytest.mark.parametrize(
    ("tool", "names"),
    [
        ({"type": "shell"}, ["shell"]),
        ({"type": "apply_patch"}, ["apply_patch"]),
        ({"type": "computer_use_preview"}, ["computer"]),
        ({"type": "shell", "environment": {"type": "container_auto"}}, []),
    ],
)
def test_openais_own_tools_reach_the_gate_where_the_agent_runs_them(tool, names):
    call = begin(CallLog(), "/v1/responses", input="Tidy up.", tools=[tool])
    assert [each["name"] for each in call.request.tools] == names
    answer = json.dumps({"output": [{"type": f"{name}_call"} for name in names]}).encode()
    assert call.format.tools_named("application/json", answer) == names
