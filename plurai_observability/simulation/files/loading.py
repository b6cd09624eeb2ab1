"""Finds a bench's files and reads them all, refusing the bench if any has a mistake."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from plurai_observability.evals.modules import EvalModules
from plurai_observability.evals.spec import Eval
from plurai_observability.records.scenarios import Rows
from plurai_observability.simulation.files import formats, rules
from plurai_observability.simulation.files.config import load_config
from plurai_observability.simulation.files.contents import Bench, ScenarioSet
from plurai_observability.simulation.files.discovery import files_under, id_of, looks_like_a_set
from plurai_observability.simulation.files.field_types import FieldTypes
from plurai_observability.simulation.files.formats import Scenario, SetFile
from plurai_observability.simulation.files.mistakes import MAX_REPORTED, FileLocation, refuse
from plurai_observability.simulation.files.read import (
    SUFFIXES,
    UNREADABLE,
    YAML_SUFFIXES,
    beside,
    read_data,
)
from plurai_observability.simulation.files.validation import Schema
from plurai_observability.util.errors import UsageError
from plurai_observability.util.packed import PackedList

SET_FILE = Schema[SetFile](SetFile)
EVAL_SET_FILE = Schema[list[Eval]](formats.EvalSetFile)
_SCENARIO = Schema[Scenario](Scenario)
_WORLD_FILE = Schema[Rows](formats.WorldFile)
# Takes the place of a set's scenarios while the rest of the set is checked.
_STAND_IN = [{"id": "checked one by one"}]


def load_bench(folder: Path) -> Bench:
    """Raises `UsageError`, which lists the mistakes. Imports the modules of Python evals."""
    if not folder.is_dir():
        raise UsageError(f"There is no bench folder at {folder}. Make one with: plurai init DIR")
    bench = Bench(folder=folder, config=load_config(folder), modules=EvalModules(folder))
    with collector_paused():
        refuse(_Loader(bench).load())
    return bench


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses garbage collection, which would scan a large bench again and again as it grows."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


class _Loader:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._found: list[str] = []
        self._worlds: dict[Path, Rows | None] = {}
        self._files_by_id: dict[str, Path] = {}
        self._tables: set[Path] = set()
        self._types = FieldTypes(bench.config.world_state.entity_types)

    def load(self) -> list[str]:
        """Fills the bench, and returns the mistakes."""
        bench = self._bench
        folder = bench.folder / "scenarios"
        files = list(files_under(folder))
        locations = [FileLocation([], file) for file in files if file.suffix.lower() in SUFFIXES]
        sets = [
            (location, self._scenario_set(location, id_of(location.file, folder)))
            for location in locations
        ]
        # A world, a table or a handed-over file may sit among the sets.
        bench.data_files = {*self._worlds, *self._tables} | {
            attachment.path.resolve()
            for _, read in sets
            for attachment in (read.attachments.values() if read else ())
        }
        unread = dict.fromkeys(file for file in files if file.resolve() not in bench.data_files)
        for location, read in sets:
            if read and (read.scenarios or location.file in unread):
                self._found += location.found
                self._add(bench.sets, read.id, read, location.file)
                unread.pop(location.file, None)
        bench.unread_files = [file for file in unread if not self._is_misnamed(file)]
        for file in sorted((bench.folder / "evals").glob("[!.~]*")):
            if not self._is_misnamed(file) and file.suffix.lower() in SUFFIXES:
                evals = self._eval_set(FileLocation(self._found, file))
                self._add(bench.eval_sets, file.stem, evals, file)
        if not bench.sets and not self._found:
            self._found.append(
                f"{bench.folder} has no scenario sets. Add one as scenarios/<set id>.yaml "
                "(or .yml, .json, .jsonl)."
            )
        return self._found

    def _is_misnamed(self, file: Path) -> bool:
        """Notepad adds .txt to the name that it is given."""
        if file.suffix.lower() != ".txt" or Path(file.stem).suffix.lower() not in SUFFIXES:
            return False
        FileLocation(self._found, file).report((), f"is not read. Rename it to {file.stem}.")
        return True

    def _add(self, by_id: dict[str, Any], name: str, value: Any, file: Path) -> None:
        if name in by_id:
            FileLocation(self._found, file).report(
                (), f"another file here has the id {name!r} too. Rename or remove one."
            )
        by_id[name] = value

    def _read(self, location: FileLocation, hint: Any, collection: Callable[[], Any] = list) -> Any:
        entity_types = self._bench.config.world_state.entity_types
        return read_data(location, hint, entity_types, collection=collection)

    def _eval_set(self, location: FileLocation) -> list[Eval]:
        data = self._read(location, EVAL_SET_FILE.hint)
        if _is_json(location):
            self._types.convert_evals(data, location, ())
        evals = (None if data is UNREADABLE else EVAL_SET_FILE.check(data, location)) or []
        rules.check_evals(self._bench, evals, location, ())
        rules.check_names(evals, location, ())
        return evals

    def _scenario_set(self, location: FileLocation, set_id: str) -> ScenarioSet | None:
        """None for a file in a subfolder that holds some other data."""
        read = ScenarioSet(id=set_id, file=location.file)
        data = self._read(location, SET_FILE.hint, PackedList)
        if data is UNREADABLE:
            return read
        if "/" in set_id and not looks_like_a_set(data):
            return None
        if location.file.suffix.lower() == ".jsonl":
            data = {"scenarios": data or []}
        if not data or (isinstance(data, dict) and data.get("scenarios") == []):
            location.report((), "the set is empty. Add a scenario, or remove the file.")
            return read
        if not isinstance(data, dict):
            location.report(
                (), "a set is a map. Put the list of scenarios under the key 'scenarios'."
            )
            return read
        entries = data.get("scenarios")
        if not isinstance(entries, list | PackedList):
            SET_FILE.check(data, location)
            return read
        self._convert(data, location)
        # Scenarios are checked one by one, so that a mistake in one hides none in another.
        head = SET_FILE.check({**data, "scenarios": _STAND_IN}, location)
        world = None
        if head:
            read.evals = head.get("evals", [])
            rules.check_evals(self._bench, read.evals, location, ("evals",))
            rules.check_names(read.evals, location, ("evals",))
            world = self._world(head.get("world", {}), location)
            read.world = world or {}
        for index, entry in enumerate(entries):
            at = FileLocation(location.found, location.file, location.line_of, ("scenarios", index))
            for scenario in self._expanded(entry, at):
                if len(location.found) > MAX_REPORTED:
                    return read
                self._scenario(read, scenario, replace(at), world_is_known=world is not None)
        return read

    def _expanded(self, entry: Any, location: FileLocation) -> Iterable[Any]:
        """The entry itself, or for a template the scenario of each of its cases."""
        location.scenario = _label(entry, location)
        if not (isinstance(entry, dict) and "cases" in entry):
            return [entry]
        from plurai_observability.simulation.files import cases

        if table := cases.cases_file(entry, location):
            self._tables.add(table.resolve())
        return cases.expand(entry, location, self._types)

    def _convert(self, holder: Any, location: FileLocation) -> None:
        """Applies declared field types to a set or a scenario. The YAML reader has done so."""
        if _is_json(location) and isinstance(holder, dict):
            self._types.convert_rows(holder.get("world"), location, ("world",))
            self._types.convert_evals(holder.get("evals"), location, ("evals",))

    def _scenario(
        self, scenario_set: ScenarioSet, entry: Any, location: FileLocation, world_is_known: bool
    ) -> None:
        location.scenario = _label(entry, location)
        self._convert(entry, location)
        if (scenario := _SCENARIO.check(entry, location)) is None:
            return
        if first := self._files_by_id.get(scenario["id"]):
            location.report(("id",), f"duplicate id, already used in {first.name}. Rename one.")
        self._files_by_id[scenario["id"]] = scenario_set.file
        scenario_set.scenarios[scenario["id"]] = scenario
        rules.check_scenario(self._bench, scenario_set, scenario, location)
        if world_is_known and "world" in scenario:
            rules.check_rows(
                self._bench, scenario["world"], scenario_set.world, location, ("world",)
            )

    def _world(self, given: str | Rows, location: FileLocation) -> Rows | None:
        """None when it could not be read."""
        if not isinstance(given, str):
            rules.check_rows(self._bench, given, {}, location, ("world",))
            return given
        path = beside(location.file, given)
        if not os.path.isfile(path):
            location.report(("world",), f"there is no file {path}. Give a path from this file.")
            return None
        key = path.resolve()
        if key not in self._worlds:
            at = FileLocation(self._found, path)
            data = self._read(at, _WORLD_FILE.hint)
            if _is_json(at):
                self._types.convert_rows(data, at, ())
            rows = self._worlds[key] = None if data is UNREADABLE else _WORLD_FILE.check(data, at)
            rules.check_rows(self._bench, rows or {}, {}, at, ())
        return self._worlds[key]


def _is_json(location: FileLocation) -> bool:
    return location.file.suffix.lower() not in YAML_SUFFIXES


def _label(entry: Any, location: FileLocation) -> str:
    name = entry.get("id") if isinstance(entry, dict) else None
    if name and isinstance(name, str):
        return f"scenario {name[:80]!r}"
    return f"scenario number {int(location.steps[-1]) + 1}"
