"""Requests through the SDK's synchronous client.

Its ingestion methods return normally after a failure, and its other methods take no timeout, so
everything goes through `request_with_retries`, with one attempt.
"""

import inspect
import json
import secrets
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any, Literal

from plurai_langsmith.config import LangSmithSinkConfig
from plurai_observability.bridge import SendError, requests_session, to_text

if TYPE_CHECKING:
    from langsmith import Client

Method = Literal["GET", "POST", "PATCH"]
Json = dict[str, Any]
PAGE_SIZE = 100


class Api:
    def __init__(self, config: LangSmithSinkConfig) -> None:
        self._config = config
        self._client: Client | None = None

    def get(self, path: str, **query: Any) -> list[Json]:
        """One page of a listing."""
        found = self._request("GET", path, params=query)
        if not isinstance(found, list):
            raise _unexpected(200, to_text(found))
        return found

    def every_page(self, path: str, **query: Any) -> Iterator[Json]:
        for offset in count(0, PAGE_SIZE):
            page = self.get(path, **query, limit=PAGE_SIZE, offset=offset)
            yield from page
            if len(page) < PAGE_SIZE:
                return

    def send(self, method: Method, path: str, body: Json, *, expect: int | None = None) -> Any:
        return self._request(method, path, expect, data=to_text(body).encode())

    def send_parts(
        self, method: Method, path: str, parts: Iterable[tuple[str, Any]], *, expect: int | None
    ) -> Any:
        """A multipart form of JSON values, each of which must declare its length."""
        boundary, body = secrets.token_hex(16), []
        for name, value in parts:
            content = to_text(value)
            body.append(
                f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"\r\n'
                f"Content-Type: application/json\r\nContent-Length: {len(content.encode())}\r\n\r\n"
                f"{content}\r\n"
            )
        return self._request(
            method,
            path,
            expect,
            data=f"{''.join(body)}--{boundary}--\r\n".encode(),
            headers={"Content-Type": f"multipart/form-data; boundary={boundary}"},
        )

    def named(self, path: str, name: str) -> Json | None:
        """The dataset or project of that name."""
        return next(iter(self.get(path, name=name, limit=1)), None)

    def named_or_new(self, path: str, body: Json) -> Json:
        if found := self.named(path, body["name"]):
            return found
        try:
            return dict(self.send("POST", path, body))
        except SendError as error:
            # Another run may have made it a moment ago.
            if error.kind == "duplicate" and (found := self.named(path, body["name"])):
                return found
            raise

    def platform_path(self, path: str) -> str:
        return f"{'' if self._config.endpoint.endswith('/v1') else '/v1'}/platform{path}"

    def close(self) -> None:
        if client := self._client:
            self._client = None
            # Early versions of the client have no `close`.
            getattr(client, "close", client.session.close)()

    def _request(self, method: Method, path: str, expect: int | None = None, **options: Any) -> Any:
        client = self._client = self._client or _connect(self._config)
        try:
            response = client.request_with_retries(method, path, **options)
        except Exception as error:
            # The SDK's own words for a lost connection quote part of the key.
            raise self._explained(SendError.from_exception(error.__cause__ or error)) from None
        status = response.status_code
        if status != (expect or status):
            raise _unexpected(status, response.text)
        try:
            return json.loads(response.content or "{}")
        except ValueError:
            raise _unexpected(status, response.text) from None

    def _explained(self, error: SendError) -> SendError:
        if "org_scoped_key_requires_workspace" not in str(error):
            return error
        variable = self._config.variable("workspace_id")
        reason = f"HTTP 403: the key belongs to a whole organization, so {variable} must be set"
        return SendError(reason, "unauthorized", status=error.status)


def _connect(config: LangSmithSinkConfig) -> "Client":
    from langsmith import Client
    from urllib3.util import Retry

    options: Json = {
        "session": requests_session(),
        "api_url": config.endpoint,
        "api_key": config.api_key.get_secret_value(),
        # With None, the SDK would take the workspace of whichever profile is logged in.
        "workspace_id": config.workspace_id or "",
        "retry_config": Retry(0, read=False),
        "auto_batch_tracing": False,
        "tracing_sampling_rate": 1,
    }
    # OpenTelemetry's modes install a global tracer provider. Versions name the switch differently.
    accepted = inspect.signature(Client).parameters
    if "tracing_mode" in accepted:
        options["tracing_mode"] = "langsmith"
    else:
        options["otel_enabled"] = False
    if "disable_prompt_cache" in accepted:
        options["disable_prompt_cache"] = True
    return Client(**options)


def _unexpected(status: int, body: str) -> SendError:
    return SendError.from_status(status, f"not an answer of LangSmith's API: {body}")


def raise_listed_errors(answer: object) -> None:
    """An accepted batch may still name entries that were turned away."""
    if isinstance(answer, Mapping) and (errors := answer.get("errors")):
        raise SendError(f"refused in part: {to_text(errors)}", "refused", maybe_stored=True)
