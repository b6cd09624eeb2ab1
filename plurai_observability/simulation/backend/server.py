"""Serves a backend over HTTP, so that evals stay off the machine that runs the agent."""

import hmac
import json
import socket
from collections.abc import Awaitable, Callable
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from pydantic import ValidationError

from plurai_observability.records.scenarios import Catalog, ScenarioSetup, Scoring, TrialKey
from plurai_observability.simulation.backend import api
from plurai_observability.simulation.backend.protocol import Backend
from plurai_observability.util.errors import UsageError, missing_extra
from plurai_observability.util.json import to_json

try:
    import uvicorn
    from starlette.applications import Starlette
    from starlette.exceptions import HTTPException
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response
    from starlette.routing import Route
except ImportError as error:
    raise missing_extra("plurai serve", "server") from error

_WITHHELD = "The server's log says why. Start plurai serve with --show-expected to see it here."


class BackendServer:
    """Listens from the moment it is built. Raises `UsageError` if it may not, or cannot.

    The reason for a verdict says what was expected, so it goes to `log` and not to the client,
    unless `show_expected` is set.
    """

    def __init__(
        self,
        backend: Backend,
        host: str,
        port: int,
        api_key: str | None,
        *,
        show_expected: bool = False,
        log: Callable[[str], None] = lambda line: None,
    ) -> None:
        if not api_key and not api.is_loopback(host):
            raise UsageError(
                f"Serving on {host!r} lets other machines in, so it needs a key. Set "
                "BACKEND__API_KEY to a long random value, here and where the agent runs."
            )
        config = uvicorn.Config(
            _build_app(backend, api_key, None if show_expected else log),
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=5,
        )
        self._server = uvicorn.Server(config)
        self._socket = _listen(host, port)
        shown_host = f"[{host}]" if ":" in host else host
        self.url = f"http://{shown_host}:{self._socket.getsockname()[1]}"

    def run(self) -> None:
        """Until a signal or `stop` ends it."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Pass another --host or --port; --port 0 picks a free one."
        ) from None
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _build_app(
    backend: Backend, api_key: str | None, log: Callable[[str], None] | None
) -> Starlette:
    """With no `log` to take the reasons for verdicts, they are sent."""
    credential = api.authorization(api_key).encode() if api_key else None

    def endpoint(request_type: type) -> Callable[[Request], Awaitable[Response]]:
        operation = getattr(backend, api.OPERATIONS[request_type])

        async def answer(request: Request) -> Response:
            _admit(request, credential)
            arguments = _parse(await _read_body(request), request_type)
            try:
                result = await operation(**vars(arguments))
            except UsageError as mistake:
                raise HTTPException(api.USAGE_ERROR, str(mistake)) from None
            if log and isinstance(result, Scoring):
                result = _without_reasons(result, arguments.key, log)
            return _json({"result": _without_expected(result)})

        return answer

    async def health(request: Request) -> Response:
        return _json({"result": "ok"})

    async def refusal(request: Request, error: Any) -> Response:
        return _json({"error": error.detail}, error.status_code, error.headers)

    async def failure(request: Request, error: Exception) -> Response:
        # The exception's text could quote an eval, so it goes to the server's log alone.
        message = f"{type(error).__name__} on the server; its log has the traceback."
        # uvicorn drops the connection next, which would cost the client a second attempt.
        return _json({"error": message}, HTTPStatus.INTERNAL_SERVER_ERROR, {"Connection": "close"})

    routes = [
        Route(f"{api.PREFIX}/{name}", endpoint(request_type), methods=["POST"])
        for request_type, name in api.OPERATIONS.items()
    ]
    return Starlette(
        routes=[*routes, Route(f"{api.PREFIX}/health", health)],
        exception_handlers={HTTPException: refusal, Exception: failure},
    )


def _admit(request: Request, credential: bytes | None) -> None:
    if credential:
        given = request.headers.get("authorization", "").encode("latin-1")
        if not hmac.compare_digest(given, credential):
            raise HTTPException(
                HTTPStatus.UNAUTHORIZED,
                "The key is missing or wrong. Set BACKEND__API_KEY to the server's key.",
                {"WWW-Authenticate": "Bearer"},
            )
    # A web page can reach loopback too, as can a proxy that makes it public.
    elif "origin" in request.headers or not api.is_loopback(request.url.hostname or ""):
        raise HTTPException(
            HTTPStatus.FORBIDDEN,
            "Without a key, this server answers only programs that call it by a loopback address. "
            "Set BACKEND__API_KEY on both sides.",
        )


async def _read_body(request: Request) -> bytearray:
    too_large = HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, api.too_large())
    if int(request.headers.get("content-length", 0)) > api.MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > api.MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(HTTPStatus.BAD_REQUEST, "The request ended early.") from None
    return body


def _parse(body: bytearray, request_type: type) -> Any:
    try:
        return api.from_json(request_type, json.loads(body))
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        problem = f"not JSON: {error}"
    raise HTTPException(HTTPStatus.BAD_REQUEST, f"Malformed request: {problem}.")


def _without_expected(result: object) -> object:
    if isinstance(result, Catalog):
        return replace(result, items=[replace(item, expected={}) for item in result.items])
    if isinstance(result, ScenarioSetup):
        return replace(result, item=replace(result.item, expected={}))
    if isinstance(result, Scoring):
        # A judge's prompt holds its criterion.
        return replace(result, model_calls=[replace(c, input=[]) for c in result.model_calls])
    return result


def _without_reasons(scoring: Scoring, key: TrialKey, log: Callable[[str], None]) -> Scoring:
    """An undecided verdict keeps its comment, which says what to repair and not what is right."""
    verdicts = []
    for verdict in scoring.verdicts:
        if verdict.passed is not None and (verdict.comment or verdict.differences):
            outcome = "passed" if verdict.passed else "failed"
            trial = f"{key.scenario_id!r}, trial {key.trial}"
            log(f"{trial}: {verdict.name!r} {outcome}: {verdict.comment!r}")
            comment = "" if verdict.passed else _WITHHELD
            verdicts.append(replace(verdict, comment=comment, differences=[]))
        else:
            verdicts.append(verdict)
    # A judge's answer restates its criterion.
    calls = [replace(call, output={}, reasoning=None) for call in scoring.model_calls]
    return replace(scoring, verdicts=verdicts, model_calls=calls)


def _json(data: object, status: int = HTTPStatus.OK, headers: Any = None) -> Response:
    return Response(to_json(data), status, headers, media_type="application/json")
