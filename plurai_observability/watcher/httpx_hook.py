"""Watches httpx and httpx2, which the SDKs of OpenAI, Anthropic, Google and Ollama use."""

import functools
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from typing import Any

from plurai_observability.watcher.calls import (
    CallStopped,
    CannedAnswer,
    WatchedCall,
    begin,
    sending,
)
from plurai_observability.watcher.exports import held_back


def hook(httpx: Any) -> None:
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    @functools.wraps(send)
    def watched_send(client: Any, request: Any, **options: Any) -> Any:
        if canned := held_back(request.method, request.url.path, request.headers):
            return _response(httpx, request, canned)
        if (call := _begin(httpx, request)) is None:
            return send(client, request, **options)
        with sending(call):
            response = _in_place_of(httpx, request, call) or send(client, request, **options)
        if not _finished(call, response):
            _tap(call, response)
        return response

    @functools.wraps(send_async)
    async def watched_send_async(client: Any, request: Any, **options: Any) -> Any:
        if canned := held_back(request.method, request.url.path, request.headers):
            return _response(httpx, request, canned)
        if (call := _begin(httpx, request)) is None:
            return await send_async(client, request, **options)
        with sending(call):
            response = _in_place_of(httpx, request, call)
            response = response or await send_async(client, request, **options)
        if not _finished(call, response):
            _tap_async(call, response)
        return response

    httpx.Client.send, httpx.AsyncClient.send = watched_send, watched_send_async


def _begin(httpx: Any, request: Any) -> WatchedCall | None:
    def body() -> bytes | None:
        try:
            return bytes(request.content)
        except httpx.RequestNotRead:
            return None

    return begin(request.method, request.url.raw_path.decode("latin-1"), body, request.headers)


def _in_place_of(httpx: Any, request: Any, call: WatchedCall) -> Any:
    if call.times_out:
        raise httpx.ReadTimeout("The read operation timed out", request=request)
    if call.canned and call.canned.cut_short:
        # It is given as a stream, to see whether the agent reads past its end.
        stream = httpx.ByteStream(call.canned.body)
        return httpx.Response(
            call.canned.status, headers=call.canned.headers, stream=stream, request=request
        )
    return call.canned and _response(httpx, request, call.canned)


def _response(httpx: Any, request: Any, canned: CannedAnswer) -> Any:
    response = httpx.Response(
        canned.status, headers=canned.headers, content=canned.body, request=request
    )
    response.elapsed = timedelta(0)
    return response


def _finished(call: WatchedCall, response: Any) -> bool:
    """Whether the client has read the whole body already."""
    call.respond(response.status_code, response.headers.get("content-type"))
    if response.is_closed:
        call.finish(response.content)
    return bool(response.is_closed)


def _tap(call: WatchedCall, response: Any) -> None:
    """Every way of reading a decoded body goes through `iter_bytes`."""
    iter_bytes, close = response.iter_bytes, response.close
    # httpx closes the response itself when the body ends or fails, from within a read.
    in_a_read = False

    def tapped(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        nonlocal in_a_read
        pieces = iter_bytes(*args, **kwargs)
        while True:
            in_a_read = True
            try:
                call.feed(piece := next(pieces))
            except StopIteration:
                call.finish()
                return
            except BaseException as error:
                call.fail(error)
                if isinstance(error, CallStopped):
                    close()
                raise
            finally:
                in_a_read = False
            yield piece

    def tapped_close() -> None:
        if not in_a_read:
            call.close()
        close()

    response.iter_bytes, response.close = tapped, tapped_close


def _tap_async(call: WatchedCall, response: Any) -> None:
    iter_bytes, close = response.aiter_bytes, response.aclose
    in_a_read = False

    async def tapped(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
        nonlocal in_a_read
        pieces = iter_bytes(*args, **kwargs)
        while True:
            in_a_read = True
            try:
                call.feed(piece := await anext(pieces))
            except StopAsyncIteration:
                call.finish()
                return
            except BaseException as error:
                call.fail(error)
                if isinstance(error, CallStopped):
                    await close()
                raise
            finally:
                in_a_read = False
            yield piece

    async def tapped_close() -> None:
        if not in_a_read:
            call.close()
        await close()

    response.aiter_bytes, response.aclose = tapped, tapped_close
