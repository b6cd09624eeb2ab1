"""Starts the real Phoenix server, from an environment of its own, on loopback only."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support import REPOSITORY

PHOENIX_PYTHON = REPOSITORY / ".venv-phoenix/bin/python"
_START_SECONDS = 280
# Phoenix's gRPC port ignores PHOENIX_HOST. Reading stdin ends the server with its parent.
_SERVE = """
import gc, os, sys, threading
gc.set_threshold(200_000, 50, 1000)
from grpc.aio._server import Server
bind = Server.add_insecure_port
Server.add_insecure_port = lambda self, address: bind(self, address.replace("[::]", "127.0.0.1"))
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
sys.argv = ["phoenix", "serve"]
from phoenix.server.main import main
main()
"""
_OFFLINE = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "PHOENIX_DISCOVER_CONFIG": "false",
}


@contextmanager
def running_phoenix(folder):
    """Yields the base URL of a server that keeps its data and its log in `folder`."""
    http_port, grpc_port = free_ports(2)
    settings = _OFFLINE | {
        "PHOENIX_PORT": str(http_port),
        "PHOENIX_GRPC_PORT": str(grpc_port),
        "PHOENIX_WORKING_DIR": str(folder),
    }
    url, log = f"http://127.0.0.1:{http_port}", Path(folder, "server.log")
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [PHOENIX_PYTHON, "-c", _SERVE],
            cwd=folder,
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
        ) as server,
    ):
        try:
            wait_until_healthy(server, f"{url}/healthz", log)
            yield url
        finally:
            server.kill()


def wait_until_healthy(server, url, log):
    deadline = time.monotonic() + _START_SECONDS
    while not _answers(url):
        alive = server.poll() is None and time.monotonic() < deadline
        assert alive, f"The server did not start:\n{log.read_text(errors='replace')[-4000:]}"
        time.sleep(0.1)


def _answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]
