"""LangGraph, and the LangChain agents that are built on it."""

from collections.abc import Sequence
from typing import Any

from plurai_observability.integrations.providers import class_names, raised_under
from plurai_observability.mocks.adapted import AdaptedConversation, AgentInput
from plurai_observability.mocks.errors import last_frame
from plurai_observability.mocks.integration import ErrorKind, Integration, Returned
from plurai_observability.mocks.listing import ListedTool, ToolListing
from plurai_observability.mocks.session import HarnessFault
from plurai_observability.records.events import Message, ToolEvent
from plurai_observability.util.json import to_jsonable


class LangGraph(Integration):
    def is_agent(self, value: object) -> bool:
        return bool({"Pregel", "StateGraph"} & class_names(value, ("langgraph",)))

    async def converse(self, agent: Any, history: list[Message]) -> AdaptedConversation:
        return _Conversation(agent if hasattr(agent, "ainvoke") else agent.compile(), history)

    async def list_tools(self, agent: Any) -> ToolListing:
        from langchain_core.utils.function_calling import convert_to_openai_function

        from plurai_observability.integrations import langchain, references

        listing = ToolListing()
        for tool in filter(langchain.is_langchain_tool, references.from_graph(agent).objects):
            if not langchain.steers_the_agent(tool):
                shown = convert_to_openai_function(tool)
                body = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
                schema = shown.get("parameters") or {}
                listing.tools.append(ListedTool(tool.name, shown.get("description"), schema, body))
        return listing

    def read_return(self, value: Any, seen: Sequence[ToolEvent]) -> Returned | None:
        if type(value).__name__ != "GraphOutput":
            return None
        state = {"__interrupt__": to_jsonable(value.interrupts)} if value.interrupts else {}
        return Returned(value.value, state)

    def classify(self, error: BaseException) -> ErrorKind | None:
        names = {kind.__name__ for kind in type(error).__mro__}
        if "GraphBubbleUp" in names:
            return "pause"
        if "GraphRecursionError" in names:
            return "step_limit"
        if type(error) is KeyError and raised_under(error, ("langgraph",)):
            # `os.environ` raises a KeyError from Python code of its own; a state's dict does not.
            frame = last_frame(error)
            return "missing_input" if frame and frame.f_globals.get("__name__") != "os" else None
        return None


class _Conversation:
    """It plays a copy of the graph whose memory is its own, so no real database is written."""

    def __init__(self, graph: Any, history: list[Message]) -> None:
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.store.memory import InMemoryStore

        memory: dict[str, Any] = {"checkpointer": InMemorySaver()}
        if graph.store is not None and not isinstance(graph.store, InMemoryStore):
            memory["store"] = InMemoryStore()
        self._graph = graph.copy(memory)
        self._history: list[Any] = [{"content": "", **message} for message in history]
        self._interrupts: Sequence[Any] = ()
        if "messages" not in graph.channels:
            raise HarnessFault(
                "plurai.adapt needs a graph whose state has `messages`. For any other, write "
                "invoke_agent, or invoke_pipeline with shape: pipeline."
            )

    async def turn(self, given: AgentInput) -> Any:
        from langchain_core.messages import convert_to_messages
        from langgraph.types import Command

        keywords = dict(given.keywords)
        own = keywords.pop("config", None) or {}
        config = {
            **own,
            "configurable": {**own.get("configurable", {}), **given.config["configurable"]},
        }
        start: Any
        if self._interrupts:
            start = Command(
                resume={each.id: _answer(each.value, given) for each in self._interrupts}
            )
        else:
            messages = convert_to_messages([*self._history, *given.payload["messages"]])
            start = {**given.payload, "messages": messages}
        result = await self._graph.ainvoke(start, config, **keywords)
        state = await self._graph.aget_state(config)
        self._interrupts = state.interrupts
        # Without a reducer, the state's messages are replaced, so they go in again each turn.
        accumulates = type(self._graph.channels["messages"]).__name__ != "LastValue"
        self._history = [] if accumulates else list(state.values.get("messages") or ())
        return result


def _answer(asked: Any, given: AgentInput) -> Any:
    """LangChain's approval middleware wants a decision for each call. Others take any value."""
    requests = asked.get("action_requests") if isinstance(asked, dict) else None
    if not isinstance(requests, list) or isinstance(given.answer, dict):
        return given.answer
    return {"decisions": [{"type": "approve" if given.approves else "reject"} for _ in requests]}
