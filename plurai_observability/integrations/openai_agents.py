"""The OpenAI Agents SDK.

Private names used: a FunctionTool's `_is_agent_tool` and `_mcp_server_ref`, and its invoker's
`_get_wrapped_callable`. A tool without them is gated in `on_invoke_tool`, which is public.
"""

import contextlib
import functools
import importlib
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from plurai_observability.integrations.providers import class_names
from plurai_observability.integrations.refusals import (
    check_keywords,
    denial,
    rejection_message,
    require_leave,
    trail_of,
)
from plurai_observability.integrations.tool_functions import dispatching, gate_in_function
from plurai_observability.mocks.adapted import (
    AdaptedConversation,
    AgentInput,
    approval_request,
    with_output,
)
from plurai_observability.mocks.dispatch import (
    acting_agent,
    called_as,
    gate_call,
    setting,
)
from plurai_observability.mocks.integration import ErrorKind, Integration, Returned
from plurai_observability.mocks.listing import ListedTool, ToolListing
from plurai_observability.mocks.registry import registry
from plurai_observability.records.config import BenchConfig
from plurai_observability.records.events import Message, ToolEvent
from plurai_observability.records.messages import text_of
from plurai_observability.util.json import parsed, to_text
from plurai_observability.util.on_import import after_import

_PACKAGE = ("agents",)
# These act on this machine, and not through a function that a mock could stand in for.
_LOCAL_TOOLS = {"ComputerTool", "LocalShellTool", "ShellTool", "ApplyPatchTool", "CustomTool"}
_GATED = "_plurai_gated"


