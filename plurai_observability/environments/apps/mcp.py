"""An App whose actions are the tools of an MCP server."""

import importlib.util
import logging
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from plurai_observability.environments.apps.python import (
    DEFAULT_TIMEOUT_SECONDS,
    Action,
    App,
    State,
)
from plurai_observability.environments.callables import on_apps_loop
from plurai_observability.environments.checking import (
    list_of,
    require_flag,
    require_one_of,
    require_positive,
    wrong,
)
from plurai_observability.records.redaction import secrets_in
from plurai_observability.util.errors import UsageError, missing_extra
from plurai_observability.util.signatures import InvalidArguments

if TYPE_CHECKING:
    from fastmcp import FastMCP
    from mcp.types import CallToolResult, Tool

_INVALID_PARAMS = -32602
# The MCP client gives a server a process group of its own, which the end of a trial would miss.
# This ends that group once the process that started it has gone.
_STOP_WITH_PARENT = (
    "(while kill -0 $PPID && kill -0 $$; do sleep 1; done; kill -9 -$$) </dev/null >/dev/null 2>&1 "
    '& exec "$@"'
)


def is_fastmcp(value: object) -> bool:
    # Pydantic AI installs only FastMCP's client, where asking for the server's class fails.
    return "fastmcp.server.server" in sys.modules and isinstance(
        value, sys.modules["fastmcp"].FastMCP
    )


