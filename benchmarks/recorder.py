"""What a `Recorder` costs an application, beside each vendor's own decorator.

A turn is one model call and two tool calls. The model is answered in the process, by a transport
of the HTTP client, so that the cost of tracing is not lost in the noise of a socket.
"""

import json
import logging
import os
import resource
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.measuring import measure
from benchmarks.platforms import Collector
from benchmarks.sinks import _Platforms
from benchmarks.vendor_tracing import KEY
from plurai_observability import Recorder, Settings

TURNS, ROUNDS, CONVERSATIONS = 100, 7, 100_000
_QUESTION = "Where is my order o1, and can I still change its address?"
_ANSWER = json.dumps(
    {
        "id": "chatcmpl-1",
        "model": "gpt-4o",
        "choices": [
            {
                "message": {"role": "assistant", "content": "It ships today."},
                "finish_reason": "stop",
            }
        ],
        "usage": {"prompt_tokens": 40, "completion_tokens": 5},
    }
).encode()
_ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parents[1])}

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Decorators = tuple[Decorator, Decorator, Decorator, Callable[[], object]]
"""For the turn, the model call and a tool, and what flushes."""


def tracing(folder: Path) -> Iterator[str]:
    with _Platforms() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in _VENDORS:
            server.received.clear()
            cost = measure([sys.executable, "-m", __name__, name, server.url], folder, _ENVIRONMENT)
            assert min(server.received[side] for side in ("ours", "theirs")) > 10_000
            off, ours, theirs, all_ours, all_theirs = map(float, cost.output.split())
            yield (
                f"{name}: {ours:.0f} µs a turn on the application's thread, against "
                f"{theirs:.0f} µs for its decorator ({ours / theirs:.0%}). All threads: "
                f"{all_ours:.0f} against {all_theirs:.0f} µs. With no sink: {off:.0f} µs"
            )
        server.shutdown()


def tracing_memory(folder: Path) -> Iterator[str]:
    for name, status in (("up", 200), ("down", 503)):
        (place := folder / name).mkdir()
        with Collector(status) as collector:
            command = [sys.executable, "-m", __name__, "memory"]
            cost = measure(command, place, _ENVIRONMENT | collector.settings)
        early, late, on_disk, flushed = cost.output.split()
        assert flushed == str(status == 200)
        yield (
            f"platform {name}: {early} MB after {CONVERSATIONS // 10:,} conversations and "
            f"{late} MB after {CONVERSATIONS:,}, with {on_disk} MB left in the spool"
        )


def _agent(model: Decorator, tool: Decorator) -> Callable[[str], str]:
    headers = {"content-type": "application/json"}
    transport = httpx2.MockTransport(
        lambda request: httpx2.Response(200, headers=headers, stream=httpx2.ByteStream(_ANSWER))
    )
    client = httpx2.Client(transport=transport, base_url="http://127.0.0.1")

    @model
    def complete(messages: list[dict[str, str]]) -> Any:
        body = {"model": "gpt-4o", "messages": messages}
        return client.post("/v1/chat/completions", json=body).json()

    @tool
    def get_order(order_id: str) -> dict[str, Any]:
        """Looks up an order."""
        return {"id": order_id, "status": "packed", "total": 40.5, "items": ["lamp", "bulb"]}

    @tool
    def can_change(order_id: str, field: str) -> bool:
        """Says whether a field can still be changed."""
        return True

    def agent(question: str) -> str:
        get_order("o1")
        can_change("o1", field="address")
        system = {"role": "system", "content": "You are a shop's help desk."}
        answer = complete([system, {"role": "user", "content": question}])
        return str(answer["choices"][0]["message"]["content"])

    return agent


def _recorded(recorder: Recorder) -> Callable[[str], object]:
    agent = _agent(_plain, recorder.tool)

    def converse(question: str) -> None:
        with recorder.conversation(thread_id="t1") as chat, chat.turn(question) as turn:
            turn.reply = agent(question)

    return converse


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def _langsmith(url: str) -> Decorators:
    os.environ["LANGSMITH_TRACING"] = "true"
    from langsmith import Client, traceable

    client = Client(api_url=url, api_key=KEY)
    turn, model, tool = (
        traceable(run_type=kind, client=client) for kind in ("chain", "llm", "tool")
    )
    return turn, model, tool, client.flush


def _langfuse(url: str) -> Decorators:
    from langfuse import Langfuse, observe

    client = Langfuse(public_key=f"pk-{KEY}", secret_key=KEY, base_url=url)
    turn, model, tool = (observe(as_type=kind) for kind in ("agent", "generation", "tool"))
    return turn, model, tool, client.flush


def _arize(url: str) -> Decorators:
    from phoenix.otel import register

    provider: Any = register(
        endpoint=f"{url}/v1/traces", protocol="http/protobuf", batch=True, verbose=False
    )
    tracer = provider.get_tracer(__name__)
    return tracer.agent, tracer.llm, tracer.tool, provider.force_flush


def _braintrust(url: str) -> Decorators:
    import braintrust

    logger = braintrust.init_logger(project="plurai", app_url=url, api_key=KEY)
    turn, model, tool = (braintrust.traced(type=kind) for kind in ("task", "llm", "tool"))
    return turn, model, tool, logger.flush


_VENDORS = {each.__name__[1:]: each for each in (_langsmith, _langfuse, _arize, _braintrust)}


def _compare(name: str, url: str) -> None:
    """Runs in a process of its own. Prints microseconds a turn, less those of an untraced turn."""
    turn, model, tool, flush = _VENDORS[name](f"{url}/theirs")
    # Our cost on the application's thread is the same for every sink.
    recorder = Recorder(Settings(otlp={"enabled": True, "endpoint": f"{url}/ours"}))
    cases: list[tuple[Callable[[str], object], Callable[[], object]]] = [
        (_agent(_plain, _plain), dict),
        (_recorded(Recorder()), dict),
        (_recorded(recorder), recorder.flush),
        (turn(_agent(model, tool)), flush),
    ]

    def cost(converse: Callable[[str], object], flush: Callable[[], object]) -> tuple[float, float]:
        thread, process = time.thread_time(), time.process_time()
        for _ in range(TURNS):
            converse(_QUESTION)
        thread = time.thread_time() - thread
        flush()
        return thread / TURNS * 1e6, (time.process_time() - process) / TURNS * 1e6

    # In turn, so that a drift in the machine's speed touches every case.
    rounds = [[cost(*case) for case in cases] for _ in range(ROUNDS)]
    by_case = list(zip(*rounds, strict=True))
    plain, *threads = (min(thread for thread, _ in costs) for costs in by_case)
    processes = [min(process for _, process in costs) for costs in by_case[2:]]
    print(*(each - plain for each in (*threads, *processes)))


def _grow() -> None:
    """Prints the peak memory early and late, the spool's size, and whether all was delivered."""
    logging.getLogger("plurai").addHandler(logging.NullHandler())
    recorder = Recorder()
    converse = _recorded(recorder)
    for number in range(1, CONVERSATIONS + 1):
        converse(f"{_QUESTION} ({number})")
        if number == CONVERSATIONS // 10:
            print(_peak_megabytes())
    flushed = recorder.flush(600 if Path.cwd().name == "up" else 1)
    recorder.close(1)
    print(_peak_megabytes(), Path("runs/spool/spool.sqlite").stat().st_size // 10**6, flushed)


def _peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


if __name__ == "__main__":
    if sys.argv[1] == "memory":
        _grow()
    else:
        _compare(*sys.argv[1:])
