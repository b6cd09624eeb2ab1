"""Strands Agents.

Private names used: a decorated tool's `_tool_func`, without which the tool is gated in its public
`stream`, and an agent's `_session_manager`, only to refuse an agent that has one.
"""

import contextlib
import functools
import re
from collections.abc import AsyncIterator, Collection, Iterator
from copy import copy as shallow_copy
from copy import deepcopy
from typing import Any

from plurai_observability.integrations.providers import class_names
from plurai_observability.integrations.refusals import denial, require_leave, trail_of
from plurai_observability.integrations.tool_functions import dispatching, gate_in_function
from plurai_observability.mocks.adapted import AdaptedConversation, AgentInput, with_output
from plurai_observability.mocks.dispatch import (
    acting_agent,
    called_as,
    each_with,
    gate_call,
)
from plurai_observability.mocks.errors import Failure, MockToolError
from plurai_observability.mocks.integration import ErrorKind, Integration
from plurai_observability.mocks.listing import ListedTool, ToolListing
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.routes import Route, call_id, is_stand_in
from plurai_observability.mocks.session import HarnessFault
from plurai_observability.records.config import BenchConfig, ToolMode
from plurai_observability.records.events import Message
from plurai_observability.records.messages import arguments_of, text_of
from plurai_observability.util.json import to_jsonable, to_text
from plurai_observability.util.on_import import after_import

_PACKAGE = ("strands",)
_MEANINGS: dict[str, ErrorKind] = {
    "InterruptException": "pause",
    "ModelThrottledException": "provider",
    "ContextWindowOverflowException": "bad_request",
}
# These only steer the agent, so they need no line in the bench.
_STEERING_CLASSES = {"StructuredOutputTool", "_AgentAsTool"}
_DOCUMENT_FORMATS = ("pdf", "csv", "doc", "docx", "xls", "xlsx", "html", "txt", "md")
_SYSTEM_ROLES = ("system", "developer")


