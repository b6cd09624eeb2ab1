"""Google's Agent Development Kit.

A tool is gated in its own `run_async`, which comes after the agent's callbacks and plugins, so a
guard of the agent's still has the first word.

Private names used: a tool's `_get_declaration`, and a FunctionTool's `_context_param_name` and
`_spec`.
"""

import functools
import importlib
from collections.abc import Collection, Iterator
from typing import Any

from plurai_observability.integrations.providers import class_names
from plurai_observability.integrations.refusals import (
    check_keywords,
    denial,
    objection,
    require_leave,
    trail_of,
)
from plurai_observability.integrations.tool_functions import (
    dispatching,
    gate_in_function,
    is_generator,
)
from plurai_observability.mocks.adapted import (
    AdaptedConversation,
    AgentInput,
    approval_request,
    tool_names_by_id,
    with_output,
)
from plurai_observability.mocks.dispatch import (
    acting_agent,
    called_as,
    each_with,
    gate_call,
    setting,
)
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.integration import ErrorKind, Integration
from plurai_observability.mocks.listing import ListedTool, ToolListing
from plurai_observability.mocks.real_bodies import is_diverted, real_body
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.routes import call_id
from plurai_observability.records.config import BenchConfig
from plurai_observability.records.events import Message
from plurai_observability.records.messages import arguments_of, text_of
from plurai_observability.util.json import parsed
from plurai_observability.util.on_import import after_import

_PACKAGE = ("google.adk",)
_CONFIRMATION = "adk_request_confirmation"
# These only steer the agent, so they need no line in the bench.
_STEERING_CLASSES = {"AgentTool", "TransferToAgentTool", "SetModelResponseTool", "FinishTaskTool"}
_STEERING_FUNCTIONS = ("transfer_to_agent", "exit_loop")
_REMOTE_CLASSES = {"RemoteA2aAgent", "ManagedAgent"}
_USER = "user"
_SYSTEM_ROLES = ("system", "developer")


class GoogleAdk(Integration):
    def __init__(self) -> None:
        self._tool_names: set[str] = set()
        self._gated_classes: set[type] = set()
        self.dispatched: set[str] = set()
        """The ids of the calls that reached their tool. A callback has answered any other."""

    def start(self, config: BenchConfig) -> None:
        after_import("google.adk.tools.base_tool", self._gate_new_tools)
        after_import("google.adk.models.llm_request", self._note_offered_tools)
        after_import("google.adk.flows.llm_flows.base_llm_flow", _name_the_agent)
        after_import("google.adk.agents.base_agent", _check_each_agent)

    def preloaded(self) -> Collection[str]:
        return ("google.adk", "google.genai", "google.auth", "aiohttp", "authlib", "mcp")

    def is_agent(self, value: object) -> bool:
        return bool({"BaseAgent", "BaseNode", "App"} & class_names(value, _PACKAGE))

    async def converse(self, agent: Any, history: list[Message]) -> AdaptedConversation:
        return _Conversation(agent, history, self)

    async def list_tools(self, agent: Any) -> ToolListing:
        nodes = getattr(getattr(agent, "graph", None), "nodes", None) or ()
        children = [getattr(agent, "root_agent", None), *getattr(agent, "sub_agents", ()), *nodes]
        listing = ToolListing(leads_to=children)
        for source in getattr(agent, "tools", ()):
            with listing.asking(source):
                for tool in await agent.model_copy(update={"tools": [source]}).canonical_tools():
                    _list_tool(tool, listing)
        return listing

    def gates_tool(self, name: str) -> bool:
        return name in self._tool_names

    def current_agent(self) -> str | None:
        return acting_agent.get()

    def classify(self, error: BaseException) -> ErrorKind | None:
        is_limit = "LlmCallsLimitExceededError" in class_names(error, _PACKAGE)
        return "step_limit" if is_limit else None

    def _gate_new_tools(self, module: Any) -> None:
        build = module.BaseTool.__init__

        @functools.wraps(build)
        def gating_build(tool: Any, *args: Any, **kwargs: Any) -> None:
            build(tool, *args, **kwargs)
            self._gate(tool)

        module.BaseTool.__init__ = gating_build

    def _note_offered_tools(self, module: Any) -> None:
        """A toolset may have renamed its tools since they were built."""
        append_tools = module.LlmRequest.append_tools

        @functools.wraps(append_tools)
        def noting_append(request: Any, tools: Any) -> Any:
            for tool in tools:
                self._gate(tool)
            return append_tools(request, tools)

        module.LlmRequest.append_tools = noting_append

    def _gate(self, tool: Any) -> None:
        self._tool_names.add(tool.name)
        kind = next(each for each in type(tool).__mro__ if "run_async" in vars(each))
        if kind in self._gated_classes:
            return
        self._gated_classes.add(kind)
        run = kind.run_async  # type: ignore[attr-defined]

        @functools.wraps(run)
        async def gated_run(tool: Any, *, args: dict[str, Any], tool_context: Any) -> Any:
            model_call_id = getattr(tool_context, "function_call_id", None) or ""
            self.dispatched.add(model_call_id)
            real = functools.partial(run, tool, args=args, tool_context=tool_context)
            with setting(call_id, model_call_id), setting(dispatching, tool.name):
                if _steers_the_agent(tool) or _gated_in_its_function(tool):
                    return await real()
                if "McpTool" in class_names(tool, _PACKAGE):
                    with setting(called_as, tool.name):
                        return await real()
                return await gate_call(
                    tool.name, args, real, supplied={"tool_context": tool_context}
                )

        kind.run_async = gated_run  # type: ignore[attr-defined]


