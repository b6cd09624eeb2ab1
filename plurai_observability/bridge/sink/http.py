"""Plain HTTP for sinks: on time, no redirects, no retries, and every failure a `SendError`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from plurai_observability.bridge.deadlines import request_timeout
from plurai_observability.bridge.errors import SendError
from plurai_observability.util.version import __version__

if TYPE_CHECKING:
    import httpx2


class HttpClient:
    def __init__(self) -> None:
        self._client: httpx2.Client | None = None

    def request(self, method: str, url: str, **options: Any) -> "httpx2.Response":
        """A 2xx response that is not a web page. `options` are those of `httpx2.request`."""
        if self._client is None:
            import httpx2

            agent = f"plurai-observability/{__version__}"
            self._client = httpx2.Client(headers={"user-agent": agent})
        timeout = request_timeout()
        try:
            response = self._client.request(method, url, timeout=timeout, **options)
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

    def _close(self) -> None:
        if client := self._client:
            self._client = None
            client.close()


def unexpected_answer(response: "httpx2.Response") -> SendError:
    return SendError.from_status(
        response.status_code, f"not an answer of the platform's API: {response.text}"
    )


Row = TypeVar("Row")


def send_in_parts(
    rows: Sequence[Row], send: Callable[[Sequence[Row]], object], *, most: int = 1000
) -> None:
    """Halves a part that is too large. Only a single row raises that, so that only it is cut."""
    for first in range(0, len(rows), most):
        part = rows[first : first + most]
        try:
            send(part)
        except SendError as error:
            if error.kind != "too_large" or len(part) == 1:
                raise
            send_in_parts(part, send, most=(len(part) + 1) // 2)
