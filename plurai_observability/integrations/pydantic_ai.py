"""Pydantic AI.

Private names used: `_run_context`, for the acting agent's name, and `_output`, for output tools.
"""

import dataclasses
import functools
import importlib
import sys
from collections.abc import Collection, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from plurai_observability.integrations.providers import class_names, is_providers_status
from plurai_observability.integrations.refusals import (
    check_keywords,
    denial,
    rejection_message,
    trail_of,
)
from plurai_observability.mocks.adapted import (
    AdaptedConversation,
    AgentInput,
    Attachment,
    approval_request,
    tool_names_by_id,
    with_output,
)
from plurai_observability.mocks.dispatch import called_as, gate_call, setting
from plurai_observability.mocks.gate import is_hand_off
from plurai_observability.mocks.integration import ErrorKind, Integration, Returned
from plurai_observability.mocks.listing import ListedTool, ToolListing
from plurai_observability.records.config import BenchConfig
from plurai_observability.records.events import Message, ToolEvent
from plurai_observability.records.messages import text_of
from plurai_observability.util.json import to_jsonable, to_text
from plurai_observability.util.on_import import after_import

_PACKAGE = ("pydantic_ai",)
_MEANINGS: dict[str, ErrorKind] = {
    "ApprovalRequired": "pause",
    "CallDeferred": "pause",
    "ModelRetry": "tool_error",
    "ToolFailed": "tool_error",
    "UsageLimitExceeded": "step_limit",
}


