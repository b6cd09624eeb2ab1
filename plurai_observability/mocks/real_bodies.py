"""Finds the user's real tool functions, and diverts their calls however they were imported.

Replacing a module's attribute misses every reference that was taken earlier. So the function's own
`__code__` is replaced: there is then no way to the real body but through the diversion.
"""

import functools
import gc
import inspect
import warnings
from collections.abc import Callable, Collection
from types import CodeType, FunctionType, ModuleType
from typing import Any

_DIVERSION = "_plurai_diversion"
_PLACEHOLDER = "the diversion"


def divert(function: FunctionType, build: Callable[[FunctionType], Callable[..., Any]]) -> None:
    """From now on `function` calls what `build` makes of a copy with the real body."""
    real = real_body(function)
    target = build(real)
    code = _forwarding_code(len(function.__code__.co_freevars), inspect.iscoroutinefunction(real))
    constants = tuple(target if each == _PLACEHOLDER else each for each in code.co_consts)
    # Frameworks read a tool's parameters and source through `__wrapped__`.
    vars(function).setdefault("__wrapped__", real)
    vars(function)[_DIVERSION] = (function, real)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        # Python warns when a generator function is given the code of a plain one.
        function.__code__ = code.replace(co_consts=constants, co_name=real.__code__.co_name)


def is_diverted(function: object) -> bool:
    # `functools.wraps` copies the mark to other functions, so it says whose it is.
    return getattr(function, "__dict__", {}).get(_DIVERSION, (None,))[0] is function


def real_body(function: FunctionType) -> FunctionType:
    if is_diverted(function):
        real: FunctionType = vars(function)[_DIVERSION][1]
        return real
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    for name in functools.WRAPPER_ASSIGNMENTS:
        setattr(copy, name, getattr(function, name))
    vars(copy).update(vars(function))
    _copies.add(copy)
    return copy


_copies: set[FunctionType] = set()


def find_functions(
    names: Collection[str], is_own: Callable[[str], bool], handlers: Collection[object]
) -> dict[str, list[FunctionType]]:
    """The user's functions with each name, or else their methods, or else what a table maps it to.

    The harness's `handlers` are left out, since one is usually named as its tool is.

    The collector is asked, because it also knows a function that only a framework's tool object
    still holds. It does not list the libraries that the fork server has preloaded.
    """
    named: dict[str, list[FunctionType]] = {name: [] for name in names}
    modules = []
    for value in gc.get_objects():
        if type(value) is FunctionType and value not in _copies:
            if value.__name__ in named and _is_users(value, is_own):
                named[value.__name__].append(value)
        elif type(value) is ModuleType and is_own(vars(value).get("__file__") or ""):
            modules.append(value)
    tables = [table for each in modules for table in vars(each).values() if type(table) is dict]
    for name, functions in named.items():
        functions[:] = [each for each in functions if inspect.unwrap(each) not in handlers]
        functions[:] = [each for each in functions if not is_method(each)] or functions
        listed = (table.get(name) for table in tables if _maps_one_to_one(table, name))
        functions += [
            each for each in listed if type(each) is FunctionType and each not in functions
        ]
    return named


def is_method(function: FunctionType) -> bool:
    return real_code(function).co_varnames[:1] in (("self",), ("cls",))


def real_code(function: FunctionType) -> CodeType:
    return (real_body(function) if is_diverted(function) else function).__code__


def _is_users(function: FunctionType, is_own: Callable[[str], bool]) -> bool:
    return is_own(real_code(function).co_filename)


def _maps_one_to_one(table: dict[Any, Any], name: str) -> bool:
    """A function that serves several tools of a table cannot stand for one of them."""
    return name in table and sum(value is table[name] for value in table.values()) == 1


@functools.cache
def _forwarding_code(free_variables: int, is_async: bool) -> CodeType:
    """A function can only be given code that has as many free variables as its own."""
    cells = ", ".join(f"cell{number}" for number in range(free_variables))
    source = f"""
def outer({cells}):
    {"async " * is_async}def forward(*args, **kwargs):
        if False: ({cells})
        target = {_PLACEHOLDER!r}
        return {"await " * is_async}target(*args, **kwargs)
    return forward
"""
    namespace: dict[str, Any] = {}
    exec(compile(source, "<a tool's diversion to its mock>", "exec"), namespace)
    code: CodeType = namespace["outer"](*[None] * free_variables).__code__
    return code
