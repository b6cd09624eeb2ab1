"""Every module imports where, as on Windows, POSIX's modules and functions are absent."""

import subprocess
import sys

from tests.support import REPOSITORY

# Libraries choose by `sys.platform`, which stays as it is, so only our own modules go without.
IMPORT_ALL = """
import builtins, importlib, sys, types

ABSENT_MODULES = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty"}
ABSENT_NAMES = {
    "os": '''fork forkpty register_at_fork setsid setpgid getpgid getpgrp killpg getuid geteuid
        getgid getegid waitid wait3 wait4 mkfifo chown uname sysconf nice pipe2 pread pwrite
        sched_getaffinity pidfd_open set_blocking P_ALL WNOHANG WEXITED WNOWAIT O_NOFOLLOW
        O_NONBLOCK O_CLOEXEC O_DIRECTORY''',
    "signal": '''SIGKILL SIGHUP SIGQUIT SIGPIPE SIGALRM SIGCHLD SIGUSR1 SIGUSR2 SIGSTOP SIGCONT
        alarm setitimer pthread_kill pthread_sigmask''',
    "socket": "AF_UNIX SCM_RIGHTS send_fds recv_fds",
    "socketserver": "UnixStreamServer ThreadingUnixStreamServer ForkingMixIn",
    "select": "poll epoll POLLIN POLLHUP",
    "asyncio": "start_unix_server open_unix_connection",
    "faulthandler": "register",
}
stand_ins = {}
for name, absent in ABSENT_NAMES.items():
    stand_ins[name] = types.ModuleType(name)
    present = vars(importlib.import_module(name)).items()
    vars(stand_ins[name]).update((k, v) for k, v in present if k not in absent.split())

def import_as_on_windows(name, scope=None, *more, real=builtins.__import__, **options):
    if (scope or {}).get("__name__", "").startswith(("plurai", "plural")):
        if name in ABSENT_MODULES:
            raise ModuleNotFoundError(f"No module named {name!r}")
        if name in stand_ins:
            return stand_ins[name]
    return real(name, scope, *more, **options)

builtins.__import__ = import_as_on_windows
for name in sys.argv[1:]:
    importlib.import_module(name)
"""


def import_all(modules):
    command = [sys.executable, "-c", IMPORT_ALL, *modules]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_every_module_imports():
    packages = [marker.parent for marker in REPOSITORY.glob("[!.]*/**/py.typed")]
    modules = [
        ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        for package in packages
        for file in package.rglob("*.py")
    ]
    assert {"plural", "plurai.child", "plurai_otlp.sink"} < set(modules)
    done = import_all(modules)
    assert done.returncode == 0, done.stderr


def test_the_check_notices_what_windows_lacks(tmp_path):
    (tmp_path / "plurai_locks.py").write_text("import fcntl")
    (tmp_path / "plurai_kills.py").write_text("import signal; KILL = signal.SIGKILL")
    assert "No module named 'fcntl'" in import_all(["plurai_locks"]).stderr
    assert "no attribute 'SIGKILL'" in import_all(["plurai_kills"]).stderr
