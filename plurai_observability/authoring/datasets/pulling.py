"""`plurai scenarios pull`, from the arguments to the written set."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from plurai_observability.authoring.datasets.reach import Reach
from plurai_observability.authoring.datasets.rows import Scenario, scenario_of
from plurai_observability.authoring.set_file import NewSet, id_from, refuse_all
from plurai_observability.authoring.traces.scenarios import CUT
from plurai_observability.bridge.sink.base import BaseSink
from plurai_observability.bridge.sink.factory import create_observability_sink
from plurai_observability.bridge.trace.reading import DatasetRow
from plurai_observability.evals.modules import EvalModules
from plurai_observability.records.redaction import REDACTED, Redactor
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.backend.catalog import dataset_item
from plurai_observability.simulation.files import formats, rules
from plurai_observability.simulation.files.config import load_config
from plurai_observability.simulation.files.contents import Bench, ScenarioSet
from plurai_observability.simulation.files.loading import SET_FILE, load_bench
from plurai_observability.simulation.files.mistakes import FileLocation
from plurai_observability.simulation.files.read import beside, read_data
from plurai_observability.simulation.files.validation import Schema
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_jsonable, to_text

_SCENARIO = Schema[formats.Scenario](formats.Scenario)
_READ_SECONDS = 300.0


@dataclass
class PulledRow:
    """What became of one row."""

    row_id: str
    scenario: Scenario | None = None
    is_in_bench: bool = False
    """The bench has this very scenario already, so it is not written again."""
    notes: list[str] = field(default_factory=list)
    """Without a scenario, why there is none."""


def pull_dataset(name: str, out: NewSet, settings: Settings) -> list[PulledRow]:
    """Writes the rows that the bench lacks. Raises `UsageError` when no row is a scenario."""
    bench = _bench_of(out)
    rows, synced_dataset = _read(name, settings)
    redactor = Redactor(settings.secrets(), bench.config.redact if bench else ())
    puller = _Puller(name, out, bench, redactor, keeps_rows=name == (synced_dataset or out.id))
    pulled = [puller.pull(row) for row in rows]
    if scenarios := [each.scenario for each in pulled if each.scenario]:
        comment = [f"Made by `plurai scenarios pull` from the dataset {name}."]
        out.write(_shared_world(rows, bench, out) | {"scenarios": scenarios}, comment)
    elif not any(each.is_in_bench for each in pulled):
        reasons = [f"row {each.row_id}: {note}." for each in pulled for note in each.notes]
        raise refuse_all(f"The dataset {name!r} gives no scenario:", reasons or ["It has no rows."])
    return pulled


class _Puller:
    def __init__(
        self, dataset: str, out: NewSet, bench: Bench | None, redactor: Redactor, keeps_rows: bool
    ) -> None:
        """`keeps_rows` says that syncing the new set writes to the very rows that a sync wrote."""
        self._dataset, self._out, self._bench = dataset, out, bench
        self._redactor, self._keeps_rows = redactor, keeps_rows
        self._by_id: dict[str, tuple[ScenarioSet, formats.Scenario]] = {}
        self._by_row: dict[str, list[tuple[ScenarioSet, formats.Scenario]]] = {}
        self._reach = Reach(bench)
        for owner in bench.sets.values() if bench else ():
            for scenario in owner.scenarios.values():
                self._by_id[scenario["id"]] = owner, scenario
                if (source := scenario.get("source")) and source["dataset"] == dataset:
                    self._by_row.setdefault(source["row"], []).append((owner, scenario))
        out.reserve_ids(self._by_id)
        self._own_ids: set[str] = set()

    def pull(self, row: DatasetRow) -> PulledRow:
        pulled = PulledRow(row.id)
        shape = self._bench.config.shape if self._bench else None
        content = self._redactor.copy(to_jsonable(scenario_of(row, shape)))
        # A row that was duplicated on the platform has the id of the row that it was copied from.
        own_id = row.scenario_id if row.scenario_id not in self._own_ids else None
        self._own_ids.add(own_id or "")
        held = self._by_row.get(row.id, [])
        if own_id in self._by_id:
            held = [*held, self._by_id[own_id]]
        if any(self._as_row(*each) == content for each in held):
            pulled.is_in_bench = True
            return pulled
        pulled.notes = self._mistakes({"id": "row"} | content)
        if pulled.notes:
            return pulled
        scenario_id = self._out.claim_id(row.scenario_id or _new_id(content, row.id))
        pulled.scenario = {"id": scenario_id} | content
        if not (self._keeps_rows and scenario_id == own_id):
            pulled.scenario["source"] = {"dataset": self._dataset, "row": row.id}
        for owner, scenario in held:
            pulled.notes.append(
                f"it differs from {scenario['id']!r} in {owner.file.name}. Keep one of the two"
            )
        pulled.notes += _caveats(content)
        return pulled

    def _as_row(self, owner: ScenarioSet, scenario: formats.Scenario) -> Any:
        """What a scenario of the bench would be if it were synced and then pulled."""
        item = dataset_item(owner, scenario)
        tags = {"tags": item.tags} if item.tags else {}
        return self._redactor.copy(to_jsonable(tags | item.input | item.expected))

    def _mistakes(self, content: Scenario) -> list[str]:
        """One mistake in a set would stop the whole bench from loading."""
        if "user" not in content and "inputs" not in content:
            return ["its input has nothing for a user to say. Give it text, or chat messages"]
        place = FileLocation([], self._out.path)
        scenario = _SCENARIO.check(content, place)
        if scenario and (reaching := list(self._reach.overstepped_by(scenario, self._out.path))):
            return reaching
        if scenario is not None and self._bench:
            owner = ScenarioSet(id=self._out.id, file=self._out.path)
            rules.check_scenario(self._bench, owner, scenario, place)
        return [found.removeprefix(str(place.file)).strip(",:. ") for found in place.found]


def _bench_of(out: NewSet) -> Bench | None:
    if out.bench is None:
        return None
    if out.has_other_sets:
        return load_bench(out.bench)
    return Bench(folder=out.bench, config=load_config(out.bench), modules=EvalModules(out.bench))


def _read(name: str, settings: Settings) -> tuple[list[DatasetRow], str | None]:
    """The dataset's rows, and the dataset that the settings send every set to, if they name one."""
    sink = create_observability_sink(settings)
    try:
        if not isinstance(sink, BaseSink):
            raise UsageError(
                "pull reads from the enabled platform, and none that has datasets is enabled. "
                "Set one <SINK>__ENABLED variable, such as LANGFUSE__ENABLED=true."
            )
        return sink.read_dataset(name, _READ_SECONDS), sink.config.dataset
    finally:
        sink.close(0)


def _shared_world(rows: Sequence[DatasetRow], bench: Bench | None, out: NewSet) -> dict[str, Any]:
    """No row holds its set's shared world, so that is taken from the bench's set of that id."""
    set_ids = {row.set_id for row in rows if row.set_id}
    owner = bench.sets.get(set_ids.pop()) if bench and len(set_ids) == 1 else None
    if owner is None or not owner.world:
        return {}
    written = read_data(FileLocation([], owner.file), SET_FILE.hint, {})
    if isinstance(written, dict) and isinstance(written.get("world"), str):
        path = os.path.relpath(beside(owner.file, written["world"]), out.path.parent)
        return {"world": path.replace(os.sep, "/")}
    return {"world": owner.world}


def _new_id(content: Scenario, row_id: str) -> str:
    user = content.get("user", {})
    words = user.get("script") or user.get("goal") or list(content.get("inputs", {}).values())
    return id_from(to_text(words), row_id) or "row"


def _caveats(content: Scenario) -> Iterator[str]:
    written = to_text(content)
    if CUT.search(written):
        yield "the platform holds a long value only in part, and so does the scenario"
    if REDACTED in written:
        yield f"it has {REDACTED} in place of a secret. Put in a made-up value"
