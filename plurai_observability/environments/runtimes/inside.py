"""The first code to run in an isolated Runtime."""

import contextlib
import faulthandler
import io
import os
import socket
import sys
import threading
from pathlib import Path

from plurai_observability.process.channel import Channel
from plurai_observability.process.main import serve

_CHUNK_BYTES = 65536


def main() -> None:
    channel = Channel.from_standard_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    faulthandler.enable(2)
    if len(sys.argv) > 1:
        _serve_proxy_on_a_port(sys.argv[1])
    serve(channel, Path())


def _serve_proxy_on_a_port(path: str) -> None:
    """HTTP clients need a proxy on a port, and the only way out of here is a socket file."""
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    os.environ |= dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), url)

    def accept() -> None:
        while True:
            threading.Thread(target=_relay, args=(listener.accept()[0], path), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _relay(client: socket.socket, path: str) -> None:
    with client, socket.socket(socket.AF_UNIX) as proxy:
        proxy.connect(path)
        sending = threading.Thread(target=_copy, args=(client, proxy), daemon=True)
        sending.start()
        _copy(proxy, client)
        sending.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(_CHUNK_BYTES):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    main()
