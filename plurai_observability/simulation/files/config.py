"""Reads and checks `plurai.config.yaml`."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plurai_observability.evals.mistakes import pattern_mistakes
from plurai_observability.records.config import BenchConfig, CodeAction, ToolConfig
from plurai_observability.simulation.files import hints
from plurai_observability.simulation.files.mistakes import FileLocation, FileMistake, refuse
from plurai_observability.simulation.files.read import UNREADABLE, read_data
from plurai_observability.simulation.files.validation import Schema
from plurai_observability.util.wording import suggest

if TYPE_CHECKING:
    from plurai_observability.simulation.files.yaml import Node

CONFIG_NAME = "plurai.config.yaml"
CONFIG = Schema[BenchConfig](BenchConfig, extra="forbid")
_MISNAMED = ("plurai.config.yml", "plurai.config.json", "plurai.config.yaml.txt")


def load_config(folder: Path) -> BenchConfig:
    """The defaults when the folder has no config. Raises `UsageError` for any mistake."""
    location = FileLocation([], folder / CONFIG_NAME)
    config = None
    if location.file.exists():
        data = read_data(location, BenchConfig, {}, lambda root: _nest_dotted(root, BenchConfig))
        if data is not UNREADABLE:
            config = CONFIG.check({} if data is None else data, location)
    else:
        for name in _MISNAMED:
            if (folder / name).exists():
                FileLocation(location.found, folder / name).report(
                    (), f"rename it to {CONFIG_NAME}."
                )
    if config:
        _check(config, location)
    refuse(location.found)
    return config or BenchConfig()


def _check(config: BenchConfig, location: FileLocation) -> None:
    for index, pattern in enumerate(config.redact):
        location.report_all(pattern_mistakes(pattern, ("redact", index)))
    for index, pattern in enumerate(config.cache.ignore):
        location.report_all(pattern_mistakes(pattern, ("cache", "ignore", index)))
    _check_code_actions(config.tools, location)
    declared = config.world_state.entity_types
    for index, name in enumerate(config.world_state.owned_types):
        if declared and name not in declared:
            location.report(
                ("world_state", "owned_types", index),
                f"{name!r} is not in world_state.entity_types. {suggest(name, declared)}",
            )


def _check_code_actions(tools: Mapping[str, ToolConfig], location: FileLocation) -> None:
    mocked: dict[str, CodeAction] = {}
    for name, tool in tools.items():
        if tool.code is None:
            continue
        if flaw := _flaw(tool.code, tool.mode) or _clash(tool.code, mocked):
            location.report(("tools", name, "code"), flaw)
        elif tool.mode != "real":
            mocked[name] = tool.code
    replaced = {_package(code.python): name for name, code in mocked.items() if code.python}
    for name, tool in tools.items():
        function = tool.code.python if tool.code and tool.mode == "real" else None
        if function and (package := _package(function)) in replaced:
            location.report(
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


def _nest_dotted(node: "Node", hint: Any) -> None:
    """Makes `agent.io: x` into `agent: {io: x}`. Names that the user chose keep their dots."""
    if not isinstance(node.value, dict):
        return
    keys = hints.keys_of(hint)
    for dotted in [key for key in node.value if "." in key and key.partition(".")[0] in keys]:
        child = node.value.pop(dotted)
        first, *rest = dotted.split(".")
        for key in reversed(rest):
            child = type(node)({key: child}, child.line)
        node.value = _joined(node.value, {first: child})
    for key, child in node.value.items():
        if (child_hint := hints.inside(hint, key)) is not Any:
            _nest_dotted(child, child_hint)


def _joined(left: dict[str, "Node"], right: dict[str, "Node"]) -> dict[str, "Node"]:
    joined = left | right
    for key in left.keys() & right.keys():
        first, second = left[key], right[key]
        if not (isinstance(first.value, dict) and isinstance(second.value, dict)):
            raise FileMistake(
                f"duplicate key {key!r}, also on line {first.line}. Keep one of them.", second.line
            )
        joined[key] = type(first)(_joined(first.value, second.value), first.line)
    return joined
