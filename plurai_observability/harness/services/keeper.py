"""A program that runs a service, and ends it with all that it started once standard input closes.

The trial's process holds the other end of that pipe, so this works even when that one is killed.
It is run as a file, without this package on the path.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 2


def main(command: list[str]) -> int:
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            # A process that detaches from the service then becomes a child of this one.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
    try:
        service = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(error)
        return 127
    threading.Thread(target=_stop_when_asked, args=(service,), daemon=True).start()
    code = service.wait()
    if sys.platform != "win32":
        _signal_group(service.pid, signal.SIGKILL)
        while orphans := _children():
            for pid in orphans:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    return code if code >= 0 else 128 - code


def _stop_when_asked(service: "subprocess.Popen[bytes]") -> None:
    os.read(0, 1)
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(service.pid)], capture_output=True)
    else:
        # A command such as `docker run` needs the chance to pass the signal on.
        _signal_group(service.pid, signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        service.kill()


def _signal_group(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)


def _children() -> list[int]:
    try:
        with open(f"/proc/self/task/{os.getpid()}/children") as listed:
            return list(map(int, listed.read().split()))
    except OSError:
        return []


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