class OpenAiAgents(Integration):
    def __init__(self) -> None:
        self._tool_names: set[str] = set()
        self._hand_offs: set[str] = set()
        self._gated_names: set[str] = set()
        self._dispatched: set[str] = set()
        """The ids of the calls that reached a tool in `_gated_names`."""

    def start(self, config: BenchConfig) -> None:
        after_import("agents.agent", self._gate_agents)
        after_import("agents.handoffs", self._note_hand_offs)
        if not config.agent.tracing:
            after_import("agents.tracing.processors", _export_nothing)

    def preloaded(self) -> Collection[str]:
        is_the_sdk = hasattr(sys.modules["agents"], "AgentBase")
        return ("agents", "griffe", "mcp") if is_the_sdk else ()

    def is_agent(self, value: object) -> bool:
        return "AgentBase" in class_names(value, _PACKAGE)

    async def converse(self, agent: Any, history: list[Message]) -> AdaptedConversation:
        return _Conversation(agent, history, self)

    async def list_tools(self, agent: Any) -> ToolListing:
        listing = ToolListing(leads_to=_next_agents(agent))
        tools = list(agent.tools)
        async with contextlib.AsyncExitStack() as connected:
            with listing.asking(next(iter(agent.mcp_servers), None)):
                for server in agent.mcp_servers:
                    if getattr(server, "session", True) is None:
                        await connected.enter_async_context(server)
                context = importlib.import_module("agents").RunContextWrapper(None)
                tools += await agent.get_mcp_tools(context)
        for tool in tools:
            kinds = class_names(tool, _PACKAGE)
            if kinds & _LOCAL_TOOLS:
                listing.notes.append(
                    f"{tool.name} acts on this machine and cannot be mocked. Leave it out of the "
                    "agent, or give it mode: real."
                )
            elif "FunctionTool" not in kinds:
                listing.notes.append(f"The provider runs {tool.name}, so it cannot be mocked.")
            elif not getattr(tool, "_is_agent_tool", False):
                function = getattr(tool.on_invoke_tool, "_get_wrapped_callable", lambda: None)()
                listing.tools.append(
                    ListedTool(tool.name, tool.description, tool.params_json_schema, function)
                )
        return listing

    def gates_tool(self, name: str) -> bool:
        return name in self._tool_names or name in self._hand_offs

    def current_agent(self) -> str | None:
        return acting_agent.get()

    def read_return(self, value: Any, seen: Sequence[ToolEvent]) -> Returned | None:
        if "RunResultBase" not in class_names(value, _PACKAGE):
            return None
        return Returned(_returned(value) | trail_of(self.trail(value)))

    def trail(self, result: Any, paused: Any = None) -> Iterator[dict[str, Any]]:
        """What a run's items do not show. A resumed run repeats all that its `paused` one had."""
        yield from self._denials(result.new_items, len(paused.new_items) if paused else 0)
        listed = {getattr(item.raw_item, "call_id", None) for item in result.new_items}
        for response in result.raw_responses[len(paused.raw_responses) if paused else 0 :]:
            for call in (each for each in response.output if each.type == "function_call"):
                if call.name in self._hand_offs and call.call_id not in listed:
                    # The hand-off's `input_filter` has removed it.
                    yield {"tool": call.name, "args": call.arguments, "call_id": call.call_id}

    def _denials(self, items: list[Any], known: int) -> Iterator[dict[str, Any]]:
        """The calls that a guardrail has answered, after the `known` items of an earlier turn."""
        calls = (item.to_input_item() for item in items if item.type == "tool_call_item")
        by_id = {call.get("call_id"): call for call in calls}
        for item in (each for each in items[known:] if each.type == "tool_call_output_item"):
            call = by_id.get(item.to_input_item().get("call_id"), {})
            if call.get("name") in self._gated_names and call["call_id"] not in self._dispatched:
                yield denial("agent", call["name"], call["arguments"], call["call_id"], item.output)

    def classify(self, error: BaseException) -> ErrorKind | None:
        return "step_limit" if "MaxTurnsExceeded" in class_names(error, _PACKAGE) else None

    def _gate_agents(self, module: Any) -> None:
        """The runner asks an agent for its tools before each model call, in sub-agents too."""
        # The user's own code may well have a package that is called `agents`.
        if (kind := getattr(module, "AgentBase", None)) is None:
            return
        get_all_tools = kind.get_all_tools

        @functools.wraps(get_all_tools)
        async def gated_tools(agent: Any, *args: Any, **kwargs: Any) -> Any:
            acting_agent.set(agent.name)
            tools = await get_all_tools(agent, *args, **kwargs)
            for tool in tools:
                self._gate(tool)
            return tools

        kind.get_all_tools = gated_tools

    def _note_hand_offs(self, module: Any) -> None:
        if (kind := getattr(module, "Handoff", None)) is None:
            return
        build = kind.__init__

        @functools.wraps(build)
        def noting_build(hand_off: Any, *args: Any, **kwargs: Any) -> None:
            build(hand_off, *args, **kwargs)
            self._hand_offs.add(hand_off.tool_name)

        kind.__init__ = noting_build

    def _gate(self, tool: Any) -> None:
        kinds, name = class_names(tool, _PACKAGE), tool.name
        if kinds & _LOCAL_TOOLS:
            require_leave(name, f"the tool {name!r}, which acts on this machine")
        if "FunctionTool" not in kinds:
            return
        self._tool_names.add(name)
        invoke = tool.on_invoke_tool
        is_sub_agent = getattr(tool, "_is_agent_tool", False) and not registry.is_mocked(name)
        if is_sub_agent:
            return
        self._gated_names.add(name)
        names = tool.params_json_schema.get("properties", {})
        function = getattr(invoke, "_get_wrapped_callable", lambda: None)()
        is_gated_within = gate_in_function(name, function, names.__contains__)
        is_mcp = getattr(tool, "_mcp_server_ref", None) is not None
        # The inner invoker is gated where there is one, since the outer one handles errors.
        holder, attribute = invoke, "_invoke_tool_impl"
        if not hasattr(holder, attribute):
            holder, attribute = tool, "on_invoke_tool"
        real = getattr(holder, attribute)
        if getattr(real, _GATED, False):
            return

        async def gated_invoke(context: Any, arguments: str) -> Any:
            run = functools.partial(real, context, arguments)
            model_call_id = getattr(context, "tool_call_id", "")
            self._dispatched.add(model_call_id)
            # A copy of a tool that has another name shares this invoker.
            called = getattr(context, "tool_name", name)
            called = called if called in self._gated_names else name
            if is_mcp or is_gated_within:
                with setting(called_as if is_mcp else dispatching, called):
                    return await run()
            args = parsed(arguments or "{}")
            return await gate_call(
                called,
                args if isinstance(args, dict) else {},
                run,
                model_call_id=model_call_id,
                names=names,
                mistake="" if isinstance(args, dict) else "The arguments are not a JSON object.",
            )

        setattr(gated_invoke, _GATED, True)
        setattr(holder, attribute, gated_invoke)