class PydanticAi(Integration):
    def __init__(self) -> None:
        self._tool_names: set[str] = set()
        self._callable_names: set[str] = set()
        self._dispatched: set[str] = set()
        """The ids of the calls that reached a tool in `_callable_names`."""

    def start(self, config: BenchConfig) -> None:
        after_import("pydantic_ai.toolsets.function", _gate_functions)
        after_import("pydantic_ai.toolsets.combined", self._note_names)
        after_import("pydantic_ai._output", self._gate_outputs)

    def preloaded(self) -> Collection[str]:
        return ("pydantic_ai*", "pydantic_graph", "genai_prices", "griffe", "mcp")

    def is_agent(self, value: object) -> bool:
        return "AbstractAgent" in class_names(value, _PACKAGE)

    async def converse(self, agent: Any, history: list[Message]) -> AdaptedConversation:
        return _Conversation(agent, history, self)

    async def list_tools(self, agent: Any) -> ToolListing:
        ai = importlib.import_module("pydantic_ai")
        # An output function is Pydantic AI's hand-off.
        outputs = agent.output_type if isinstance(agent.output_type, list) else [agent.output_type]
        listing = ToolListing(leads_to=[getattr(each, "output", each) for each in outputs])
        for toolset in agent.toolsets:
            with listing.asking(toolset):
                await _list_toolset(toolset, ai, agent, listing)
        if agent.deps_type not in (type(None), object):
            listing.notes.append(
                "The agent has a deps_type. If anything but its mocked tools reads deps, pass "
                "them: plurai.adapt(agent, deps=...)."
            )
        return listing

    def gates_tool(self, name: str) -> bool:
        return name in self._tool_names

    def current_agent(self) -> str | None:
        find = getattr(sys.modules.get("pydantic_ai._run_context"), "get_current_run_context", None)
        return getattr(getattr(find and find(), "agent", None), "name", None)

    def read_return(self, value: object, seen: Sequence[ToolEvent]) -> Returned | None:
        if "AgentRunResult" not in class_names(value, _PACKAGE):
            return None
        return Returned(_returned(value) | trail_of(self.denials(value)))

    def denials(self, result: Any) -> Iterator[dict[str, Any]]:
        """The calls that a capability of the agent's has answered, or that the run has skipped."""
        parts = [part for message in result.new_messages() for part in message.parts]
        calls = {part.tool_call_id: part for part in parts if part.part_kind == "tool-call"}
        for part in (each for each in parts if each.part_kind == "tool-return"):
            name, call = part.tool_name, calls.get(part.tool_call_id)
            if call and name in self._callable_names and call.tool_call_id not in self._dispatched:
                yield denial("agent", name, call.args, call.tool_call_id, part.content)

    def classify(self, error: BaseException) -> ErrorKind | None:
        names = class_names(error, _PACKAGE)
        if "ModelHTTPError" in names:
            is_providers = is_providers_status(getattr(error, "status_code", 0), error)
            return "provider" if is_providers else "bad_request"
        return next((meaning for name, meaning in _MEANINGS.items() if name in names), None)

    def _gate_outputs(self, module: Any) -> None:
        """An output type needs no line in the bench. An output function may act, as a tool does."""
        get_tools, execute = module.OutputToolset.get_tools, module.execute_output_function

        @functools.wraps(get_tools)
        async def noting_tools(toolset: Any, *args: Any, **kwargs: Any) -> Any:
            tools = await get_tools(toolset, *args, **kwargs)
            self._tool_names.update(tools)
            return tools

        @functools.wraps(execute)
        async def gated_execute(schema: Any, **kwargs: Any) -> Any:
            name = getattr(schema.function, "__name__", "")

            async def call(args: dict[str, Any], context: Any) -> Any:
                real = functools.partial(schema.call, args, context)
                if context.tool_name is None or is_hand_off(name, args):
                    return await real()
                with setting(called_as, None):
                    return await gate_call(
                        name,
                        args,
                        real,
                        model_call_id=context.tool_call_id,
                        supplied={"ctx": context},
                    )

            return await execute(SimpleNamespace(call=call), **kwargs)

        module.OutputToolset.get_tools, module.execute_output_function = noting_tools, gated_execute

    def _note_names(self, module: Any) -> None:
        """An agent combines all its toolsets, so the names here are those that the model sees."""
        kind = module.CombinedToolset
        get_tools, call_tool = kind.get_tools, kind.call_tool

        @functools.wraps(get_tools)
        async def noting_tools(toolset: Any, *args: Any, **kwargs: Any) -> Any:
            tools = await get_tools(toolset, *args, **kwargs)
            self._tool_names.update(name for name, tool in tools.items() if _is_gated(tool))
            self._callable_names.update(
                name
                for name, tool in tools.items()
                if tool.tool_def.kind in ("function", "unapproved")
            )
            return tools

        @functools.wraps(call_tool)
        async def named_call(toolset: Any, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
            self._dispatched.add(ctx.tool_call_id)
            with setting(called_as, called_as.get() or name):
                return await call_tool(toolset, name, tool_args, ctx, tool)

        kind.get_tools, kind.call_tool = noting_tools, named_call


async def _list_toolset(toolset: Any, ai: Any, agent: Any, listing: ToolListing) -> None:
    if "FunctionToolset" in class_names(toolset, _PACKAGE):
        # Read directly, since a tool's `prepare` may hide it from a run that has no deps.
        listing.tools += [
            ListedTool(name, tool.description, tool.function_schema.json_schema, tool.function)
            for name, tool in toolset.tools.items()
        ]
        return
    context = ai.RunContext(deps=None, model=agent.model, usage=ai.RunUsage())
    async with await toolset.for_run(context) as entered:
        ready = await entered.for_run_step(context)
        for name, tool in (await ready.get_tools(context)).items():
            definition = tool.tool_def
            if definition.kind != "external":
                schema = definition.parameters_json_schema
                listing.tools.append(ListedTool(name, definition.description, schema))


def _is_gated(tool: Any) -> bool:
    """A toolset of the user's own runs its tools in its own way, so the model's answer is gated."""
    sources: list[Any] = []
    getattr(tool, "source_toolset", tool.toolset).apply(sources.append)
    return all(
        "FunctionToolset" in class_names(each, _PACKAGE)
        or type(each).__module__.startswith("pydantic_ai.")
        for each in sources
    )


def _gate_functions(module: Any) -> None:
    """This is inside validation, approval and the tool's timeout, so all of them still apply."""
    call_tool = module.FunctionToolset.call_tool

    @functools.wraps(call_tool)
    async def gated_call(toolset: Any, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
        async def call_func(args: dict[str, Any], context: Any) -> Any:
            return await gate_call(
                name,
                args,
                functools.partial(tool.call_func, args, context),
                model_call_id=context.tool_call_id,
                names=[*args, *tool.tool_def.parameters_json_schema.get("properties", ())],
                supplied={"ctx": context},
            )

        gated = dataclasses.replace(tool, call_func=call_func)
        return await call_tool(toolset, name, tool_args, ctx, gated)

    module.FunctionToolset.call_tool = gated_call


class _Conversation:
    def __init__(self, agent: Any, history: list[Message], integration: PydanticAi) -> None:
        self._integration = integration
        self._ai: Any = importlib.import_module("pydantic_ai")
        self._agent = agent
        self._seed = history
        self._history: list[Any] = []
        self._waiting: Any = None

    async def turn(self, given: AgentInput) -> Any:
        ai, keywords = self._ai, dict(given.keywords)
        prompt: str | list[Any] | None = None
        check_keywords(self._agent.run, given, "user_prompt", "message_history")
        if self._seed:
            self._history, self._seed = await self._restored(keywords.get("deps")), []
        rejected = self._waiting.approvals if self._waiting and not given.approves else ()
        if self._waiting is not None:
            message = rejection_message(given)
            approval = ai.ToolDenied(message) if message else given.approves
            keywords["deferred_tool_results"] = ai.DeferredToolResults(
                approvals={call.tool_call_id: approval for call in self._waiting.approvals},
                calls={call.tool_call_id: given.answer for call in self._waiting.calls},
            )
        elif given.files:
            files = (_content(ai, file) for file in given.files)
            prompt = [given.text, *files]
        elif given.payload["messages"]:
            prompt = given.text
        result = await self._agent.run(prompt, message_history=self._history, **keywords)
        self._history = result.all_messages()
        self._waiting = result.output if _is_pause(result.output) else None
        denials = [
            *self._integration.denials(result),
            *(denial("user", call.tool_name, call.args, call.tool_call_id) for call in rejected),
        ]
        return _returned(result) | trail_of(denials)

    async def _restored(self, deps: Any) -> list[Any]:
        """Pydantic AI adds an agent's system prompt only to an empty history."""
        messages = list(_model_messages(self._ai.messages, self._seed))
        seeded = [text_of(each) for each in self._seed if each["role"] == "system"]
        own = await self._agent.system_prompt_parts(deps=deps)
        if parts := [part for part in own if part.content not in seeded]:
            messages.insert(0, self._ai.messages.ModelRequest(parts=parts))
        return messages


def _content(ai: Any, file: Attachment) -> Any:
    """Pydantic AI raises for a type that it does not know, such as JSON, though it is only text."""
    content = ai.BinaryContent(file.data, media_type=file.content_type)
    is_known = content.is_document or content.is_image or content.is_audio or content.is_video
    if is_known or b"\0" in file.data:
        return content
    return ai.BinaryContent(file.data, media_type="text/plain")


def _is_pause(output: object) -> bool:
    return "DeferredToolRequests" in class_names(output, _PACKAGE)


def _returned(result: Any) -> dict[str, Any]:
    if not _is_pause(output := result.output):
        return with_output(_messages_with(result, output), output)
    request = approval_request((c.tool_name, c.args) for c in (*output.approvals, *output.calls))
    # A deferred call waits for its result, which the user's words then are.
    choices = request["choices"] if output.approvals else []
    return {"messages": result.new_messages(), "interrupt": request | {"choices": choices}}


def _messages_with(result: Any, output: Any) -> Any:
    """An output tool's result is a stock phrase, and the output is what the user is shown."""
    try:
        return result.new_messages(output_tool_return_content=to_text(to_jsonable(output)))
    except ValueError:
        # The run ended in text, and not in an output tool.
        messages = result.new_messages()
    if isinstance(output, str) and messages and getattr(messages[-1], "text", output) != output:
        # An output validator or function has rewritten the model's text.
        parts = [part for part in messages[-1].parts if part.part_kind != "text"]
        shown = importlib.import_module("pydantic_ai.messages").TextPart(output)
        return [*messages[:-1], dataclasses.replace(messages[-1], parts=[*parts, shown])]
    return messages


def _model_messages(types: Any, history: list[Message]) -> Iterator[Any]:
    names = tool_names_by_id(history)
    for message in history:
        text = text_of(message)
        if message["role"] == "assistant":
            calls = [
                types.ToolCallPart(c["function"]["name"], c["function"]["arguments"], c["id"])
                for c in message.get("tool_calls") or ()
            ]
            yield types.ModelResponse(parts=[types.TextPart(text), *calls] if text else calls)
        elif message["role"] == "tool":
            call_id = message["tool_call_id"]
            yield types.ModelRequest(
                parts=[types.ToolReturnPart(names.get(call_id, ""), text, call_id)]
            )
        else:
            kind = types.UserPromptPart if message["role"] == "user" else types.SystemPromptPart
            yield types.ModelRequest(parts=[kind(text)])
