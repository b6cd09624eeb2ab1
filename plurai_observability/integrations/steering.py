"""Tells a LangGraph hand-off from a tool that acts and then steers the graph, by its code."""

import dis
import logging
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

_HARMLESS_PACKAGES = {"langgraph", "langchain_core", "typing", "logging", "json", "uuid", "copy"}
_ACTING_BUILTINS = {"open", "exec", "eval", "__import__"}
# A tool is handed its application's clients under these names.
_CLIENT_HOLDERS = {"context", "configurable"}
_CONSTANTS = (str, int, float, type(None), logging.Logger)


def only_steers(function: object) -> bool:
    """Whether it builds a `Command(goto=…)`, and uses nothing that could act outside the graph."""
    if not isinstance(function, FunctionType):
        return False
    code = function.__code__
    # A call's keywords are among the constants.
    steers = "Command" in code.co_names + code.co_freevars and "'goto'" in repr(code.co_consts)
    return steers and _is_harmless(function, set())


def _is_harmless(value: Any, seen: set[int]) -> bool:
    if isinstance(value, _CONSTANTS) or id(value) in seen:
        return True
    seen.add(id(value))
    if isinstance(value, tuple | frozenset):
        return all(_is_harmless(each, seen) for each in value)
    if isinstance(value, ModuleType):
        return _is_of_a_harmless_package(value.__name__)
    if isinstance(value, type | FunctionType) and _is_of_a_harmless_package(value.__module__):
        return True
    return isinstance(value, FunctionType) and _uses_only_the_harmless(value, seen)


def _is_of_a_harmless_package(module: str) -> bool:
    return module.partition(".")[0] in _HARMLESS_PACKAGES


def _uses_only_the_harmless(function: FunctionType, seen: set[int]) -> bool:
    used = [cell.cell_contents for cell in function.__closure__ or ()]
    used += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for step in _instructions(function.__code__):
        name = step.argval
        if isinstance(name, str) and name in _CLIENT_HOLDERS:
            return False
        if step.opname == "IMPORT_NAME" and not _is_of_a_harmless_package(name):
            return False
        if step.opname == "LOAD_GLOBAL" and name in function.__globals__:
            used.append(function.__globals__[name])
        elif step.opname == "LOAD_GLOBAL" and name in _ACTING_BUILTINS:
            return False
    return all(_is_harmless(each, seen) for each in used)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
