"""The CPU that watching adds to one model call, in the child and in the runner."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import httpx2

from plurai_observability import watcher
from plurai_observability.harness.model_calls import TrialCalls
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import Session
from plurai_observability.mocks.world import World
from plurai_observability.process.channel import Channel
from plurai_observability.simulation.turn_log import TurnLog
from plurai_observability.util.json import dumps, loads

TRIALS = 30
TOOLS = [
    {"type": "function", "function": {"name": f"tool{n}", "description": "Does it. " * 30}}
    for n in range(10)
]
ANSWER = "A sentence of the model's. " * 15
USAGE = {"prompt_tokens": 900, "completion_tokens": 90}


def _answer(request: httpx2.Request) -> httpx2.Response:
    if request.url.params.get("stream"):
        choices = [{"delta": {"content": f"{word} "}} for word in ANSWER.split()]
        chunks = [{"choices": [c]} for c in [*choices, {"delta": {}, "finish_reason": "stop"}]]
        pieces = iter([f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks])
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=pieces)
    choice = {"message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
    return httpx2.Response(200, json={"choices": [choice], "usage": USAGE})


class _ToRunner(Channel):
    """Does the runner's share of the work too, in this process."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, descriptor)
        self.log = TurnLog(lambda event: None)
        self.log.begin_turn(1, None, None, 0.0)

    def send(self, frame) -> None:
        super().send(frame)
        self.log.take(loads(dumps(frame)))


def _seconds_for_a_call(calls: int, stream: bool, watched: bool) -> float:
    client = httpx2.Client(transport=httpx2.MockTransport(_answer))
    url = "http://localhost/v1/chat/completions" + "?stream=1" * stream
    began = time.process_time()
    with open(os.devnull, "r+b") as nothing:
        for _ in range(TRIALS):
            channel = _ToRunner(nothing.fileno())
            session = Session(id="t", world=World(), registry=registry)
            TrialCalls.current = TrialCalls({}, session, channel) if watched else None
            messages = [{"role": "system", "content": "A rule of the shop. " * 200}]
            for number in range(calls):
                messages.append({"role": "user", "content": f"Question {number}. " * 10})
                body = {"model": "m", "messages": messages, "tools": TOOLS, "stream": stream}
                with client.stream("POST", url, json=body) as response:
                    response.read()
                messages.append({"role": "assistant", "content": f"{ANSWER}{number}"})
            assert len(channel.log.end_turn(None).model_calls) == calls * watched
    return (time.process_time() - began) / TRIALS / calls


def watching(folder: Path) -> Iterator[str]:
    watcher.install(TrialCalls.find)
    tool_gate.in_turn = True
    for calls, stream in ((10, False), (10, True), (100, False)):
        plain, watched = (
            min(_seconds_for_a_call(calls, stream, each) for _ in range(3))
            for each in (False, True)
        )
        kind = "streamed in 76 pieces" if stream else "not streamed"
        yield f"{calls} calls a trial, {kind}: {(watched - plain) * 1000:.2f} ms more for each"
