"""Writes the folder through which other processes find the stand-ins."""

import atexit
import os
import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path

from plurai_observability.mocks.code_actions.server import CodeActionServer, code_tools
from plurai_observability.mocks.code_actions.shim import FOLDER_PREFIX, MODULE, guard_launches
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.session import HarnessFault, Session, active, running_call

_lock = threading.Lock()
_server: CodeActionServer | None = None
_folders: dict[Session | None, Path] = {}


def code_action_env(base: Mapping[str, str] | None = None) -> dict[str, str]:
    """The variables to add to the environment of the process that runs the agent's code.

    In that process and those it starts, each function and command that a tool's `code:` names
    goes to the trial's mock. With no such tool there are no variables. `base` holds what
    that process is given beside `os.environ`, if that includes a PATH or PYTHONPATH of its own.
    """
    folder = stand_ins_folder()
    if folder is None:
        return {}
    variables = {**os.environ, **(base or {})}
    return {
        "PATH": _in_front(folder / "bin", variables.get("PATH", os.defpath)),
        "PYTHONPATH": _in_front(folder / "python", variables.get("PYTHONPATH", "")),
        "BASH_ENV": str(folder / "bash_env"),
    }


def guard_forgotten_stand_ins() -> None:
    """For a child whose bench has code actions. A mock's handler may start what it likes."""

    def is_agents_turn() -> bool:
        return tool_gate.in_turn and running_call.get() is None

    def is_forgotten() -> bool:
        return not _folders and is_agents_turn()

    actions = [tool.code for tool in code_tools().values() if tool.code]
    commands = {code.command for code in actions if code.command}
    has_functions = any(code.python for code in actions)
    guard_launches(HarnessFault, commands, has_functions, is_forgotten, is_agents_turn)


def stand_ins_folder() -> Path | None:
    """Made while the harness is imported, it serves whichever trial the process is playing."""
    global _server
    if not code_tools():
        return None
    session = active.session()
    with _lock:
        if session not in _folders:
            _server = _server or CodeActionServer()
            folder = Path(tempfile.mkdtemp(prefix=FOLDER_PREFIX))
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            _write(folder, _server.address_for(session))
            _folders[session] = folder
        return _folders[session]


def _write(folder: Path, address: str) -> None:
    actions = [tool.code for tool in code_tools().values() if tool.code]
    python, programs = folder / "python", folder / "bin"
    python.mkdir()
    programs.mkdir()
    shutil.copyfile(Path(__file__).with_name("shim.py"), python / f"{MODULE}.py")
    functions = {code.python: code.awaited for code in actions if code.python}
    mocked = [code.command for code in actions if code.command]
    start = f"import {MODULE}\n{MODULE}.install({address!r}, {functions!r}, {mocked!r})\n"
    (python / "sitecustomize.py").write_text(start, encoding="utf-8")
    pythons = ("python", "python3", "python{}.{}".format(*sys.version_info))
    commands = {name: "python" for name in pythons if functions and shutil.which(name)}
    commands |= dict.fromkeys(mocked, "command")
    for name, kind in commands.items():
        shim = programs / name
        command = [sys.executable, "-I", "-S", str(python / f"{MODULE}.py"), kind, address, name]
        shim.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', encoding="utf-8")
        shim.chmod(0o755)
        # A search of PATH would pass over it, and find the real program.
        if os.name != "posix" or not os.access(shim, os.X_OK):
            raise HarnessFault(
                f"The stand-in for the command {name} cannot run from {folder.parent}. It needs a "
                "POSIX system, and a TMPDIR that allows programs."
            )
    (folder / "bash_env").write_text(_bash_start(programs, mocked), encoding="utf-8")


def _bash_start(programs: Path, mocked: list[str]) -> str:
    """Bash reads this after a login shell's profile, which often sets PATH anew."""
    earlier = os.environ.get("BASH_ENV", "")
    lines = [f". {shlex.quote(earlier)}"] if os.path.isfile(earlier) and not _ours(earlier) else []
    # Bash lets a function have the name of a path, so a script's /usr/bin/name reaches the mock.
    for name in mocked:
        for path in (os.path.join(folder, name) for folder in os.get_exec_path()):
            if os.path.isfile(path) and shlex.quote(path) == path and FOLDER_PREFIX not in path:
                stand_in = shlex.quote(str(programs / name))
                lines.append(f'function {path} {{ {stand_in} "$@"; }}')
    return "\n".join([*lines, f'export PATH={shlex.quote(str(programs))}:"$PATH"', ""])


def _in_front(folder: Path, search_path: str) -> str:
    """An earlier trial's folder is dropped: the harness may have put it in `os.environ`."""
    rest = [entry for entry in search_path.split(os.pathsep) if entry and not _ours(entry)]
    return os.pathsep.join([str(folder), *rest])


def _ours(path: str) -> bool:
    return Path(path).parent.name.startswith(FOLDER_PREFIX)
