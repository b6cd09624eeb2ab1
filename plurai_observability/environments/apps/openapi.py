"""An App whose actions are the operations of an OpenAPI document."""

import importlib.util
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plurai_observability.environments.apps.mcp import MCPApp
from plurai_observability.environments.apps.python import DEFAULT_TIMEOUT_SECONDS
from plurai_observability.environments.checking import wrong
from plurai_observability.util.errors import UsageError, missing_extra
from plurai_observability.util.json import to_jsonable

if TYPE_CHECKING:
    from httpx2 import Response

# The credentials, the rate limit and the server's health are not the Agent's doing.
_NOT_THE_AGENTS = (401, 407, 408, 429)
_SHOWN_CHARACTERS = 2000


class OpenAPIApp(MCPApp):
    """`document` is OpenAPI 3, as a dict or the path of a JSON or YAML file.

    Requests go to `base_url`, never to the document's own servers. GET and HEAD operations are
    read-only, as are those named in `read_only`. `actions` picks the operations to offer.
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
        if not (isinstance(base_url, str) and base_url.lower().startswith(("http://", "https://"))):
            raise wrong("base_url", base_url, "Give a URL that starts with http:// or https://.")
        self._document = _read(document)
        self._response: Response | None = None
        self._in_path: dict[str, list[str]] = {}
        super().__init__(
            base_url,
            name=name or str(self._document["info"].get("title") or self.name),
            actions=actions,
            read_only=read_only,
            live=live,
            headers=headers,
            timeout_seconds=timeout_seconds,
        )

    def _transport(self) -> Any:
        import httpx2
        from fastmcp import FastMCP

        client = httpx2.AsyncClient(
            base_url=self._server,
            headers=self._headers,
            # The action's own timeout applies.
            timeout=None,
            event_hooks={"request": [self._sending], "response": [self._received]},
        )
        self._connection.push_async_callback(client.aclose)
        return FastMCP.from_openapi(
            self._document, client, mcp_component_fn=self._describe, validate_output=False
        )

    def _describe(self, route: Any, tool: Any) -> None:
        from mcp.types import ToolAnnotations

        tool.annotations = ToolAnnotations(read_only_hint=route.method in ("GET", "HEAD"))
        names = [each.name for each in route.parameters if each.location == "path"]
        # FastMCP adds the suffix where the body has a field of the same name.
        offered = tool.parameters.get("properties", {})
        self._in_path[tool.name] = [f"{n}__path" if f"{n}__path" in offered else n for n in names]

    async def _sending(self, _: object) -> None:
        self._sent = True

    async def _received(self, response: "Response") -> None:
        await response.aread()
        self._response = response

    def _call(self, tool: str, arguments: dict[str, Any]) -> Any:
        """Shows the server's own body, which FastMCP would wrap or reword."""
        for name in self._in_path[tool]:
            # The path would be another operation's, which may not be on offer.
            if arguments.get(name) in ("", []):
                raise ValueError(f"Invalid arguments. {name}: It cannot be empty.")
        self._sent, self._response = False, None
        try:
            super()._call(tool, arguments)
        except ValueError as error:
            if not self._sent:
                raise
            if self._response is None:
                raise ConnectionError(f"{self._server} gave no answer. {error}") from None
        assert self._response is not None
        return _shown(self._response)


def _shown(response: "Response") -> str:
    if response.is_success:
        binary = b"\0" in response.content
        return f"[{len(response.content):,} bytes of binary data]" if binary else response.text
    text = f"HTTP {response.status_code} {response.text[:_SHOWN_CHARACTERS]}".strip()
    if response.is_client_error and response.status_code not in _NOT_THE_AGENTS:
        raise ValueError(text)
    raise RuntimeError(f"The server answered {text}")


def _read(document: str | os.PathLike[str] | Mapping[str, Any]) -> dict[str, Any]:
    label = "The document" if isinstance(document, Mapping) else os.fspath(document)
    # Cleaning turns YAML's dates, and status codes written as numbers, into JSON's text.
    data = to_jsonable(document if isinstance(document, Mapping) else _parse(Path(document)))
    if not (isinstance(data, dict) and str(data.get("openapi")).startswith("3.")):
        raise UsageError(
            f"{label} is not OpenAPI 3: it has no `openapi: 3.x`. Convert a Swagger 2 file first."
        )
    if not isinstance(data.get("info"), dict):
        raise UsageError(f"{label} has no `info`. Add one, with a title and a version.")
    return data


def _parse(path: Path) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".json":
            return json.loads(content)
        return YAML(typ="safe", pure=True).load(content)
    except (OSError, ValueError, YAMLError) as error:
        raise UsageError(
            f"{path} cannot be read: {error}. Name an OpenAPI file in JSON or YAML, as UTF-8."
        ) from None