class Strands(Integration):
    def __init__(self) -> None:
        self._tool_names: set[str] = set()
        self._gated_classes: set[type] = set()
        self._first_states: dict[int, tuple[Any, Any, Any, Any]] = {}
        self._cancelled: list[dict[str, Any]] = []
        """The calls that a hook has cancelled in this turn."""

    def start(self, config: BenchConfig) -> None:
        after_import("strands.tools.registry", self._gate_registered_tools)
        after_import("strands.agent.agent", self._watch_agents)

    def preloaded(self) -> Collection[str]:
        return ("strands", "boto3", "botocore", "s3transfer", "mcp")

    def is_agent(self, value: object) -> bool:
        return bool({"Agent", "MultiAgentBase"} & class_names(value, _PACKAGE))

    async def converse(self, agent: Any, history: list[Message]) -> AdaptedConversation:
        self._cancelled.clear()
        for name, member in _members("agent", agent, set()):
            _refuse_a_store(member)
            if "A2AAgent" in class_names(member, _PACKAGE):
                require_leave(name, f"the sub-agent {name!r}, which runs on a server")
            if "Agent" in class_names(member, _PACKAGE):
                self._restore(member)
            if pause := getattr(member, "_interrupt_state", None):
                pause.deactivate()
        kind = _Conversation if hasattr(agent, "messages") else _TeamConversation
        return kind(agent, history, self)

    async def list_tools(self, agent: Any) -> ToolListing:
        if not hasattr(agent, "tool_registry"):
            return ToolListing(leads_to=[n.executor for n in getattr(agent, "nodes", {}).values()])
        listing = ToolListing()
        for name, tool in agent.tool_registry.registry.items():
            function, spec = getattr(tool, "_tool_func", None), tool.tool_spec
            if class_names(tool, _PACKAGE) & _STEERING_CLASSES:
                listing.leads_to.append(getattr(tool, "agent", None))
            elif not str(getattr(function, "__module__", "")).startswith("strands.multiagent"):
                schema = spec["inputSchema"].get("json", spec["inputSchema"])
                listing.tools.append(ListedTool(name, spec.get("description"), schema, function))
        return listing

    def tool_name(self, tool: Any) -> str | None:
        """A decorated tool is callable, but Strands would not load a function in its place."""
        is_decorated = "DecoratedFunctionTool" in class_names(tool, _PACKAGE)
        return str(tool.tool_name) if is_decorated else None

    def route_tool(self, tool: Any, mode: ToolMode, failure: Failure | None, *, copy: bool) -> Any:
        routed = shallow_copy(tool) if copy else tool
        names = tool.tool_spec["inputSchema"].get("json", {}).get("properties", {})
        route = Route(
            tool=tool.tool_name, mode=mode, failure=failure, is_argument=names.__contains__
        )
        routed._tool_func = route.wrap(tool._tool_func)
        return routed

    def gates_tool(self, name: str) -> bool:
        return name in self._tool_names

    def current_agent(self) -> str | None:
        return acting_agent.get()

    def classify(self, error: BaseException) -> ErrorKind | None:
        names = class_names(error, _PACKAGE)
        return next((meaning for name, meaning in _MEANINGS.items() if name in names), None)

    def take_trail(self) -> dict[str, Any]:
        cancelled, self._cancelled = self._cancelled, []
        return trail_of(cancelled)

    def _restore(self, agent: Any) -> None:
        """An agent holds its own history, which a process that is reused must not carry over."""
        first = (agent, *deepcopy((agent.messages, agent.state.get(), agent.system_prompt_content)))
        messages, state, system = deepcopy(self._first_states.setdefault(id(agent), first)[1:])
        agent.messages, agent.system_prompt = messages, system
        agent.state = type(agent.state)(state)

    def _watch_agents(self, module: Any) -> None:
        stream = module.Agent.stream_async

        @functools.wraps(stream)
        async def watched_stream(agent: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            events: Any = each_with(acting_agent, agent.name, stream(agent, *args, **kwargs))
            async with contextlib.aclosing(events):
                async for event in events:
                    if cancelled := event.get("tool_cancel_event"):
                        use, said = cancelled["tool_use"], cancelled["message"]
                        args_and_id = use.get("input"), use["toolUseId"]
                        self._cancelled.append(denial("agent", use["name"], *args_and_id, said))
                    yield event

        module.Agent.stream_async = watched_stream

    def _gate_registered_tools(self, module: Any) -> None:
        for name in ("register_tool", "register_dynamic_tool", "replace"):
            if register := getattr(module.ToolRegistry, name, None):
                setattr(module.ToolRegistry, name, self._gating(register))

    def _gating(self, register: Any) -> Any:
        @functools.wraps(register)
        def gating_register(tools: Any, *args: Any, **kwargs: Any) -> Any:
            for tool in (*args, *kwargs.values()):
                if hasattr(tool, "tool_spec"):
                    self._gate(tool)
            return register(tools, *args, **kwargs)

        return gating_register

    def _gate(self, tool: Any) -> None:
        self._tool_names.add(tool.tool_name)
        kind = next(each for each in type(tool).__mro__ if "stream" in vars(each))
        if kind in self._gated_classes:
            return
        self._gated_classes.add(kind)
        stream = kind.stream  # type: ignore[attr-defined]

        @functools.wraps(stream)
        def gated_stream(tool: Any, tool_use: Any, *args: Any, **kwargs: Any) -> Any:
            real = functools.partial(stream, tool, tool_use, *args, **kwargs)
            kinds, name = class_names(tool, _PACKAGE), tool.tool_name
            names = tool.tool_spec["inputSchema"].get("json", {}).get("properties", {})
            function = (
                getattr(tool, "_tool_func", None) if "DecoratedFunctionTool" in kinds else None
            )
            is_hand_off = str(getattr(function, "__module__", "")).startswith("strands.multiagent")
            if (is_hand_off or kinds & _STEERING_CLASSES) and not registry.is_mocked(name):
                return real()
            if "MCPAgentTool" in kinds:
                return each_with(called_as, name, real())
            if is_stand_in(function) or gate_in_function(name, function, names.__contains__):
                events = each_with(dispatching, name, real())
                return each_with(call_id, tool_use.get("toolUseId", ""), events)
            return _gated_events(name, tool_use, names, real)

        kind.stream = gated_stream  # type: ignore[attr-defined]


async def _gated_events(name: str, tool_use: Any, names: Any, real: Any) -> AsyncIterator[Any]:
    """For a tool of any other kind. The last thing that a tool yields is its result."""
    events: list[Any] = []

    async def run() -> Any:
        events.extend([event async for event in real()])
        return getattr(events[-1], "tool_result", events[-1])

    use_id, status = tool_use.get("toolUseId"), "success"
    try:
        value = await gate_call(
            name, tool_use.get("input") or {}, run, model_call_id=use_id, names=names
        )
    except MockToolError as error:
        value, status = f"Error: {error.message}", "error"
    if events and value is getattr(events[-1], "tool_result", events[-1]):
        for event in events:
            yield event
    elif isinstance(value, dict) and {"status", "content"} <= value.keys():
        yield value | {"toolUseId": use_id}
    else:
        yield {
            "toolUseId": use_id,
            "status": status,
            "content": [{"text": to_text(to_jsonable(value))}],
        }


def _members(name: str, agent: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The agent, its nodes and the agents that are its tools, at any depth, each with its name."""
    if id(agent) in seen:
        return
    seen.add(id(agent))
    yield name, agent
    for node_id, node in getattr(agent, "nodes", {}).items():
        yield from _members(node_id, node.executor, seen)
    for tool_name, tool in getattr(getattr(agent, "tool_registry", None), "registry", {}).items():
        if "_AgentAsTool" in class_names(tool, _PACKAGE) and not registry.is_mocked(tool_name):
            yield from _members(tool_name, tool.agent, seen)


def _refuse_a_store(agent: Any) -> None:
    store = getattr(agent, "_session_manager", None) or getattr(agent, "session_manager", None)
    if store is not None:
        raise HarnessFault(
            f"The agent has a {type(store).__name__}, which would save the simulation among real "
            "sessions. Give plurai.adapt agents that are built without a session_manager."
        )


class _Conversation:
    def __init__(self, agent: Any, history: list[Message], strands: Strands) -> None:
        agent.messages += _bedrock_messages(history)
        system = (text_of(each) for each in history if each["role"] in _SYSTEM_ROLES)
        if more := [{"text": text} for text in system if text not in (agent.system_prompt or "")]:
            agent.system_prompt = [*(agent.system_prompt_content or ()), *more]
        self._strands = strands
        self._agent = agent
        self._interrupts: list[Any] = []

    async def turn(self, given: AgentInput) -> Any:
        agent = self._agent
        for name, value in given.context.items():
            agent.state.set(name, value)
        # A conversation manager may trim the list, so the new messages are told by identity.
        earlier = list(agent.messages)
        result = await agent.invoke_async(_prompt(given, self._interrupts), **given.keywords)
        known = set(map(id, earlier))
        messages = [message for message in agent.messages if id(message) not in known]
        self._interrupts = list(result.interrupts or ())
        returned = with_output(messages, result.structured_output) | self._strands.take_trail()
        return returned | _pause(self._interrupts)


class _TeamConversation:
    """A Swarm or a Graph keeps nothing between tasks, so each task repeats the conversation."""

    def __init__(self, team: Any, history: list[Message], strands: Strands) -> None:
        self._team = team
        self._strands = strands
        self._said = [f"{each['role']}: {text}" for each in history if (text := text_of(each))]
        self._interrupts: list[Any] = []

    async def turn(self, given: AgentInput) -> Any:
        prompt = _prompt(given, self._interrupts)
        if self._said and not self._interrupts:
            prompt = [{"text": "\n".join(["The conversation so far:", *self._said])}, *prompt]
        result = await self._team.invoke_async(prompt, **given.keywords)
        self._interrupts = list(result.interrupts or ())
        if given.text:
            self._said.append(f"user: {given.text}")
        if self._interrupts:
            return _pause(self._interrupts) | self._strands.take_trail()
        order = getattr(result, "node_history", None) or getattr(result, "execution_order", None)
        last = result.results[order[-1].node_id] if order else [*result.results.values()][-1]
        if isinstance(last.result, Exception):
            raise last.result
        answer = last.get_agent_results()[-1]
        self._said.append(f"assistant: {str(answer).strip()}")
        return with_output([answer.message], answer.structured_output) | self._strands.take_trail()


def _pause(interrupts: list[Any]) -> dict[str, Any]:
    """A hook of the user's decides what an answer means, so only its `reason` can offer choices."""
    values = [{"value": to_jsonable(each.reason or each.name)} for each in interrupts]
    return {"__interrupt__": values} if values else {}


def _prompt(given: AgentInput, interrupts: list[Any]) -> list[Any]:
    if interrupts:
        answers = ({"interruptId": each.id, "response": given.answer} for each in interrupts)
        return [{"interruptResponse": answer} for answer in answers]
    blocks: list[Any] = [{"text": given.text}] if given.text else []
    for file in given.files:
        stem, _, suffix = file.name.rpartition(".")
        source = {"bytes": file.data}
        if file.content_type.startswith("image/"):
            blocks.append({"image": {"format": file.content_type[6:], "source": source}})
        else:
            # Bedrock allows only these characters in a document's name.
            name = re.sub(r"[^A-Za-z0-9()\[\]-]+", " ", stem or suffix).strip() or "document"
            # It also takes only a few formats, so any other text, such as JSON, goes as txt.
            is_text = suffix.lower() not in _DOCUMENT_FORMATS and b"\0" not in file.data
            kind = "txt" if is_text else suffix.lower()
            blocks.append({"document": {"name": name, "format": kind, "source": source}})
    return blocks


def _bedrock_messages(history: list[Message]) -> list[dict[str, Any]]:
    """Bedrock wants roles to alternate, and has system messages in the system prompt."""
    messages: list[dict[str, Any]] = []
    for message in (each for each in history if each["role"] not in _SYSTEM_ROLES):
        blocks: list[Any] = [{"text": text}] if (text := text_of(message)) else []
        if message["role"] == "tool":
            result = {"toolUseId": message["tool_call_id"], "status": "success", "content": blocks}
            blocks = [{"toolResult": result}]
        for call in message.get("tool_calls") or ():
            use = {"toolUseId": call["id"], "name": call["function"]["name"]}
            blocks.append({"toolUse": use | {"input": arguments_of(call) or {}}})
        role = "assistant" if message["role"] == "assistant" else "user"
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    return messages
