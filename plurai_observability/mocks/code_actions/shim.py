"""The stand-ins for a vendor's package and commands, inside the processes of the agent's code.

A copy of this file runs under whichever Python that code uses. So it needs only the standard
library, keeps to old syntax, and imports little until a call is made.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_address = ""
_functions: dict[str, bool] = {}
"""Whether each mocked function is awaited, by its dotted name."""
_shared: set[str] = set()
"""Namespace packages, such as `google`, whose other members belong to other vendors."""
_ERROR_MODULES = ("error", "errors", "exc", "exception", "exceptions")
FOLDER_PREFIX = "plurai-code-"
MODULE = "_plurai_stand_ins"
_ISOLATED = (
    "Python was about to be started with {}, which hides the stand-ins for the mocked functions, "
    "so it was stopped. Leave that option out in a simulation."
)
# What may stand before a program in a shell's command: a variable, a redirection, a keyword, or a
# program that starts another, with its options.
_BEFORE_A_PROGRAM = (
    r"\w+=.*|\d?[<>].*|-.*|[\d.]+[smh]?|[!{]|if|then|elif|else|while|until|do"
    r"|(.*/)?(command|env|exec|sudo|time|timeout|nice|nohup|setsid|stdbuf|xargs)"
)
_TAKES_A_VALUE = r"-[ugCI]|\d?[<>]+"
_SCALARS = (str, int, float, type(None))


class MockToolError(Exception):
    """A failed call. It stands for each of the vendor's exception classes."""

    @property
    def message(self) -> str:
        return str(self)


class Record(dict):  # type: ignore[type-arg]
    """SDKs return objects or dicts, and a mock's value serves as either."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __getattribute__(self, name: str) -> Any:
        """A list under `items` is what `.items` gives, and `.items()` is still the dict's."""
        found = super().__getattribute__(name)
        value = dict.get(self, name) if name in ("items", "keys", "values") else None
        if isinstance(value, (list, dict)):
            return type(name, (type(value),), {"__call__": staticmethod(found)})(value)
        return found


class StandIn(ModuleType):
    """Any module, class, client or function of a replaced package, known by its dotted name."""

    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        if name == "__all__":
            return dir(self)
        if not _leads_to_mock(path):
            shared = self.__name__ in _shared
            if name.startswith("_") or (shared and PathFinder.find_spec(path, self.__path__)):
                raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
            among_errors = self.__name__.rpartition(".")[2] in _ERROR_MODULES
            if name[0].isupper() and (among_errors or name.endswith(("Error", "Exception"))):
                return MockToolError
        return vars(self).setdefault(name, StandIn(path))

    def __dir__(self) -> list[str]:
        start = f"{self.__name__}."
        below = (name[len(start) :] for name in _functions if name.startswith(start))
        return sorted({name.partition(".")[0] for name in below})

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        name = self.__name__
        if name not in _functions and _leads_to_mock(name):
            # A client is being built, whose methods are mocked.
            return self
        if _functions.get(name):
            return _call_later(name, args, kwargs)
        return _call(name, args, kwargs)

    def __enter__(self) -> StandIn:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    async def __aenter__(self) -> StandIn:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def __or__(self, other: object) -> StandIn:
        """For annotations such as `Client | None`."""
        return self

    __ror__ = __or__

    def __reduce__(self) -> tuple[Any, ...]:
        return StandIn, (self.__name__,)

    def __repr__(self) -> str:
        return self.__name__


