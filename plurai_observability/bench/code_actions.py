"""Checks the `code:` blocks of a config's tools."""

import re
import sys
from collections.abc import Mapping

from plurai_observability.bench.mistakes import Place
from plurai_observability.world.config import CodeAction, ToolConfig


def check_code_actions(tools: Mapping[str, ToolConfig], place: Place) -> None:
    mocked: dict[str, CodeAction] = {}
    for name, tool in tools.items():
        if tool.code is None:
            continue
        if flaw := _flaw(tool.code, tool.mode) or _clash(tool.code, mocked):
            place.report(("tools", name, "code"), flaw)
        elif tool.mode != "real":
            mocked[name] = tool.code
    replaced = {_package(code.python): name for name, code in mocked.items() if code.python}
    for name, tool in tools.items():
        function = tool.code.python if tool.code and tool.mode == "real" else None
        if function and (package := _package(function)) in replaced:
            place.report(
                ("tools", name, "mode"),
                f"{function} cannot run for real, since the mock of {replaced[package]} replaces "
                f"all of {package}. Mock every function of that package, or none.",
            )


def _flaw(code: CodeAction, mode: str) -> str | None:
    if (code.python is None) == (code.command is None):
        return "give either python: package.module.function or command: program."
    if mode == "observe":
        return "a call from the agent's code cannot be observed. Use the mode mock, model or real."
    if code.python is None:
        if not re.fullmatch(r"\w[\w.+@-]*", code.command or ""):
            return (
                f"{code.command!r} is not a program's name. Give the name alone, with no folder "
                "or arguments: the handler gets those as argv."
            )
        return "awaited is for a Python function. Leave it out." if code.awaited else None
    if "." not in code.python or not all(map(str.isidentifier, code.python.split("."))):
        return (
            f"{code.python!r} is not a function's full name. Write it with dots alone, from the "
            "package down, as in payments.refunds.create."
        )
    if (package := _package(code.python)) in sys.stdlib_module_names:
        return (
            f"{package} is part of Python, and cannot be replaced. "
            "Name the vendor's function that uses it."
        )
    return None


def _clash(code: CodeAction, earlier: Mapping[str, CodeAction]) -> str | None:
    for name, other in earlier.items():
        if (code.python, code.command) == (other.python, other.command):
            return f"the tool {name} already has {code.python or code.command}. Keep one of them."
    return None


def _package(function: str) -> str:
    return function.partition(".")[0]