class MCPApp(App[State]):
    """`server` is a FastMCP object, a command that speaks MCP over stdio, or a URL.

    Each trial gets its own copy of an object or a command. A URL is shared, so it is `live`.
    `actions` picks the tools to offer. `read_only` names tools that lack a `readOnlyHint`.
    """

    def __init__(
        self,
        server: "FastMCP[Any] | str | Sequence[str | os.PathLike[str]]",
        *,
        name: str | None = None,
        actions: Sequence[str] | None = None,
        read_only: Sequence[str] = (),
        live: bool | None = None,
        headers: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        if importlib.util.find_spec("fastmcp") is None:
            raise missing_extra(type(self).__name__, "apps")
        self._server: Any = server
        self._is_url = isinstance(server, str) and server.lower().startswith(("http:", "https:"))
        if not (self._is_url or is_fastmcp(server)):
            self._server = _command(server)
        self.name = name or (is_fastmcp(server) and _given_name(server)) or self.name
        self.live = self._is_url if live is None else live
        require_flag("live", self.live)
        require_positive("timeout_seconds", timeout_seconds)
        self._offered = None if actions is None else list_of("actions", actions, str)
        self._read_only = list_of("read_only", read_only, str)
        self._headers, self._env = dict(headers or {}), dict(env or {})
        self._timeout_seconds = timeout_seconds
        self._connection = AsyncExitStack()
        self._raised: list[BaseException] = []

    def _open(self) -> list[Action]:
        actions = {action.name: action for action in self._server_actions()}
        for name in (*(self._offered or ()), *self._read_only):
            require_one_of(f"An action named for the App {self.name!r}", name, actions)
        for name in self._read_only:
            actions[name].read_only = True
        offered = actions if self._offered is None else self._offered
        return super()._open() + [action for name, action in actions.items() if name in offered]

    def _server_actions(self) -> list[Action]:
        return [
            Action(
                name=tool["name"],
                description=tool["description"] or "",
                parameters=tool["inputSchema"],
                read_only=bool(tool["annotations"] and tool["annotations"]["readOnlyHint"]),
                timeout_seconds=self._timeout_seconds,
                run=partial(self._call, tool["name"]),
            )
            for tool in map(_as_sent, on_apps_loop(self._connect(self._transport())))
        ]

    def _close(self) -> None:
        on_apps_loop(self._connection.aclose())

    def _secrets(self) -> list[str]:
        return [*header_secrets(self._headers), *secrets_in(self._env)]

    async def _connect(self, transport: Any) -> "list[Tool]":
        """Connects `_client`, through which `_call` goes, and lists the server's tools."""
        from fastmcp import Client

        self._client = await self._connection.enter_async_context(Client(transport))
        return list(await self._client.list_tools())

    def _transport(self) -> Any:
        from fastmcp.client import transports

        if self._is_url:
            over_sse = self._server.rstrip("/").endswith("/sse")
            kind = transports.SSETransport if over_sse else transports.StreamableHttpTransport
            return kind(self._server, headers=self._headers)
        if is_fastmcp(self._server):
            self._server.add_middleware(_error_recorder(self._raised))
            return self._server
        if not shutil.which(self._server[0], path=self._env.get("PATH")):
            raise UsageError(
                f"The App {self.name!r} runs {self._server[0]!r}, and there is no such program. "
                "Install it, or give its full path. Run a Python file with [sys.executable, path]."
            )
        wrapper = ["/bin/sh", "-c", _STOP_WITH_PARENT, "sh"] if os.name == "posix" else []
        program, *arguments = wrapper + self._server
        return transports.StdioTransport(program, arguments, env=self._env, keep_alive=False)

    def _call(self, tool: str, arguments: dict[str, Any]) -> Any:
        from fastmcp.exceptions import McpError

        self._raised.clear()
        try:
            result = _as_sent(on_apps_loop(self._client.call_tool_mcp(tool, arguments)))
        except McpError as error:
            if error.error.code == _INVALID_PARAMS:
                raise InvalidArguments(error.error.message) from None
            raise
        except ValueError as error:
            # A malformed answer is no feedback for the Agent.
            raise RuntimeError(f"The MCP server's answer cannot be read: {error}") from error
        if result["isError"] and self._raised:
            raise self._raised[-1]
        if result["isError"]:
            raise ValueError(_shown(result) or "The call failed.")
        return _shown(result)


def list_mcp_tools(
    server: str | Sequence[str],
    *,
    headers: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
    timeout_seconds: float = 60,
) -> list[dict[str, Any]]:
    """The `name`, `description` and `parameters` (a JSON Schema) of each tool. It calls none.

    `server` is a URL, or a command that speaks MCP over stdio. Raises UsageError.
    """
    import asyncio

    if importlib.util.find_spec("fastmcp") is None:
        raise missing_extra("Reading an MCP server's tools", "apps")
    from fastmcp import Client

    transport = MCPApp(server, name="MCP server", headers=headers, env=env)._transport()

    async def ask() -> "list[Tool]":
        async with asyncio.timeout(timeout_seconds), Client(transport) as client:
            return list(await client.list_tools())

    try:
        tools = map(_as_sent, asyncio.run(ask()))
    except Exception as error:
        raise UsageError(
            f"The MCP server did not list its tools: {str(error) or type(error).__name__}. "
            "Check its command or its URL."
        ) from None
    return [
        {"name": t["name"], "description": t["description"] or "", "parameters": t["inputSchema"]}
        for t in tools
    ]


def header_secrets(headers: Mapping[str, str]) -> set[str]:
    """The credential in each header that carries one, without a scheme such as `Bearer`."""
    return secrets_in(
        {
            f"{name}_KEY": value.split()[-1]
            for name, value in headers.items()
            if value.strip()
            and any(word in name.lower() for word in ("auth", "key", "token", "secret", "cookie"))
        }
    )


def _given_name(server: Any) -> str | None:
    """FastMCP makes up a name for a server that has none, and another in each process."""
    return None if re.fullmatch(r"FastMCP-[0-9a-f]+", server.name) else str(server.name)


def _command(server: Any) -> list[str]:
    words = shlex.split(server, posix=os.name == "posix") if isinstance(server, str) else server
    if not (
        isinstance(words, list | tuple)
        and words
        and all(isinstance(word, str | os.PathLike) for word in words)
    ):
        raise wrong("An MCP server", server, "Give a FastMCP object, a command or a URL.")
    return [os.fspath(word) for word in words]


def _as_sent(message: "Tool | CallToolResult") -> dict[str, Any]:
    """Its fields by the protocol's names, since mcp 1 and 2 name their attributes differently."""
    return message.model_dump(by_alias=True)


def _shown(result: dict[str, Any]) -> Any:
    if not result["content"]:
        structured = result["structuredContent"]
        # FastMCP sends a tool's None or empty list in this wrapping, with no text.
        wrapped = isinstance(structured, dict) and list(structured) == ["result"]
        return structured["result"] if wrapped else structured
    return "\n".join(
        block.get("resource", block).get("text", f"[{block['type']}]")
        for block in result["content"]
    )


def _error_recorder(raised: list[BaseException]) -> Any:
    """Keeps what a tool in this process raised, which MCP would flatten into an error's text."""
    from fastmcp.exceptions import ToolError
    from fastmcp.server.middleware import Middleware

    # It would log a traceback for each piece of feedback. A real bug is reported as a fault.
    logging.getLogger("fastmcp.server.server").setLevel(logging.CRITICAL)

    class ErrorRecorder(Middleware):
        async def on_call_tool(self, context: Any, call_next: Any) -> Any:
            try:
                return await call_next(context)
            except ToolError as error:
                if error.__cause__ is not None and _made_by_fastmcp(error):
                    raised.append(error.__cause__)
                raise

    return ErrorRecorder()


def _made_by_fastmcp(error: BaseException) -> bool:
    """False for a ToolError that the tool raised on purpose, whatever caused it."""
    frames = error.__traceback__
    while frames and frames.tb_next:
        frames = frames.tb_next
    return bool(frames and frames.tb_frame.f_globals["__name__"].startswith("fastmcp."))
