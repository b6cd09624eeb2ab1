"""LangGraph, and the LangChain agents that are built on it."""

from collections.abc import Iterator, Sequence
from typing import Any

from plurai_observability.integrations.providers import class_names, raised_under
from plurai_observability.integrations.refusals import (
    denial,
    objection,
    rejection_message,
    trail_of,
)
from plurai_observability.mocks.adapted import AdaptedConversation, AgentInput, approval_request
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
        self._held: list[dict[str, Any]] = []
        """The tool calls that the graph has stopped before."""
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
        rejected: list[dict[str, Any]] = []
        if self._interrupts:
            answers = {each.id: _answer(each.value, given) for each in self._interrupts}
            start = Command(resume=answers)
            for each in self._interrupts:
                rejected += _rejected(each, answers[each.id], self._held)
        elif self._held:
            start, rejected = None, [] if given.approves else self._held
            if rejected:
                await self._reject(
                    config, rejection_message(given) or "The user rejected this call."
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
        self._held = _unanswered(state.values.get("messages")) if state.next else []
        if not isinstance(result, dict):
            return result
        denials = (denial("user", call["name"], call["args"], call["id"]) for call in rejected)
        return result | self._pause() | trail_of(denials)

    async def _reject(self, config: dict[str, Any], message: str) -> None:
        """Answers in the place of the node that would run the calls."""
        from langchain_core.messages import ToolMessage

        results = [
            ToolMessage(message, name=call["name"], tool_call_id=call["id"], status="error")
            for call in self._held
        ]
        node = (await self._graph.aget_state(config)).next[0]
        await self._graph.aupdate_state(config, {"messages": [*self._history, *results]}, node)

    def _pause(self) -> dict[str, Any]:
        """The question, where the graph's own does not say what may be answered."""
        values = [each.value for each in self._interrupts]
        if values and all(map(_is_one_approval, values)):
            choices = {"choices": ["approve", "reject"]}
            return {"__interrupt__": [{"value": value | choices} for value in values]}
        if self._held and not values:
            return {"interrupt": approval_request((c["name"], c["args"]) for c in self._held)}
        return {}


def _unanswered(messages: Any) -> list[dict[str, Any]]:
    answered = set()
    for message in reversed(messages or ()):
        if not hasattr(message, "tool_call_id"):
            return [
                call for call in getattr(message, "tool_calls", ()) if call["id"] not in answered
            ]
        answered.add(message.tool_call_id)
    return []


def _is_one_approval(asked: Any) -> bool:
    """LangChain's approval middleware asks so in its `per_call` mode."""
    return isinstance(asked, dict) and asked.get("type") == "tool_approval" and "args" in asked


def _requests(asked: Any) -> list[Any]:
    """The calls about which LangChain's approval middleware asks."""
    if _is_one_approval(asked):
        return [asked]
    requests = asked.get("action_requests") if isinstance(asked, dict) else None
    return requests if isinstance(requests, list) else []


def _answer(asked: Any, given: AgentInput) -> Any:
    """LangChain's approval middleware wants a decision for each call. Others take any value."""
    if not (requests := _requests(asked)) or isinstance(given.answer, dict):
        return given.answer
    reviews = asked.get("review_configs") or ()
    allowed = {each.get("action_name"): each.get("allowed_decisions") for each in reviews}
    decisions = [_decision(given, allowed.get(each.get("name")) or ()) for each in requests]
    return decisions[0] if _is_one_approval(asked) else {"decisions": decisions}


def _decision(given: AgentInput, allowed: Sequence[str]) -> dict[str, Any]:
    kind = "approve" if given.approves else "reject"
    if "respond" in allowed and (given.answer == "respond" or kind not in allowed):
        return {"type": "respond", "message": given.text}
    words = objection(given)
    return {"type": kind, "message": words} if words else {"type": kind}


def _rejected(pause: Any, answer: Any, held: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The calls that this answer to the approval middleware rejects."""
    for number, request in enumerate(_requests(pause.value)):
        decision = (answer.get("decisions") or [answer])[number : number + 1]
        if any(isinstance(each, dict) and each.get("type") == "reject" for each in decision):
            call = {"name": request.get("name"), "args": request.get("args")}
            # A request has no id, and the call of an agent within a tool is not among those held.
            ids = (each["id"] for each in held if call.items() <= each.items())
            yield call | {"id": next(ids, request.get("tool_call_id") or f"{pause.id}_{number}")}