def _export_nothing(module: Any) -> None:
    """Tracing itself stays on, because an OpenInference instrumentor makes its spans from it."""
    if exporter := getattr(module, "BackendSpanExporter", None):
        exporter.export = lambda *_: None


class _Conversation:
    """After a hand-off, the agent that took over answers the next turn too."""

    def __init__(self, agent: Any, history: list[Message], sdk: OpenAiAgents) -> None:
        self._sdk = sdk
        self._first_agent = self._agent = agent
        self._items = [item for message in history for item in _input_items(message)]
        self._paused: Any = None

    async def turn(self, given: AgentInput) -> Any:
        agent, keywords = self._agent, given.keywords
        run = importlib.import_module("agents").Runner.run
        check_keywords(run, given, "input", "session", "conversation_id", "previous_response_id")
        rejected = self._paused.interruptions if self._paused and not given.approves else ()
        if self._paused is None:
            start = [*self._items, *_user_items(given)]
        else:
            start, keywords = (
                self._answered(given),
                {k: v for k, v in keywords.items() if k != "context"},
            )
        async with contextlib.AsyncExitStack() as connected:
            for server in _mcp_servers(self._first_agent):
                if getattr(server, "session", True) is None:
                    await connected.enter_async_context(server)
            result = await run(agent, start, **keywords)
        known = len(self._paused.new_items) if self._paused else 0
        trail = [
            *self._sdk.trail(result, self._paused),
            *(denial("user", each.name, each.arguments, each.call_id) for each in rejected),
        ]
        self._paused = result if result.interruptions else None
        if self._paused is None:
            self._agent, self._items = result.last_agent, result.to_input_list()
        return _returned(result, known) | trail_of(trail)

    def _answered(self, given: AgentInput) -> Any:
        state = self._paused.to_state()
        for request in self._paused.interruptions:
            if given.approves:
                state.approve(request)
            else:
                state.reject(request, rejection_message=rejection_message(given))
        return state


def _returned(result: Any, known: int = 0) -> dict[str, Any]:
    """A resumed run lists again the `known` items from before its pause."""
    items = [item for item in result.new_items[known:] if item.type != "tool_approval_item"]
    messages, output = [item.to_input_item() for item in items], result.final_output
    ends_with_result = items and items[-1].type == "tool_call_output_item"
    if ends_with_result and isinstance(output, str) and output != messages[-1].get("output"):
        # The agent's `tool_use_behavior` has made a reply of its own from the results.
        messages.append({"role": "assistant", "content": output})
    returned = with_output(messages, output)
    if requests := getattr(result, "interruptions", None):
        returned["interrupt"] = approval_request((each.name, each.arguments) for each in requests)
    return returned


def _mcp_servers(first: Any) -> list[Any]:
    """Of the agent, of those that it hands off to, and of those that it uses as tools."""
    agents = [first]
    servers: dict[int, Any] = {}
    for agent in agents:
        servers |= {id(server): server for server in agent.mcp_servers}
        for target in _next_agents(agent):
            if not any(target is known for known in agents):
                agents.append(target)
    return list(servers.values())


def _next_agents(agent: Any) -> list[Any]:
    """Those that it hands off to, and those that it uses as tools."""
    targets = [getattr(each, "_agent_ref", lambda each=each: each)() for each in agent.handoffs]
    targets += [getattr(tool, "_agent_instance", None) for tool in agent.tools]
    return [target for target in targets if hasattr(target, "mcp_servers")]


def _user_items(given: AgentInput) -> list[dict[str, Any]]:
    if not given.files:
        return [{"role": "user", "content": given.text}] if given.payload["messages"] else []
    parts: list[dict[str, Any]] = [{"type": "input_text", "text": given.text}]
    for file in given.files:
        if file.content_type.startswith("image/"):
            parts.append({"type": "input_image", "image_url": file.uri, "detail": "auto"})
        else:
            parts.append({"type": "input_file", "filename": file.name, "file_data": file.uri})
    return [{"role": "user", "content": parts}]


def _input_items(message: Message) -> Iterator[dict[str, Any]]:
    text = text_of(message)
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": text}
    elif text:
        yield {"role": message["role"], "content": text}
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], to_text(call["function"]["arguments"])
        yield {"type": "function_call", "call_id": call["id"], "name": name, "arguments": arguments}