def _list_tool(tool: Any, listing: ToolListing) -> None:
    if _steers_the_agent(tool):
        listing.leads_to.append(getattr(tool, "agent", None))
    elif (declared := tool._get_declaration()) is None:
        listing.notes.append(f"{tool.name} is no function that the model calls, so it has no mock.")
    else:
        schema = declared.parameters_json_schema or {}
        if declared.parameters is not None:
            dump = declared.parameters.json_schema.model_dump
            schema = dump(mode="json", by_alias=True, exclude_none=True)
        function = getattr(tool, "func", None)
        listing.tools.append(ListedTool(tool.name, declared.description, schema, function))


def _steers_the_agent(tool: Any) -> bool:
    if registry.is_mocked(tool.name):
        return False
    module = getattr(getattr(tool, "func", None), "__module__", "")
    is_built_in = tool.name in _STEERING_FUNCTIONS and str(module).startswith(_PACKAGE)
    return is_built_in or bool(_STEERING_CLASSES & class_names(tool, _PACKAGE))


def _gated_in_its_function(tool: Any) -> bool:
    if "FunctionTool" not in class_names(tool, _PACKAGE):
        return False
    if is_diverted(tool.func) and is_generator(tool.func):
        # The gate has found it by its name, and ADK would not know the diversion for a generator.
        tool.func = real_body(tool.func)
        if hasattr(tool, "_spec"):
            tool._spec = type(tool._spec)(tool.func)
    supplied = ("self", "tool_context", "input_stream", getattr(tool, "_context_param_name", None))
    return gate_in_function(tool.name, tool.func, lambda name: name not in supplied)


def _check_each_agent(module: Any) -> None:
    run = module.BaseAgent.run_async

    @functools.wraps(run)
    def checked_run(agent: Any, *args: Any, **kwargs: Any) -> Any:
        if _REMOTE_CLASSES & class_names(agent, _PACKAGE):
            require_leave(agent.name, f"the sub-agent {agent.name!r}, which runs on a server")
        executor = getattr(agent, "code_executor", None)
        if executor is not None and "BuiltInCodeExecutor" not in class_names(executor, _PACKAGE):
            require_leave("code_executor", "a code_executor, which runs the model's code")
        return run(agent, *args, **kwargs)

    module.BaseAgent.run_async = checked_run


def _name_the_agent(module: Any) -> None:
    run = module.BaseLlmFlow.run_async

    @functools.wraps(run)
    def named_run(flow: Any, invocation_context: Any) -> Any:
        name = invocation_context.agent.name
        return each_with(acting_agent, name, run(flow, invocation_context))

    module.BaseLlmFlow.run_async = named_run


