"""Imports `simulate.py` and calls its hooks."""

import functools
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from plurai_observability.harness import event_loop

HOOKS = ("invoke_agent", "invoke_pipeline", "seed_state", "reset", "world_snapshot")
_MOST_ARGUMENTS = 3


@functools.cache
def compiled(path: Path) -> tuple[ModuleSpec, CodeType]:
    """The fork server calls this before it forks, so that no child reads or compiles the file."""
    loader = SourceFileLoader(path.stem, str(path))
    spec = importlib.util.spec_from_file_location(path.stem, path, loader=loader)
    code = loader.get_code(path.stem)
    assert spec is not None and code is not None
    importlib.util.module_from_spec(spec)  # The spec keeps what this works out.
    return spec, code


def import_harness(path: Path) -> "Hooks":
    spec, code = compiled(path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(code, vars(module))
    return Hooks(vars(module))


class Hooks:
    def __init__(self, names: Mapping[str, Any]) -> None:
        self._functions: dict[str, Callable[..., Any]] = {
            name: hook for name in HOOKS if callable(hook := names.get(name))
        }
        if any(map(inspect.iscoroutinefunction, self._functions.values())):
            # Imported now, so that the fork server learns to preload it.
            importlib.import_module("asyncio")
        self.argument_counts = {name: _argument_counts(f) for name, f in self._functions.items()}
        """How many positional arguments each hook can take."""

    def __contains__(self, name: str) -> bool:
        return name in self._functions

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        returned = self._functions[name](*args, **kwargs)
        return event_loop.run(returned) if _awaits(returned) else returned

    def invoke_agent(self, payload: dict[str, Any], config: dict[str, Any]) -> Any:
        if 2 in self.argument_counts["invoke_agent"]:
            return self.call("invoke_agent", payload, config)
        if self._names_config:
            return self.call("invoke_agent", payload, config=config)
        return self.call("invoke_agent", payload)

    @functools.cached_property
    def _names_config(self) -> bool:
        parameters = inspect.signature(self._functions["invoke_agent"]).parameters.values()
        return any(p.name == "config" or p.kind is p.VAR_KEYWORD for p in parameters)


def _awaits(returned: object) -> bool:
    return not isinstance(returned, str | dict) and inspect.isawaitable(returned)


def _argument_counts(function: Callable[..., Any]) -> list[int]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        # A built-in, such as `reset = STORE.clear`.
        return list(range(_MOST_ARGUMENTS + 1))
    required = (p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is p.empty)
    if set(required) - {"config"}:
        return []
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    least = sum(p.default is p.empty for p in positional)
    takes_any = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    return list(range(least, (_MOST_ARGUMENTS if takes_any else len(positional)) + 1))
