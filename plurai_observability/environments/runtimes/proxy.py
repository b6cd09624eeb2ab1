"""The HTTP proxy that is an isolated Harness's only way out, and leads to the allowed hosts."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import urlsplit

from plurai_observability.environments.runtimes.spec import Runtime

_CHUNK_BYTES = 65536
_REQUEST_LINE = re.compile(r"([A-Z]+) ([!-~]+) (HTTP/1\.[01])")
_REPLACED_HEADERS = ("host:", "connection:", "proxy-")


class _Refused(Exception):
    """Its arguments are the status line's end and the body."""


@contextlib.asynccontextmanager
async def serve_proxy(runtime: Runtime, path: Path) -> AsyncIterator[None]:
    connections: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(_serve(runtime, reader, writer))
        connections.add(task)
        task.add_done_callback(connections.discard)

    server = await asyncio.start_unix_server(accept, path)
    try:
        yield
    finally:
        server.close()
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


async def _serve(
    runtime: Runtime, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    gone = (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError)
    with contextlib.closing(writer), contextlib.suppress(*gone):
        try:
            host, port, request = _read_head(await reader.readuntil(b"\r\n\r\n"))
            far_reader, far_writer = await _connect(runtime, host, port)
        except _Refused as refused:
            status, text = refused.args
            head = f"HTTP/1.1 {status}\r\nContent-Length: {len(text)}\r\nConnection: close"
            writer.write(f"{head}\r\n\r\n{text}".encode())
            return
        with contextlib.closing(far_writer):
            if request is None:
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                far_writer.write(request)
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


def _read_head(head: bytes) -> tuple[str, int, bytes | None]:
    """The host, the port, and what to send there first, which for a tunnel is nothing."""
    first, *headers = head.decode("latin-1").split("\r\n")[:-2]
    malformed = _Refused("400 Bad Request", "Send CONNECT, or a request for a full http:// URL.")
    if not (line := _REQUEST_LINE.fullmatch(first)):
        raise malformed
    method, target, version = line.groups()
    try:
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = url.hostname, url.port
    except ValueError:
        raise malformed from None
    if not host or url.scheme != ("" if method == "CONNECT" else "http"):
        raise malformed
    if method == "CONNECT":
        return host, port or 443, None
    lines = [
        f"{method} {url.path or '/'}{'?' * bool(url.query)}{url.query} {version}",
        f"Host: {url.netloc.rpartition('@')[2]}",
        # The client would otherwise send its next request, for any host, down this connection.
        "Connection: close",
        *(header for header in headers if not header.lower().startswith(_REPLACED_HEADERS)),
    ]
    return host, port or 80, "\r\n".join([*lines, "", ""]).encode("latin-1")


async def _connect(
    runtime: Runtime, host: str, port: int
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if not runtime.allows(host, port):
        raise _Refused("403 Forbidden", f"{host}:{port} is not in the Runtime's allowed_hosts.")
    try:
        return await asyncio.open_connection(host, port)
    except (OSError, UnicodeError):
        raise _Refused("502 Bad Gateway", f"{host}:{port} cannot be reached.") from None


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(_CHUNK_BYTES):
            target.write(data)
            await target.drain()
        target.write_eof()
    except OSError:
        target.close()
