"""Plain HTTP for sinks: on time, no redirects, no retries, and every failure a `SendError`."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from plurai_observability.bridge.deadlines import request_timeout
from plurai_observability.bridge.errors import SendError
from plurai_observability.util.version import __version__

if TYPE_CHECKING:
    import ssl

    import httpx2

LARGEST_ANSWER = 64_000_000
"""The most bytes that are read of one answer, after it is decompressed."""
_TRANSFER_HEADERS = (b"content-encoding", b"content-length", b"transfer-encoding")


class HttpClient:
    def __init__(self, tls: "Callable[[], ssl.SSLContext] | None" = None) -> None:
        """`tls` is called before the first request, for a sink with certificates of its own."""
        self._tls = tls
        self._client: httpx2.Client | None = None
        self._process = 0

    def request(self, method: str, url: str, **options: Any) -> "httpx2.Response":
        """A 2xx response that is not a web page. `options` are those of `httpx2.request`."""
        client, timeout = self._connected(), request_timeout()
        try:
            with client.stream(method, url, timeout=timeout, **options) as answer:
                response = _read_within_limit(answer)
        except SendError:
            raise
        except Exception as error:
            raise SendError.from_exception(error) from error
        if not response.is_success:
            raise SendError.from_status(response.status_code, response.text, response.headers)
        if "html" in response.headers.get("content-type", ""):
            raise unexpected_answer(response)
        return response

    def json(self, method: str, url: str, **options: Any) -> Any:
        """The decoded body of a 2xx response."""
        response = self.request(method, url, **options)
        try:
            return response.json()
        except ValueError:
            raise unexpected_answer(response) from None

    def _connected(self) -> "httpx2.Client":
        # A forked child must not talk over its parent's connections.
        if self._client is None or self._process != os.getpid():
            import httpx2

            self._client = httpx2.Client(
                headers={"user-agent": f"plurai-observability/{__version__}"},
                verify=self._tls() if self._tls else True,
            )
            self._process = os.getpid()
        return self._client

    def _close(self) -> None:
        client, self._client = self._client, None
        if client and self._process == os.getpid():
            client.close()


def _read_within_limit(answer: "httpx2.Response") -> "httpx2.Response":
    import httpx2

    body = bytearray()
    for chunk in answer.iter_bytes():
        body += chunk
        if len(body) > LARGEST_ANSWER:
            limit = f"{LARGEST_ANSWER / 1e6:g} MB"
            raise SendError(f"the platform's answer is over the limit of {limit}")
    return httpx2.Response(
        answer.status_code,
        headers=[pair for pair in answer.headers.raw if pair[0].lower() not in _TRANSFER_HEADERS],
        content=bytes(body),
        request=answer.request,
    )


def unexpected_answer(response: "httpx2.Response") -> SendError:
    return SendError.from_status(
        response.status_code, f"not an answer of the platform's API: {response.text}"
    )


Row = TypeVar("Row")


def send_in_parts(
    rows: Sequence[Row], send: Callable[[Sequence[Row]], object], *, most: int = 1000
) -> None:
    """Sends rows in parts of at most `most`, and halves a part that is too large.

    `too_large` is raised only for a single row, so that values are cut only when they must be.
    """
    for first in range(0, len(rows), most):
        part = rows[first : first + most]
        try:
            send(part)
        except SendError as error:
            if error.kind != "too_large" or len(part) == 1:
                raise
            send_in_parts(part, send, most=(len(part) + 1) // 2)
