"""The reader beside a real graph, checkpointer and ToolNode."""

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from tests.harness.turns.turns import Trial, listed, outputs, ran, user

CONFIG = {"configurable": {"thread_id": "t"}}
QUESTION = {"question": "Refund 40?", "options": ["approve", "reject"]}


class CodeActionServer:
    """Looks an order up and refunds it in one step; the refund asks first."""

    def __init__(self, mocked, **compile_options):
        self.trial, self.seen = Trial(mocked), []

        def execute(name, **args):
            if name in mocked:
                self.seen.append(ran(name, args))
            return "done"

        @tool
        def look(order: int, verbose: bool = False):
            """Looks an order up."""
            return execute("look", order=order, verbose=verbose)

        @tool
        def refund(order: int):
            """Refunds an order."""
            if not compile_options:
                interrupt(QUESTION)
            return execute("refund", order=order)

        def model(state):
            if state["messages"][-1].type == "tool":
                return {"messages": AIMessage("Refunded.")}
            calls = [{"id": n, "name": n, "args": {"order": "7"}} for n in ("look", "refund")]
            return {"messages": AIMessage("", tool_calls=calls)}

        graph = StateGraph(MessagesState).add_node(model).add_node(ToolNode([look, refund]))
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", tools_condition)
        self.graph = graph.compile(MemorySaver(), **compile_options)

    def turn(self, said, given, **options):
        self.seen.clear()
        return self.trial.read(self.graph.invoke(given, CONFIG, **options), said, self.seen)


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("mocked", [("look", "refund"), ()])
def test_an_interrupted_call_is_listed_in_the_turn_that_runs_it(mocked, version):
    desk = CodeActionServer(mocked)
    for _ in range(2):
        asked = desk.turn("refund", {"messages": [user("refund")]}, version=version)
        assert asked.interrupt == {
            "prompt": "Refund 40?",
            "choices": ["approve", "reject"],
            "value": QUESTION,
        }
        assert (outputs(asked), asked.problems) == ([""], [])
        assert listed(asked) == ([("look", "look", "ok")] if mocked else [])

        # ToolNode runs the whole step again when it resumes.
        done = desk.turn("approve", Command(resume="approve"), version=version)
        assert (outputs(done), done.interrupt, done.problems) == (["Refunded."], None, [])
        assert sorted(listed(done)) == [("look", "look", "ok"), ("refund", "refund", "ok")]
        assert [message["role"] for message in done.model_calls[0].input] == ["tool", "tool"]


def test_a_breakpoint_before_the_tools_counts_nothing_twice():
    desk = CodeActionServer(("look", "refund"), interrupt_before=["tools"])
    assert desk.turn("refund", {"messages": [user("refund")]}).tool_calls == []
    done = desk.turn("go on", None)
    assert (outputs(done), done.problems) == (["Refunded."], [])
    assert sorted(listed(done)) == [("look", "look", "ok"), ("refund", "refund", "ok")]
