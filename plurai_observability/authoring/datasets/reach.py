"""Keeps whoever can edit a platform's rows from reading this machine's files, or picking code."""

import builtins
from collections.abc import Iterable, Iterator
from pathlib import Path

from plurai_observability.evals.spec import Eval
from plurai_observability.simulation.files.contents import Bench
from plurai_observability.simulation.files.formats import Scenario
from plurai_observability.simulation.files.read import beside

_BY_HAND = "If you trust the row, write the scenario by hand"


class Reach:
    """The files and the code that a bench's own sets name. A row may name no others."""

    def __init__(self, bench: Bench | None) -> None:
        self._files: set[Path] = set()
        self._evals: set[str] = set()
        self._exceptions: set[str] = set()
        for evals in bench.eval_sets.values() if bench else ():
            self._evals.update(_python_evals(evals))
        for owner in bench.sets.values() if bench else ():
            self._evals.update(_python_evals(owner.evals))
            for scenario in owner.scenarios.values():
                self._files.update(_path(owner.file, typed) for typed in _files_of(scenario))
                self._evals.update(_python_evals(scenario.get("evals", ())))
                self._exceptions.update(_exceptions_of(scenario))

    def overstepped_by(self, scenario: Scenario, file: Path) -> Iterator[str]:
        """Why the scenario cannot be written to `file`."""
        if "cases" in scenario:
            # A table is a file, and a cell could fill in any of the names that are checked below.
            yield f"it has cases, and a row is one scenario. {_BY_HAND}"
        for typed in _files_of(scenario):
            if "\0" in typed or _path(file, typed) not in self._files:
                yield f"its user hands over {typed!r}, which no set of the bench does. {_BY_HAND}"
        for name in _python_evals(scenario.get("evals", ())):
            if name not in self._evals:
                yield f"its eval calls {name!r}, which no eval of the bench does. {_BY_HAND}"
        for name in _exceptions_of(scenario):
            if name not in self._exceptions and not _is_built_in_exception(name):
                yield f"its fault calls {name!r}, which no fault of the bench does. {_BY_HAND}"


def _path(file: Path, typed: str) -> Path:
    return beside(file, typed).resolve()


def _files_of(scenario: Scenario) -> Iterator[str]:
    user = scenario.get("user", {})
    yield from user.get("files", ())
    for script in (user.get("script", ()), *user.get("scripts", ())):
        for turn in script:
            yield from () if isinstance(turn, str) else turn.get("files", ())


def _python_evals(evals: Iterable[Eval]) -> Iterator[str]:
    return (each["python"] for each in evals if "python" in each)


def _exceptions_of(scenario: Scenario) -> Iterator[str]:
    """A run calls each of these with the fault's message, so it may be any function."""
    return (fault["raises"] for fault in scenario.get("inject", ()) if "raises" in fault)


def _is_built_in_exception(name: str) -> bool:
    found = getattr(builtins, name.removeprefix("builtins:"), None)
    return isinstance(found, type) and issubclass(found, Exception)
