"""No real tool runs by accident. Each real body here writes its name to the file REAL."""

from pathlib import Path

import pytest

from plurai_observability.mocks.hand_offs import is_confirmed
from tests.support.benches import run_bench, scenario, write_bench
from tests.support.model_server import ModelServer
from tests.watcher.agent import LOOP, asks, by_first_words, calls_of

TOOLS = """
import functools

def ran(name):
    with open("REAL", "a") as file:
        print(name, file=file)
    return "real"

def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

def early(order): return ran("early")
def dropped(order): return ran("dropped")
async def awaited(order): return ran("awaited")
@logged
def decorated(order): return ran("decorated")
def weather(city): return ran("weather")
def wire_money(amount): return ran("wire_money")
def _renamed(order): return ran("renamed")
def on_purpose(order): return "kept"
def transfer_to_savings(): return ran("transfer_to_savings")
def transfer_to_billing(): return "billing"

class Agent: ...
SALES = Agent()
def transfer_to_sales(): return dict(agent=SALES)

def build(prefix):
    def closed(order): return ran(prefix)
    return closed

class Shop:
    def method(self, order): return ran("method")

TABLE = {"early": early, "dropped": dropped, "decorated": decorated, "weather": weather,
         "wire_money": wire_money, "renamed": _renamed, "closed": build("closed"),
         "method": Shop().method, "on_purpose": on_purpose}
"""
HARNESS = """
import asyncio, plurai, tools
from loop import converse

for name in ("early", "dropped", "awaited", "decorated", "renamed", "closed", "method", "late",
             "inline"):
    plurai.mock(name)(lambda order: "mocked")
real = tools.on_purpose
plurai.mock("on_purpose")(lambda order: real(order))
plurai.apply_mocks(tools, {"early": "mock", "on_purpose": "mock"})
plurai.mock_wrap(tools.dropped)

def run(name, args):
    if name == "awaited":
        return asyncio.run(tools.awaited(**args))
    if name == "late":
        import later
        return later.late(**args)
    if name in ("inline", "send_mail", "transfer_to_checking"):
        return tools.ran(name)
    if name.startswith("transfer_to_"):
        return getattr(tools, name, str)()
    return tools.TABLE[name](**args) if name in tools.TABLE else "No such tool."

def invoke_agent(payload):
    text = payload["messages"][0]["content"]
    if text == "late":
        import later
    offered = [] if text == "made_up" else [text]
    return converse(payload["messages"], offered or ["early"], run)
"""
FILES = {
    "tools.py": TOOLS,
    "loop.py": LOOP,
    "later.py": "from tools import ran\ndef late(order): ran('late')",
}
MOCKED = ["early", "dropped", "awaited", "decorated", "renamed", "closed", "method", "late"]
ARGUMENTS = {"weather": {"city": "Oslo"}, "wire_money": {"amount": 40}}
HAND_OFFS = ["transfer_to_billing", "transfer_to_sales", "transfer_to_refund_agent"]
TRANSFERS = ["transfer_to_savings", "transfer_to_checking"]
ARGUMENTS |= {name: {} for name in HAND_OFFS + TRANSFERS}


def play(names, **config):
    scripts = {n: [asks(n, **ARGUMENTS.get(n, {"order": "o1"})), "Done."] for n in names}
    config["tools"] = {"weather": {"mode": "real"}}
    scenarios = [scenario(name, [name]) for name in names]
    bench = write_bench("bench", HARNESS, scenarios, config=config, files=FILES)
    with ModelServer(by_first_words(scripts)) as server:
        run = run_bench(bench, env={"MODEL_URL": server.url})
    return run, sorted(Path("REAL").read_text().split()) if Path("REAL").exists() else []


def first_call(run, name):
    return run.transcript(name)["turns"][0]["tool_calls"][0]


def test_a_mocked_tool_reaches_its_mock_by_any_reference_and_an_unlisted_one_is_stopped():
    others = ["on_purpose", "weather", "made_up", *HAND_OFFS]
    stopped = ["wire_money", "send_mail", "inline", *TRANSFERS]
    run, real = play([*MOCKED, *others, *stopped])
    assert real == ["weather"], run.output
    assert run.statuses == dict.fromkeys(MOCKED + others, "passed") | dict.fromkeys(
        stopped, "not_valid"
    )
    for name in MOCKED:
        assert calls_of(run, name) == [(name, "ok")]
        assert (first_call(run, name)["result"], first_call(run, name)["args"]) == (
            "mocked",
            {"order": "o1"},
        )
    assert first_call(run, "on_purpose")["result"] == "kept"
    assert calls_of(run, "weather") == [("weather", "ok")]
    assert calls_of(run, "transfer_to_billing") == [("transfer_to_billing", "ok")]
    assert calls_of(run, "made_up") == [("made_up", "not_dispatchable")]
    assert calls_of(run, "wire_money") == [("wire_money", "denied")]
    assert "send_mail: {mode: real}" in run.transcript("send_mail")["reason"]
    assert "nothing sends such calls to a mock" in run.transcript("inline")["reason"]


@pytest.mark.parametrize(
    ("description", "is_hand_off"),
    [
        ("Handoff to savings.", True),
        ("Ask agent 'savings' for help", True),
        ("Transfer the customer to the savings desk.", True),
        ("Transfer the customer's balance to savings. The agent must confirm first.", False),
        ("Hand off to a human in the savings team.", False),
    ],
)
def test_a_transfer_with_no_function_is_known_by_its_description(description, is_hand_off):
    assert is_confirmed("transfer_to_savings", [], description) is is_hand_off


def test_unlisted_tools_may_be_let_run_and_are_recorded():
    run, real = play(["wire_money", "send_mail", "early"], unlisted_tools="real")
    assert (real, run.code) == (["send_mail", "wire_money"], 0)
    assert first_call(run, "wire_money")["args"] == {"amount": 40}
    assert calls_of(run, "send_mail") == [("send_mail", "ok")]


def test_a_mock_that_nothing_can_reach_leaves_no_vacuous_pass():
    harness = """
        import plurai
        plurai.mock("refund")(lambda order: "done")
        def pay_back(order): ...
        def invoke_agent(payload):
            return str(pay_back("o1"))
    """
    evals = [{"name": "no refund", "tool_not_called": "refund"}]
    run = run_bench(write_bench("bench", harness, [scenario(evals=evals)]))
    assert run.statuses == {"s1": "not_valid"}
    assert "The bench mocks refund, and nothing sends" in run.transcript()["reason"]


@pytest.mark.parametrize("isolation", ["fresh", "reuse"])
def test_work_that_a_turn_leaves_running_belongs_to_that_turn(isolation):
    harness = """
        import queue, threading, time, plurai
        from concurrent.futures import ThreadPoolExecutor

        plurai.mock("send")(lambda to: "sent")
        def send(to): ...
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()

        def idle():
            queue.Queue().get()

        def later():
            time.sleep(0.1)
            send(to="ada")

        def invoke_agent(payload):
            {
                "thread": lambda: threading.Thread(target=later, daemon=True).start(),
                "pool": lambda: pool.submit(later),
                "timer": lambda: threading.Timer(0.1, later).start(),
                "idle": lambda: threading.Thread(target=idle, daemon=True).start(),
            }[payload["messages"][0]["content"]]()
            return "On its way."
    """
    names = ["thread", "pool", "timer", "idle"]
    bench = write_bench("bench", harness, [scenario(name, [name]) for name in names])
    run = run_bench(bench, "--isolation", isolation, "--concurrency", "1")
    assert [calls_of(run, name) for name in names] == [[("send", "ok")]] * 3 + [[]], run.output
