"""LangChain's tools behind the gate, and one record of a turn with several agents."""

from pathlib import Path

import pytest

from tests.support.benches import run_bench, scenario, write_bench
from tests.support.model_server import ModelServer
from tests.watcher.agent import asks, calls_of

HARNESS = '''
import os, time, plurai
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.types import Command
from pydantic import BaseModel

def ran(name):
    open("REAL", "a").write(name)

@tool
def book(city: str) -> str:
    """Books a trip."""
    ran("book")

@tool
def wire(amount: int) -> str:
    """Wires money."""
    ran("wire")

@tool
def ask_planner(task: str) -> str:
    """A sub-agent."""
    return planner.invoke({"messages": [("user", task)]})["messages"][-1].content

@tool
def to_end() -> Command:
    """A hand-off."""
    return Command(goto="__end__", graph=Command.PARENT)

class Summary(BaseModel):
    city: str

@plurai.mock("book")
def handler(city):
    number = len(plurai.world_state.query("trip")) + 1
    time.sleep(0.01)
    plurai.world_state.apply({f"t{number}": {"_entity_type": "trip"}})
    return f"t{number}"

plurai.mock_wrap(book)
model = ChatOpenAI(model="m", base_url=os.environ["MODEL_URL"], api_key="none", max_retries=0)
planner = create_agent(model, [book], name="planner")
desk = create_agent(model, [book, wire, ask_planner], name="desk")
typed = create_agent(model, [book], response_format=ToolStrategy(Summary))

def invoke_agent(payload):
    if payload["messages"][0]["content"] == "hand-off":
        return repr(to_end.invoke({}))
    return (typed if payload["messages"][0]["content"] == "typed" else desk).invoke(payload)
'''
SCRIPTS = {
    "nested": [asks("ask_planner", task="plan"), "All set."],
    "plan": [asks("book", city="Oslo"), "Booked."],
    "unlisted": [asks("wire", amount=40), "Sent."],
    "made up": [asks("teleport"), "Sorry."],
    "typed": [asks("Summary", city="Oslo")],
    "parallel": [
        {"tool_calls": [{"name": "book", "arguments": {"city": c}} for c in "abc"]},
        "Done.",
    ],
}


def model(request):
    done = sum(message["role"] == "assistant" for message in request.messages)
    return SCRIPTS[request.messages[0]["content"]][done]


@pytest.mark.heavy
def test_every_call_is_gated_and_recorded_once_in_true_order():
    names = ["nested", "unlisted", "made up", "typed", "parallel", "hand-off"]
    config = {"tools": {"ask_planner": {"mode": "real"}}}
    bench = write_bench("bench", HARNESS, [scenario(n, [n]) for n in names], config=config)
    with ModelServer(model) as server:
        run = run_bench(
            bench, "--isolation", "reuse", "--concurrency", "1", env={"MODEL_URL": server.url}
        )
    assert not Path("REAL").exists()
    assert run.statuses == dict.fromkeys(names, "passed") | {"unlisted": "not_valid"}, run.output
    (turn,) = run.transcript("nested")["turns"]
    assert [call["agent"] for call in turn["model_calls"]] == ["desk", "planner", "planner", "desk"]
    assert [(c["tool"], c["agent"]) for c in turn["tool_calls"]] == [
        ("ask_planner", "desk"),
        ("book", "planner"),
    ]
    assert (turn["reply"], turn.get("said_before", [])) == ("All set.", [])
    assert calls_of(run, "made up") == [("teleport", "not_dispatchable")]
    assert calls_of(run, "unlisted") == [("wire", "denied")]
    assert sorted(run.transcript("parallel")["world_changes"]) == ["t1", "t2", "t3"]
    turns = [run.transcript(name)["turns"][0] for name in names]
    assert sum(len(turn["model_calls"]) for turn in turns) == len(server.calls)
