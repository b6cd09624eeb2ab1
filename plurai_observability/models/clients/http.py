"""Posts to OpenAI's or Anthropic's API, or to another server that has one of them."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import httpx2

from plurai_observability.models.clients.base import (
    MAX_ANSWER_BYTES,
    PLACEHOLDER_KEY,
    AnswerTooLarge,
    BadStatus,
)
from plurai_observability.models.endpoint import Endpoint
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import dumps, loads
from plurai_observability.util.version import __version__
from plurai_observability.wire.errors import failure_in

_VENDOR_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
# OpenAI's SDK reads these variables, and they decide which account pays.
_OPENAI_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_SHOWN_BYTES = 100


class HttpAnswer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def error(self) -> BadStatus:
        text = self.body.decode(errors="replace")
        return BadStatus(self.status, text, self.headers.get("retry-after", ""))


class HttpApi:
    """Raises UsageError if the endpoint's address or key cannot be used."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._url = _base_url(endpoint)
        self._client = httpx2.AsyncClient(
            headers=_headers(endpoint),
            # A redirect to another host drops `Authorization`, but would keep Anthropic's header.
            follow_redirects=endpoint.provider == "openai",
            # `Model` limits the time and the number of requests.
            timeout=None,
            limits=httpx2.Limits(max_connections=None),
        )

    async def post(
        self,
        path: str,
        content: bytes | str,
        headers: Mapping[str, str] | None = None,
        limit: int = MAX_ANSWER_BYTES,
    ) -> HttpAnswer:
        """Gives the answer whatever its status. Stops reading once it is over `limit` bytes."""
        url = self._url.copy_with(path=f"{self._url.path.rstrip('/')}/{path.lstrip('/')}")
        body = bytearray()
        async with self._client.stream("POST", url, content=content, headers=headers) as response:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > limit:
                    raise AnswerTooLarge(limit)
        return HttpAnswer(response.status_code, response.headers, bytes(body))

    async def post_json(self, path: str, request: dict[str, Any]) -> dict[str, Any]:
        """The body of a successful answer. Raises BadStatus, or ValueError if it is not JSON."""
        answer = await self.post(path, dumps(request))
        if not 200 <= answer.status < 300:
            raise answer.error()
        try:
            response = loads(answer.body)
        except (ValueError, RecursionError):
            response = None
        if not isinstance(response, dict):
            start = answer.body[:_SHOWN_BYTES].decode(errors="replace")
            raise ValueError(f"its answer is not a JSON object, and begins {start!r}")
        # Some gateways send status 200 before the model has answered, and then report its error.
        if failure := failure_in(response):
            raise BadStatus(502 if failure.providers_fault else 400, failure.text)
        return response

    async def aclose(self) -> None:
        await self._client.aclose()


def _base_url(endpoint: Endpoint) -> httpx2.URL:
    vendors = os.environ.get(f"{endpoint.provider.upper()}_BASE_URL")
    try:
        url = httpx2.URL(endpoint.base_url or vendors or _VENDOR_URLS[endpoint.provider])
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError(
            f"{endpoint.setting('base_url')} must be a URL that starts with http:// or https://, "
            "such as http://localhost:8080/v1."
        )
    if endpoint.provider == "anthropic":
        # Anthropic's own address is written without the version, and gateways' often with it.
        return url.copy_with(path=f"{url.path.rstrip('/').removesuffix('/v1')}/v1")
    return url


def _headers(endpoint: Endpoint) -> dict[str, str]:
    variable, setting = f"{endpoint.provider.upper()}_API_KEY", endpoint.setting("api_key")
    fallback = PLACEHOLDER_KEY if endpoint.base_url else os.environ.get(variable)
    if not (key := (endpoint.api_key or fallback or "").strip()):
        raise UsageError(f"{endpoint.model} needs a key. Set {setting} or {variable}.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(
            f"The key of {endpoint.model} holds a line break or a character that no key has. "
            f"Copy it again into {setting} or {variable}."
        )
    headers = {
        "content-type": "application/json",
        "user-agent": f"plurai-observability/{__version__}",
    }
    if endpoint.provider == "anthropic":
        return headers | {"x-api-key": key, "anthropic-version": "2023-06-01"}
    account = {name: os.environ.get(source, "") for name, source in _OPENAI_ACCOUNT.items()}
    headers |= {name: value for name, value in account.items() if value}
    return headers | {"authorization": f"Bearer {key}"}