class _Importer:
    """Comes before every other finder, so that no line of the real package runs."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parent = name.rpartition(".")[0]
        is_outermost = not parent or parent in _shared
        if not (_leads_to_mock(name) if is_outermost else _is_replaced(parent)):
            return None
        spec = ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if is_outermost and not any(each.rpartition(".")[0] == name for each in _functions):
            real = PathFinder.find_spec(name, path)
            if real and real.origin is None:
                _shared.add(name)
                spec.submodule_search_locations = list(real.submodule_search_locations or ())
        return spec

    def create_module(self, spec: ModuleSpec) -> StandIn:
        return StandIn(spec.name)

    def exec_module(self, module: StandIn) -> None:
        pass


def install(address: str, functions: dict[str, bool], commands: list[str]) -> None:
    """Called as `sitecustomize`, and then runs the `sitecustomize` that this one hides."""
    global _address
    _address = address
    _functions.update(functions)
    importer = _Importer()
    for name in list(sys.modules):
        # A .pth file may have imported the real package already.
        if _leads_to_mock(name.partition(".")[0]):
            del sys.modules[name]
    sys.meta_path.insert(0, importer)
    here = os.path.dirname(__file__)
    guard_launches(lambda problem: _ask(address, {"refused": problem}), commands, bool(functions))
    hidden = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here])
    if hidden and hidden.loader:
        from importlib.util import module_from_spec

        module = sys.modules["sitecustomize"] = module_from_spec(hidden)
        hidden.loader.exec_module(module)


def guard_launches(
    report: Any,
    commands: Any,
    python: bool,
    is_agents_code: Any = lambda: True,
    is_agents_turn: Any = lambda: True,
) -> None:
    """Refuses to start a mocked command for real, or a Python that would miss the stand-ins.

    `report` is given the reason, and may return the exception to raise, so that the agent is not
    blamed for it. `is_agents_code` says that even a launch whose environment has no trace of the
    stand-ins is one of the agent's code. `is_agents_turn` says that of one which has.
    """

    def check(event: str, details: Any) -> None:
        if event == "subprocess.Popen":
            words, variables = details[1], details[3]
        elif event in ("os.exec", "os.posix_spawn"):
            words, variables = details[1], details[2]
        elif event == "os.system":
            words, variables = ["sh", "-c", details[0]], None
        else:
            return
        words = [words] if isinstance(words, (str, bytes)) else words
        given = os.environ if variables is None else variables
        variables = {os.fsdecode(name): os.fsdecode(given[name]) for name in given}
        has_stand_ins = FOLDER_PREFIX in variables.get("PATH", "")
        is_checked = commands and (is_agents_turn() if has_stand_ins else is_agents_code())
        problem = is_checked and _unmocked_command(
            list(map(os.fsdecode, words)), has_stand_ins, commands
        )
        if python and not problem:
            problem = _launch_problem(
                [os.fsdecode(word) for word in words], variables, is_agents_code()
            )
        if problem:
            fault = report(problem)
            raise fault if isinstance(fault, Exception) else PermissionError(problem)

    sys.addaudithook(check)


def _unmocked_command(words: list[str], has_stand_ins: bool, commands: Any) -> str | None:
    for program in _programs(words):
        name = os.path.basename(program)
        if name not in commands or FOLDER_PREFIX in program:
            continue
        stopped = f"The mocked command {name} was about to be started for real, so it was stopped."
        if name != program:
            return f"{stopped} Start it by its name alone, and not as {program}."
        if not has_stand_ins:
            return f"{stopped} Add plurai.code_action_env() to its environment."
    return None


def _programs(words: list[str]) -> list[str]:
    """The program that these words start and, if it is a shell, those in its `-c` script."""
    import re

    words = list(words)
    while words and re.fullmatch(_BEFORE_A_PROGRAM, words[0]):
        if words[0] == "command" and words[1:2] in (["-v"], ["-V"]):
            return []
        del words[: 2 if re.fullmatch(_TAKES_A_VALUE, words[0]) else 1]
    programs = words[:1]
    if programs and re.fullmatch("(ba|da|a|k|z)?sh", os.path.basename(words[0])):
        scripts = [
            words[at] for at in range(2, len(words)) if re.fullmatch("-[a-z]*c", words[at - 1])
        ]
        for script in scripts[:1]:
            for command in _simple_commands(script):
                programs += _programs(command)
    return programs


def _simple_commands(script: str) -> list[list[str]]:
    """Splits a shell's script into the words of each command. Quoted text is one word."""
    import re

    commands: list[list[str]] = [[]]
    pieces = r"""#.*|[;&|()`\n]|(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s;&|()`])+"""
    for piece in re.findall(pieces, script):
        if piece[0] in "#;&|()`\n":
            commands.append([])
        else:
            commands[-1].append(piece.strip("'\""))
            # Double quotes do not stop a command's substitution.
            for inner in re.findall(r"\$\([^()]*|`[^`]*`", piece) if piece[0] != "'" else ():
                commands[-1:-1] = _simple_commands(inner)
    return commands


def _launch_problem(
    words: list[str], variables: dict[str, str], is_agents_code: bool
) -> str | None:
    import re
    import shlex

    if len(words) > 2 and re.fullmatch("-[a-z]*c", words[1]) and words[0].endswith("sh"):
        try:
            # Only a Python that is named by its path gets past our stand-in for the command.
            script = shlex.split(words[2], comments=True)
        except ValueError:
            return None
        starts = [at for at, word in enumerate(script) if "/" in word and _is_python(word)]
        found = (_launch_problem(script[at:], variables, is_agents_code) for at in starts)
        return next(filter(None, found), None)
    # Our own programs, such as the reader of documents, run no code of the agent's.
    is_ours = any(MODULE in word or word.startswith("plurai_observability.") for word in words[1:4])
    if not words or not _is_python(words[0]) or is_ours:
        return None
    if not (is_agents_code or any(FOLDER_PREFIX in value for value in variables.values())):
        return None
    if flag := _isolating_flag(words[1:]):
        return _ISOLATED.format(flag)
    if FOLDER_PREFIX not in variables.get("PYTHONPATH", ""):
        return (
            "Python was about to be started without the stand-ins for the mocked functions, so "
            "it was stopped. Add plurai.code_action_env(variables) to its environment, last."
        )
    return None


