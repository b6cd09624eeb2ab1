"""Refuses and logs every connection that would leave this machine.

The test suite puts this folder on PYTHONPATH, so it covers each Python process that a test starts.
"""

import os
import sys

LOG_VARIABLE = "PLURAI_TEST_CONNECTION_LOG"
_WATCHED = {"socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"}


def outside_host(event, args):
    """The host that an audited socket call names, unless it is loopback."""
    if event in ("socket.connect", "socket.sendto"):
        host = args[1][0] if isinstance(args[1], tuple) else None
    else:
        host = args[0]
    host = host.decode() if isinstance(host, bytes) else host
    if not isinstance(host, str) or host in ("", "localhost", "::1") or host.startswith("127."):
        return None
    return host


def install(log):
    def refuse_outside_connections(event, args):
        if event in _WATCHED and (host := outside_host(event, args)):
            with open(log, "a", encoding="utf-8") as file:
                file.write(f"{host} from {sys.argv}\n")
            raise OSError(f"Tests may connect to loopback only, not to {host}.")

    sys.addaudithook(refuse_outside_connections)


if __name__ == "sitecustomize" and LOG_VARIABLE in os.environ:
    install(os.environ[LOG_VARIABLE])
