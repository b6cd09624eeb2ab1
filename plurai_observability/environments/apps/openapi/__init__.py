"""An App whose actions are the operations of an OpenAPI document."""

import importlib.metadata
import importlib.util
import logging
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from pydantic import ValidationError

from plurai_observability.environments.apps.mcp import MCPApp
from plurai_observability.environments.apps.openapi import forms
from plurai_observability.environments.apps.openapi.bundle import (
    FORM_KEY,
    bundle_document,
    only_operation,
    operations_of,
)
from plurai_observability.environments.apps.openapi.files import DocumentFiles
from plurai_observability.environments.apps.python import DEFAULT_TIMEOUT_SECONDS, Action
from plurai_observability.environments.callables import on_apps_loop
from plurai_observability.environments.checking import wrong
from plurai_observability.environments.run_cache import once_per_run
from plurai_observability.util.errors import UsageError, missing_extra
from plurai_observability.util.json import to_jsonable
from plurai_observability.util.signatures import InvalidArguments
from plurai_observability.util.wording import listed

if TYPE_CHECKING:
    from httpx2 import Request, Response

# The credentials, the rate limit and the server's health are not the Agent's doing.
_NOT_THE_AGENTS = (401, 407, 408, 429)
_SHOWN_CHARACTERS = 2000


class _Document(TypedDict):
    bundled: dict[str, Any]
    files: list[str]


class _Operation(TypedDict):
    path: str
    method: str
    description: str
    parameters: dict[str, Any]
    in_path: list[str]
    """The arguments that become part of the path."""


