"""Finds a bench's files and reads them all, refusing the bench if any has a mistake."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from plurai_observability.evals.modules import EvalModules
from plurai_observability.evals.spec import Eval
from plurai_observability.records.scenarios import Rows
from plurai_observability.simulation.files import formats, rules
from plurai_observability.simulation.files.config import load_config
from plurai_observability.simulation.files.contents import Bench, ScenarioSet
from plurai_observability.simulation.files.formats import Scenario, SetFile
from plurai_observability.simulation.files.mistakes import MAX_REPORTED, FileLocation, refuse
from plurai_observability.simulation.files.read import SUFFIXES, UNREADABLE, beside, read_data
from plurai_observability.simulation.files.validation import Schema
from plurai_observability.util.errors import UsageError
from plurai_observability.util.packed import PackedList

SET_FILE = Schema[SetFile](SetFile)
EVAL_SET_FILE = Schema[list[Eval]](formats.EvalSetFile)
_SCENARIO = Schema[Scenario](Scenario)
_WORLD_FILE = Schema[Rows](formats.WorldFile)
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
    """For building much data without cycles, which Python would scan again and again."""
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

    def load(self) -> list[str]:
        """Fills the bench, and returns the mistakes."""
        bench = self._bench
        places = [FileLocation([], file) for file in self._files("scenarios")]
        sets = [(place, self._scenario_set(place)) for place in places]
        # A world or a handed-over file may sit among the sets.
        other_uses = bench.data_files = set(self._worlds) | {
            attachment.path.resolve()
            for _, read in sets
            for attachment in read.attachments.values()
        }
        for place, read in sets:
            if read.scenarios or place.file.resolve() not in other_uses:
                self._found += place.found
                self._add(bench.sets, read, place.file)
        for file in self._files("evals"):
            self._add(bench.eval_sets, self._eval_set(FileLocation(self._found, file)), file)
        if not bench.sets and not self._found:
            self._found.append(
                f"{bench.folder} has no scenario sets. Add one as scenarios/<set id>.yaml "
                "(or .yml, .json, .jsonl)."
            )
        return self._found

    def _files(self, name: str) -> list[Path]:
        files = []
        for file in sorted((self._bench.folder / name).glob("[!.~]*")):
            if file.suffix.lower() in SUFFIXES:
                files.append(file)
            elif file.suffix.lower() == ".txt" and Path(file.stem).suffix.lower() in SUFFIXES:
                FileLocation(self._found, file).report(
                    (), f"is not read. Rename it to {file.stem}."
                )
        return files

    def _add(self, by_id: dict[str, Any], value: Any, file: Path) -> None:
        if file.stem in by_id:
            FileLocation(self._found, file).report(
                (), f"another file here has the id {file.stem!r} too. Rename or remove one."
            )
        by_id[file.stem] = value

    def _read(self, place: FileLocation, hint: Any, collection: Callable[[], Any] = list) -> Any:
        entity_types = self._bench.config.world_state.entity_types
        return read_data(place, hint, entity_types, collection=collection)

    def _eval_set(self, place: FileLocation) -> list[Eval]:
        data = self._read(place, EVAL_SET_FILE.hint)
        evals = (None if data is UNREADABLE else EVAL_SET_FILE.check(data, place)) or []
        rules.check_evals(self._bench, evals, place, ())
        rules.check_names(evals, place, ())
        return evals

    def _scenario_set(self, place: FileLocation) -> ScenarioSet:
        read = ScenarioSet(id=place.file.stem, file=place.file)
        data = self._read(place, SET_FILE.hint, PackedList)
        if data is UNREADABLE:
            return read
        if place.file.suffix.lower() == ".jsonl":
            data = {"scenarios": data or []}
        if not data or (isinstance(data, dict) and data.get("scenarios") == []):
            place.report((), "the set is empty. Add a scenario, or remove the file.")
            return read
        if not isinstance(data, dict):
            place.report((), "a set is a map. Put the list of scenarios under the key 'scenarios'.")
            return read
        entries = data.get("scenarios")
        if not isinstance(entries, list | PackedList):
            SET_FILE.check(data, place)
            return read
        # Scenarios are checked one by one, so that a mistake in one hides none in another.
        head = SET_FILE.check({**data, "scenarios": _STAND_IN}, place)
        world = None
        if head:
            read.evals = head.get("evals", [])
            rules.check_evals(self._bench, read.evals, place, ("evals",))
            rules.check_names(read.evals, place, ("evals",))
            world = self._world(head.get("world", {}), place)
            read.world = world or {}
        for index, entry in enumerate(entries):
            if len(place.found) > MAX_REPORTED:
                break
            at = FileLocation(place.found, place.file, place.line_of, ("scenarios", index))
            self._scenario(read, entry, at, world_is_known=world is not None)
        return read

    def _scenario(
        self, owner: ScenarioSet, entry: Any, place: FileLocation, world_is_known: bool
    ) -> None:
        name = entry.get("id") if isinstance(entry, dict) else None
        if name and isinstance(name, str):
            place.scenario = f"scenario {name[:80]!r}"
        else:
            place.scenario = f"scenario number {int(place.steps[-1]) + 1}"
        if (scenario := _SCENARIO.check(entry, place)) is None:
            return
        if first := self._files_by_id.get(scenario["id"]):
            place.report(("id",), f"duplicate id, already used in {first.name}. Rename one.")
        self._files_by_id[scenario["id"]] = owner.file
        owner.scenarios[scenario["id"]] = scenario
        rules.check_scenario(self._bench, owner, scenario, place)
        if world_is_known and "world" in scenario:
            rules.check_rows(self._bench, scenario["world"], owner.world, place, ("world",))

    def _world(self, given: str | Rows, place: FileLocation) -> Rows | None:
        """None when it could not be read."""
        if not isinstance(given, str):
            rules.check_rows(self._bench, given, {}, place, ("world",))
            return given
        path = beside(place.file, given)
        if not os.path.isfile(path):
            place.report(("world",), f"there is no file {path}. Give a path from this file.")
            return None
        key = path.resolve()
        if key not in self._worlds:
            at = FileLocation(self._found, path)
            data = self._read(at, _WORLD_FILE.hint)
            rows = self._worlds[key] = None if data is UNREADABLE else _WORLD_FILE.check(data, at)
            rules.check_rows(self._bench, rows or {}, {}, at, ())
        return self._worlds[key]
