"""A session whose world lives in a mock service of another process."""

import http.client
import json
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any
from urllib.parse import urlsplit

from plurai_observability.mocks.errors import Response, fault_from
from plurai_observability.mocks.handlers import MockCall
from plurai_observability.mocks.session import HarnessFault, Session, running_call
from plurai_observability.mocks.world import Row, WorldWriteError
from plurai_observability.records.events import FaultEvent, ToolEvent
from plurai_observability.records.scenarios import Changes, Rows
from plurai_observability.util.json import to_json, to_jsonable

_HEALTH_SECONDS = 10
# A handler may be slow on purpose; the turn's own timeout is what limits it.
_REQUEST_SECONDS = 3600


class MockServiceClient:
    """Talks to a mock service. Raises ConnectionError if it is away, RuntimeError if it refuses."""

    def __init__(self, base_url: str) -> None:
        self.base_url = base_url.rstrip("/")
        self._url = urlsplit(self.base_url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError(f"{base_url!r} is not a URL. Pass the mock service's http:// URL.")

    def health(self) -> dict[str, Any]:
        """`session_id` is that of the trial which the service's process is playing, if any."""
        return dict(self._post("health", timeout=_HEALTH_SECONDS))

    def start_session(
        self,
        session_id: str,
        initial_world_state: Mapping[str, Any],
        agent_context: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        body: dict[str, Any] = {
            "world_state": initial_world_state,
            "agent_context": agent_context or {},
        }
        return dict(self._post("start", session_id=session_id, **body))

    def call_tool(self, session_id: str, tool: str, args: Mapping[str, Any]) -> Response:
        """The mock response, for `mock_result`."""
        return dict(self._post("call", session_id=session_id, tool=tool, args=args))

    def get_full_state(self, session_id: str) -> Rows:
        return dict(self._post("state", session_id=session_id))

    def get_events(self, session_id: str) -> list[dict[str, Any]]:
        return list(self._post("events", session_id=session_id))

    def _post(self, operation: str, timeout: float = _REQUEST_SECONDS, **body: Any) -> Any:
        url = self._url
        secure = url.scheme == "https"
        kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        connection = kind(url.netloc, timeout=timeout)
        try:
            connection.request("POST", f"{url.path}/{operation}", to_json(to_jsonable(body)))
            response = connection.getresponse()
            answer = json.loads(response.read())
            result = answer["result" if response.status == http.HTTPStatus.OK else "error"]
        except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError) as error:
            raise ConnectionError(
                f"No mock service answers at {url.netloc} ({error!r}). Start it, or check the URL."
            ) from error
        finally:
            connection.close()
        if response.status == http.HTTPStatus.CONFLICT:
            raise WorldWriteError(result)
        if response.status != http.HTTPStatus.OK:
            raise RuntimeError(f"The mock service at {url.netloc} refused: {result}")
        return result


@dataclass
class RemoteWorld:
    client: MockServiceClient
    session_id: str

    def post(self, operation: str, **body: Any) -> Any:
        return self.client._post(operation, session_id=self.session_id, **body)

    def get_entity(self, entity_id: str) -> Row | None:
        row: Row | None = self.post("get_entity", entity_id=entity_id)
        return row

    def query(self, entity_type: str, **filters: Any) -> list[Row]:
        return list(self.post("query", entity_type=entity_type, filters=filters))

    def apply(self, changes: Mapping[str, Mapping[str, Any] | None]) -> Changes:
        return dict(self.post("apply", changes=changes))

    def snapshot(self) -> Rows:
        return self.client.get_full_state(self.session_id)

    @property
    def entities(self) -> Mapping[str, Row]:
        return MappingProxyType(self.snapshot())


@dataclass(kw_only=True, eq=False)
class RemoteSession(Session):
    """This process's handlers answer what they can; the service answers the rest."""

    world: RemoteWorld

    def __post_init__(self) -> None:
        self._answered_there: set[int] = set()

    def report(self, fault: FaultEvent) -> None:
        super().report(fault)
        self._tell("fault", fault=fault)

    def _end(self, event: ToolEvent) -> None:
        super()._end(event)
        if id(event) not in self._answered_there:
            self._tell("record", event=event)

    def _without_handler(self, call: MockCall) -> Response:
        self._answered_there.add(id(running_call.get()))
        try:
            response: Response = self.world.post(
                "call", tool=call.tool, args=call.args, call_id=call.call_id, supplied=call.supplied
            )
        except (ConnectionError, RuntimeError) as error:
            return self._broken(call.tool, HarnessFault(str(error)))
        if response["status"] in ("refused", "handler_error"):
            super().report(FaultEvent(owner="harness", message=response["error_message"]))
        return response

    def _tell(self, operation: str, **body: Any) -> None:
        try:
            self.world.post(operation, **body)
        except (ConnectionError, RuntimeError) as error:
            super().report(fault_from(error, "harness"))
