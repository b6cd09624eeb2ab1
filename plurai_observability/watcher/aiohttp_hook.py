"""Watches aiohttp, which Google's async client uses where it is installed.

It wraps the private `ClientSession._request`, because every public method returns before the
request is made, and aiohttp's own tracing cannot see a stream or replace an answer.
"""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

from plurai_observability.watcher.calls import CannedAnswer, WatchedCall, begin, sending
from plurai_observability.watcher.exports import held_back

_READS = ("read", "readany", "readline", "readuntil", "readexactly", "readchunk")


def hook(aiohttp: Any) -> None:
    request = aiohttp.ClientSession._request

    async def served(canned: CannedAnswer, options: dict[str, Any]) -> Any:
        """aiohttp has no public way to build a response, so a loopback server gives it one."""
        server = await asyncio.start_server(functools.partial(_serve, canned), "127.0.0.1", 0)
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        async with server, aiohttp.ClientSession(read_bufsize=len(canned.body) + 1) as session:
            response = await request(session, "GET", url)
            await response.content.wait_eof()
        if options.get("raise_for_status") is True:
            response.raise_for_status()
        return response

    @functools.wraps(request)
    async def watched_request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        url = urlsplit(str(str_or_url))
        headers = {**session.headers, **dict(options.get("headers") or {})}
        if canned := held_back(method, url.path, headers):
            return await served(canned, options)
        path = f"/{url.path.lstrip('/')}?{url.query}".removesuffix("?")
        call = begin(method, path, lambda: options.get("json") or options.get("data"), headers)
        if call is None:
            return await request(session, method, str_or_url, **options)
        with sending(call):
            if call.times_out:
                raise aiohttp.ServerTimeoutError("Timeout on reading data from socket")
            try:
                if call.canned:
                    response = await served(call.canned, options)
                else:
                    response = await request(session, method, str_or_url, **options)
            except aiohttp.ClientResponseError as refusal:
                # `raise_for_status` has thrown the body away. The status still says whose it is.
                call.respond(refusal.status, None)
                call.close()
                raise
        call.respond(response.status, response.headers.get("content-type"))
        response.content = _TappedReader(call, response.content)
        for name in ("close", "release"):
            setattr(response, name, _closing(call, getattr(response, name)))
        return response

    aiohttp.ClientSession._request = watched_request


async def _serve(
    canned: CannedAnswer, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    await reader.readuntil(b"\r\n\r\n")
    headers = canned.headers | {"content-length": str(len(canned.body)), "connection": "close"}
    lines = [f"HTTP/1.1 {canned.status} ", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
    writer.write("\r\n".join(lines).encode("latin-1") + canned.body)
    await writer.drain()
    writer.close()


def _closing(call: WatchedCall, close: Callable[[], Any]) -> Callable[[], Any]:
    def tapped_close() -> Any:
        call.close()
        return close()

    return tapped_close


class _TappedReader:
    """Takes the place of a response's `content`, through which its whole body is read."""

    def __init__(self, call: WatchedCall, reader: Any) -> None:
        self._call = call
        self._reader = reader

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._reader, name)
        return functools.partial(self._read, found) if name in _READS else found

    def __aiter__(self) -> AsyncIterator[Any]:
        return self._each(aiter(self._reader))

    def iter_any(self) -> AsyncIterator[Any]:
        return self._each(self._reader.iter_any())

    def iter_chunked(self, size: int) -> AsyncIterator[Any]:
        return self._each(self._reader.iter_chunked(size))

    def iter_chunks(self) -> AsyncIterator[Any]:
        return self._each(self._reader.iter_chunks())

    async def _each(self, pieces: AsyncIterator[Any]) -> AsyncIterator[Any]:
        while (piece := await self._read(anext, pieces, None)) is not None:
            yield piece

    async def _read(self, read: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Any:
        try:
            piece = await read(*args, **kwargs)
            # `readchunk` gives a pair, whose first part is the data.
            self._call.feed((piece[0] if isinstance(piece, tuple) else piece) or b"")
        except BaseException as error:
            self._call.fail(error)
            raise
        if self._reader.at_eof() and not (piece and self._call.is_cut_short):
            self._call.finish()
        return piece