class _Conversation:
    """It has a session in memory, whose state starts as the scenario's `agent_context`."""

    def __init__(self, agent: Any, history: list[Message], adk: GoogleAdk) -> None:
        self._types: Any = importlib.import_module("google.genai.types")
        runners = importlib.import_module("google.adk.runners")
        is_app = "App" in class_names(agent, _PACKAGE)
        self._runner = (
            runners.InMemoryRunner(app=agent) if is_app else runners.InMemoryRunner(agent)
        )
        self._history = history
        self._adk = adk
        self._session: Any = None
        self._confirmations: list[Any] = []
        self._objections: dict[str, str | None] = {}
        self._runner.plugin_manager.register_plugin(self._plugin())

    async def turn(self, given: AgentInput) -> Any:
        check_keywords(self._runner.run_async, given, "user_id", "session_id", "new_message")
        self._session = self._session or await self._open_session(given)
        asked = [call.args["originalFunctionCall"] for call in self._confirmations]
        rejected = [] if given.approves else asked
        self._objections = {call["id"]: objection(given) for call in rejected}
        running = self._runner.run_async(
            user_id=_USER,
            session_id=self._session.id,
            new_message=self._types.Content(role="user", parts=self._parts(given)),
            **given.keywords,
        )
        events = [event async for event in running if event.content and not event.partial]
        calls = [call for event in events for call in event.get_function_calls()]
        self._confirmations = [call for call in calls if call.name == _CONFIRMATION]
        held = [call.args["originalFunctionCall"] for call in self._confirmations]
        hidden = {call["id"] for call in held} | {call.id for call in self._confirmations}
        events = [shown for event in events if (shown := _without(event, hidden))]
        returned = with_output(_results_after_calls(events), self._structured_output(events))
        if held:
            returned["interrupt"] = approval_request((c["name"], c.get("args")) for c in held)
        denials = [
            *self._denials(events, calls),
            *(denial("user", call["name"], call.get("args"), call["id"]) for call in rejected),
        ]
        return returned | trail_of(denials)

    def _plugin(self) -> Any:
        """It tells the model what a session has no place for. Its callbacks answer nothing."""
        system = [text_of(each) for each in self._history if each["role"] in _SYSTEM_ROLES]

        async def add_system_messages(*, callback_context: Any, llm_request: Any) -> None:
            # An agent that is used as a tool has a session of its own, without the seed.
            if system and callback_context.session.id == self._session.id:
                own = str(llm_request.config.system_instruction)
                llm_request.append_instructions([text for text in system if text not in own])

        async def add_objection(*, tool_context: Any, result: Any, **_: Any) -> None:
            words = self._objections.get(tool_context.function_call_id)
            if words and isinstance(result, dict):
                result["user_said"] = words

        plugin = importlib.import_module("google.adk.plugins").BasePlugin("plurai")
        plugin.before_model_callback = add_system_messages
        plugin.after_tool_callback = add_objection
        return plugin

    async def _open_session(self, given: AgentInput) -> Any:
        service, runner = self._runner.session_service, self._runner
        session = await service.create_session(
            app_name=runner.app_name,
            user_id=_USER,
            session_id=given.config["configurable"]["thread_id"],
            state=given.context,
        )
        event = importlib.import_module("google.adk.events").Event
        for content in _contents(self._types, self._history):
            is_users = content.role == "user" and content.parts[0].text is not None
            author = "user" if is_users else runner.agent.name
            await service.append_event(session, event(author=author, content=content))
        return session

    def _parts(self, given: AgentInput) -> list[Any]:
        part = self._types.Part
        if self._confirmations:
            answer = {"name": _CONFIRMATION, "response": {"confirmed": given.approves}}
            return [part(function_response=answer | {"id": c.id}) for c in self._confirmations]
        files = (part.from_bytes(data=f.data, mime_type=f.content_type) for f in given.files)
        return [part(text=given.text), *files]

    def _structured_output(self, events: list[Any]) -> Any:
        """An agent with an `output_schema` gives its output as JSON text."""
        find = getattr(self._runner.agent, "find_agent", lambda name: None)
        if not events or getattr(find(events[-1].author), "output_schema", None) is None:
            return None
        parts = events[-1].content.parts or ()
        return parsed("".join(part.text or "" for part in parts if not part.thought).strip())

    def _denials(self, events: list[Any], calls: list[Any]) -> Iterator[dict[str, Any]]:
        arguments = {call.id: call.args for call in calls}
        for result in (each for event in events for each in event.get_function_responses()):
            is_answered_early = result.id in arguments and result.id not in self._adk.dispatched
            is_a_tool = self._adk.gates_tool(result.name) and result.name not in tool_gate.made_up
            if is_answered_early and is_a_tool:
                args = arguments[result.id]
                yield denial("agent", result.name, args, result.id, result.response)


def _without(event: Any, hidden: set[str]) -> Any:
    """Leaves out a request for confirmation, and the notice that a call is waiting for it."""
    parts = [
        part
        for part in event.content.parts or ()
        if not (part.function_response and part.function_response.id in hidden)
        and not (part.function_call and part.function_call.name == _CONFIRMATION)
    ]
    content = event.content.model_copy(update={"parts": parts})
    return event.model_copy(update={"content": content}) if parts else None


def _results_after_calls(events: list[Any]) -> list[Any]:
    """Agents that work side by side, or within a call, put their events between the two."""
    groups: list[list[Any]] = []
    by_call: dict[str, list[Any]] = {}
    for event in events:
        answered = (each.id for each in event.get_function_responses() if each.id in by_call)
        if (call := next(answered, None)) is None:
            groups.append([event])
            by_call |= {each.id: groups[-1] for each in event.get_function_calls()}
        else:
            by_call[call].append(event)
    return [event for group in groups for event in group]


def _contents(types: Any, history: list[Message]) -> Iterator[Any]:
    """A session holds no system messages, so those go to the model by a plugin."""
    names = tool_names_by_id(history)
    for message in history:
        text = text_of(message)
        if message["role"] == "tool":
            result = {"id": message["tool_call_id"], "response": {"result": parsed(text)}}
            part = types.Part(
                function_response=result | {"name": names.get(message["tool_call_id"])}
            )
            yield types.Content(role="user", parts=[part])
        elif message["role"] in ("user", "assistant"):
            parts = [types.Part(text=text)] if text else []
            for call in message.get("tool_calls") or ():
                asked = {"id": call["id"], "name": call["function"]["name"]}
                parts.append(types.Part(function_call=asked | {"args": arguments_of(call)}))
            if parts:
                role = "user" if message["role"] == "user" else "model"
                yield types.Content(role=role, parts=parts)