def _is_python(program: str) -> bool:
    return os.path.basename(program).rstrip("0123456789.") in ("python", "pypy")


def _isolating_flag(arguments: Any) -> str | None:
    """One of the options before the script that make Python ignore PYTHONPATH or `site`."""
    takes_value = False
    for word in arguments:
        if takes_value or word.startswith("--"):
            takes_value = False
            continue
        if not word.startswith("-"):
            return None
        for position, letter in enumerate(word[1:], 2):
            if letter in "IES":
                return f"-{letter}"
            if letter in "cm":
                return None
            if letter in "WX":
                takes_value = position == len(word)
                break
    return None


def _start_python(address: str, name: str, *arguments: str) -> int:
    """Stands in for the `python` command, so that a shell's `python -I` is noticed too."""
    import shutil

    if flag := _isolating_flag(arguments):
        _ask(address, {"refused": _ISOLATED.format(flag)})
        print(_ISOLATED.format(flag), file=sys.stderr)
        return 1
    here, given = os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")
    if here not in given.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [here, given]))
    folders = [each for each in os.get_exec_path() if FOLDER_PREFIX not in each]
    program = shutil.which(name, path=os.pathsep.join(folders))
    if program is None:
        print(f"{name}: command not found", file=sys.stderr)
        return 127
    return os.execv(program, [program, *arguments])


def _leads_to_mock(name: str) -> bool:
    return any(f"{function}.".startswith(f"{name}.") for function in _functions)


def _is_replaced(module: str) -> bool:
    return isinstance(sys.modules.get(module), StandIn)


def _call(function: str, args: Any, kwargs: Any) -> Any:
    answer = _ask(_address, {"function": function, "args": args, "kwargs": kwargs})
    if "error" in answer:
        raise MockToolError(answer["error"])
    return answer["value"]


async def _call_later(function: str, args: Any, kwargs: Any) -> Any:
    import asyncio

    return await asyncio.get_running_loop().run_in_executor(None, _call, function, args, kwargs)


def _ask(address: str, body: dict[str, Any]) -> Any:
    """A bare socket: it starts sooner than an HTTP client, and no proxy setting diverts it."""
    import json
    import socket

    _, _, server, path = address.split("/", 3)
    host, port = server.split(":")
    data = json.dumps(_as_data(body)).encode()
    head = f"POST /{path} HTTP/1.0\r\nContent-Length: {len(data)}\r\n\r\n"
    with socket.socket() as connection:
        connection.connect((host, int(port)))
        connection.sendall(head.encode() + data)
        with connection.makefile("rb") as stream:
            answer = json.loads(stream.read().partition(b"\r\n\r\n")[2], object_hook=Record)
    if "result" not in answer:
        raise ConnectionError(answer["error"])
    return answer["result"]


def _as_data(value: Any) -> Any:
    """`json.dumps` would not ask what to do with a key, such as a date."""
    if isinstance(value, dict):
        pairs = dict.items(value)
        return {key if isinstance(key, _SCALARS) else str(key): _as_data(v) for key, v in pairs}
    if isinstance(value, (list, tuple)):
        return [_as_data(each) for each in value]
    return value if isinstance(value, _SCALARS) else _as_data(_plain(value))


def _plain(value: Any) -> Any:
    """An argument that JSON has no form for."""
    if isinstance(value, StandIn):
        return repr(value)
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if hasattr(value, "keys"):
        return dict(value)
    for method in ("isoformat", "model_dump", "tolist", "read"):
        if hasattr(value, method):
            return getattr(value, method)()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if hasattr(value, "_value_"):
        return value.value
    return list(value) if hasattr(value, "__iter__") else str(value)


def _run_command(address: str, command: str, *argv: str) -> int:
    import signal

    # A real program ends in silence when its reader, such as `head`, has had enough.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    body = {"command": command, "argv": argv, "cwd": os.getcwd()}
    try:
        answer = _ask(address, body)
        if "wants_stdin" in answer:
            given = b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read()
            answer = _ask(address, {**body, "stdin": given})
    except (OSError, ValueError) as error:
        print(f"{command}: the trial's mocks do not answer: {error}", file=sys.stderr)
        return 1
    sys.stdout.buffer.write(answer["stdout"].encode())
    sys.stderr.buffer.write(answer["stderr"].encode())
    return int(answer["exit_code"])


if __name__ == "__main__":
    sys.exit({"python": _start_python, "command": _run_command}[sys.argv[1]](*sys.argv[2:]))
