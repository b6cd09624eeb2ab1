"""Holds a vendor's SDK to the bridge's rules: a known version, deadlines, and bounded answers."""

import io
import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from plurai_observability.bridge.deadlines import request_timeout
from plurai_observability.bridge.errors import SendError
from plurai_observability.bridge.sink.http import LARGEST_ANSWER, HttpClient
from plurai_observability.util.errors import UsageError

if TYPE_CHECKING:
    import httpx
    import requests

_TRANSFER_HEADERS = ("accept-encoding", "content-encoding", "content-length", "transfer-encoding")


def sdk_is_at_least(distribution: str, oldest: str) -> bool:
    return _numbers(version(distribution)) >= _numbers(oldest)


def require_sdk(distribution: str, oldest: str) -> None:
    """Raises `UsageError` if the installed version is older than the oldest that is tested."""
    if not sdk_is_at_least(distribution, oldest):
        raise UsageError(
            f"{distribution} {version(distribution)} is installed, and its sink needs {oldest} "
            f"or later. Upgrade it: pip install '{distribution}>={oldest}'"
        )


def httpx_client(http: HttpClient, **options: Any) -> "httpx.Client":
    """For an SDK built on httpx. Its requests go through `http`, and fail with `SendError`."""
    import httpx

    class Transport(httpx.BaseTransport):
        def handle_request(self, request: httpx.Request) -> httpx.Response:
            answer = http.request(
                request.method,
                str(request.url),
                headers=_content_headers(request.headers),
                content=request.read(),
            )
            return httpx.Response(
                answer.status_code, headers=_content_headers(answer.headers), content=answer.content
            )

    return httpx.Client(transport=Transport(), **options)


def requests_session() -> "requests.Session":
    """For an SDK built on requests. It follows no redirect, and fails with `SendError`.

    It does not go through `HttpClient`, so that the variables of requests, such as
    REQUESTS_CA_BUNDLE, work as they do for the SDK's other users.
    """
    import requests

    class Session(requests.Session):
        def __init__(self) -> None:
            super().__init__()
            # With no auth of its own, a session puts a password from ~/.netrc in place of the key.
            self.auth = lambda request: request
            self.hooks["response"].append(_read_within_limit)
            self._settings_by_host: dict[str, Any] = {}

        def merge_environment_settings(self, url: Any, *args: Any, **options: Any) -> Any:
            """Once for each host, since looking for proxies costs more than a request does."""
            if (host := urlsplit(url).netloc) not in self._settings_by_host:
                found = super().merge_environment_settings(url, *args, **options)
                self._settings_by_host[host] = found
            return self._settings_by_host[host]

        def request(self, *args: Any, **options: Any) -> requests.Response:
            options |= {"timeout": request_timeout(), "allow_redirects": False}
            try:
                response = super().request(*args, **options)
            except requests.RequestException as error:
                raise SendError.from_exception(error) from error
            if response.status_code >= 300:
                raise SendError.from_status(response.status_code, response.text, response.headers)
            if response.content.lstrip()[:1] not in (b"{", b"[", b""):
                reason = f"not an answer of the platform's API: {response.text}"
                raise SendError.from_status(response.status_code, reason)
            return response

    return Session()


def _read_within_limit(response: "requests.Response", **_: object) -> None:
    """Runs before requests reads the body, which it would do without any limit."""
    body = io.BytesIO()
    for chunk in response.raw.stream(2**16, decode_content=True):
        body.write(chunk)
        if body.tell() > LARGEST_ANSWER:
            response.close()
            raise SendError(f"the answer is over the limit of {LARGEST_ANSWER / 1e6:g} MB")
    body.seek(0)
    response.raw = body


def _content_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _TRANSFER_HEADERS}


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)[:3]]