class OpenAPIApp(MCPApp):
    """`document` is OpenAPI 3, as a dict or the path of a JSON or YAML file.

    Requests go to `base_url`, never to the document's own servers. GET and HEAD operations are
    read-only, as are those named in `read_only`. `actions` picks the operations to offer.

    A run reads the document and lists its operations once. A trial then has FastMCP prepare only
    the operations that are called, so a large document costs it little more than a small one.
    """

    def __init__(
        self,
        document: str | os.PathLike[str] | Mapping[str, Any],
        *,
        base_url: str,
        name: str | None = None,
        actions: Sequence[str] | None = None,
        read_only: Sequence[str] = (),
        live: bool = True,
        headers: Mapping[str, str] | None = None,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        if importlib.util.find_spec("fastmcp") is None:
            raise missing_extra(type(self).__name__, "apps")
        if importlib.metadata.version("mcp").startswith("1."):
            # FastMCP 3 sends a request that lacks a path's argument, and drops some of a body's.
            raise UsageError(
                "OpenAPIApp needs fastmcp 4 and mcp 2, and mcp 1 is installed. Upgrade with: pip "
                'install "fastmcp>=4.2". If the agent needs mcp 1, serve the API as an MCP server '
                "from another environment, and use MCPApp."
            )
        if not (isinstance(base_url, str) and base_url.lower().startswith(("http://", "https://"))):
            raise wrong("base_url", base_url, "Give a URL that starts with http:// or https://.")
        if isinstance(document, Mapping):
            self._document = _read(document)
            self._key: object = self._document["bundled"]
        elif isinstance(document, str | os.PathLike):
            self._key = os.path.abspath(document)
            self._document = once_per_run(["document", self._key], partial(_read, Path(document)))
        else:
            raise wrong("The OpenAPI document", document, "Give a file's path, or a dict.")
        self._operations: dict[str, _Operation] = {}
        self._clients: dict[str, tuple[Any, str]] = {}
        """For each operation called so far, a client of its own server and the tool's name."""
        self._form: dict[str, Any] | None = None
        self._sent = False
        self._response: Response | None = None
        super().__init__(
            base_url,
            name=name or self._document["bundled"]["info"]["title"] or self.name,
            actions=actions,
            read_only=read_only,
            live=live,
            headers=headers,
            timeout_seconds=timeout_seconds,
        )

    def _files(self) -> list[str]:
        return self._document["files"]

    def _server_actions(self) -> list[Action]:
        # Imported now, so that the time does not count against the first action.
        importlib.import_module("fastmcp.server.providers.openapi")
        importlib.import_module("fastmcp.client")
        self._http = self._http_client()
        self._connection.push_async_callback(self._http.aclose)
        self._clients = {}
        key = ["operations", self._key, self._offered]
        self._operations = once_per_run(key, self._list_operations)
        return [
            Action(
                name=name,
                description=operation["description"],
                parameters=operation["parameters"],
                read_only=operation["method"] in ("get", "head"),
                timeout_seconds=self._timeout_seconds,
                run=partial(self._call, name),
            )
            for name, operation in self._operations.items()
        ]

    def _list_operations(self) -> dict[str, _Operation]:
        from fastmcp.utilities.json_schema import dereference_refs

        document, tools = self._document["bundled"], []
        # FastMCP would log each way in which a mistake might have been meant, over many pages.
        logging.getLogger("fastmcp.utilities.openapi.parser").setLevel(logging.CRITICAL)
        try:
            self._mcp_server(document, mcp_component_fn=lambda *pair: tools.append(pair))
        except ValueError as error:
            if not isinstance(error.__cause__, ValidationError):
                raise
            raise UsageError(
                f"The document of the App {self.name!r} is not valid OpenAPI "
                f"{document['openapi']}. {_innermost_mistake(error.__cause__)} Correct that."
            ) from None
        operations = {}
        for route, tool in tools:
            names = [each.name for each in route.parameters if each.location == "path"]
            arguments = tool.parameters.get("properties", {})
            offered = self._offered is None or tool.name in self._offered
            operations[tool.name] = _Operation(
                path=route.path,
                method=route.method.lower(),
                description=tool.description or "",
                parameters=to_jsonable(dereference_refs(tool.parameters)) if offered else {},
                # FastMCP adds the suffix where the body has a field of the same name.
                in_path=[f"{n}__path" if f"{n}__path" in arguments else n for n in names],
            )
        found = {(each["path"], each["method"]) for each in operations.values()}
        lost = [f"{m.upper()} {p}" for p, m in operations_of(document) if (p, m) not in found]
        if lost and self._offered is None:
            raise UsageError(
                f"The App {self.name!r} cannot make an action of {listed(lost)}. "
                "Correct the document, or name the other operations in actions=[...]."
            )
        return operations

    def _mcp_server(self, document: dict[str, Any], **options: Any) -> Any:
        from fastmcp import FastMCP

        return FastMCP.from_openapi(document, self._http, validate_output=False, **options)

    def _http_client(self) -> Any:
        import httpx2

        app = self

        class Client(httpx2.AsyncClient):
            async def send(self, request: "Request", **options: Any) -> "Response":
                if app._form and request.content:
                    request = forms.as_form(request, **app._form)
                app._sent = True
                app._response = await super().send(request, **options)
                return app._response

        # The action's own timeout applies.
        return Client(base_url=self._server, headers=self._headers, timeout=None)

    def _call(self, tool: str, arguments: dict[str, Any]) -> Any:
        """Shows the server's own body, which FastMCP would wrap or reword."""
        operation, document = self._operations[tool], self._document["bundled"]
        for name in operation["in_path"]:
            # The path would be another operation's, which may not be on offer.
            if arguments.get(name) in ("", []):
                raise InvalidArguments(f"Invalid arguments. {name}: It cannot be empty.")
        path, method = operation["path"], operation["method"]
        if tool not in self._clients:
            self._clients[tool] = self._connect_operation(path, method)
        self._client, name = self._clients[tool]
        self._form = document["paths"][path][method].get(FORM_KEY)
        self._sent, self._response = False, None
        try:
            super()._call(name, arguments)
        except ValueError as error:
            if not self._sent:
                raise InvalidArguments(str(error)) from None
            if self._response is None:
                raise ConnectionError(f"{self._server} gave no answer. {error}") from None
        assert self._response is not None
        return _shown(self._response)

    def _connect_operation(self, path: str, method: str) -> tuple[Any, str]:
        try:
            server = self._mcp_server(only_operation(self._document["bundled"], path, method))
            (tool,) = on_apps_loop(self._connect(server))
        except ValueError as error:
            # A ValueError would reach the Agent as feedback on its arguments.
            raise RuntimeError(f"{method.upper()} {path} cannot be prepared: {error}") from error
        return self._client, tool.name


def _innermost_mistake(error: ValidationError) -> str:
    """Most objects may also be a `$ref`, so the errors that are nearer the top only say so."""
    own = [each for each in error.errors() if "Reference" not in each["loc"]]
    mistake = max(own or error.errors(), key=lambda each: len(each["loc"]))
    place = ".".join(map(str, mistake["loc"]))
    return f"At {place}: {mistake['msg']}, and is {mistake['input']!r:.100}."


def _shown(response: "Response") -> str:
    if response.is_success:
        binary = b"\0" in response.content
        return f"[{len(response.content):,} bytes of binary data]" if binary else response.text
    text = f"HTTP {response.status_code} {response.text[:_SHOWN_CHARACTERS]}".strip()
    if response.is_client_error and response.status_code not in _NOT_THE_AGENTS:
        raise ValueError(text)
    raise RuntimeError(f"The server answered {text}")


def _read(document: Path | Mapping[str, Any]) -> _Document:
    files = DocumentFiles(document)
    return _Document(bundled=bundle_document(files), files=[str(path) for path in files.paths])
