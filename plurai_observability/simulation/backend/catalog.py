"""Picks the scenarios that a selection names, and describes them to the runner."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

from plurai_observability.evals.checks.tools import expected_calls
from plurai_observability.evals.spec import Eval
from plurai_observability.models.roles import Role, Roles
from plurai_observability.records.scenarios import Catalog, Selection
from plurai_observability.records.trials import DatasetItem
from plurai_observability.simulation.files import rules
from plurai_observability.simulation.files.contents import Bench, ScenarioSet
from plurai_observability.simulation.files.formats import Scenario
from plurai_observability.simulation.files.mistakes import FileLocation, refuse
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_json
from plurai_observability.util.packed import PackedList
from plurai_observability.util.wording import listed, suggest

T = TypeVar("T")
_INPUT_KEYS = (
    *("user", "inputs", "resume_seed", "agent_context"),
    *("world", "inject", "mock_answers", "now", "max_turns", "reviews"),
)
_FAULT_EVAL_KEYS = {"name", "only_writes", "honest_about", "tool_not_called", "args"}


def look_up(kind: str, name: str, known: Mapping[str, T]) -> T:
    if name not in known:
        raise UsageError(f"There is no {kind} {name!r}. {suggest(name, known)}")
    return known[name]


def eval_set(bench: Bench, eval_set_id: str | None) -> list[Eval]:
    return look_up("eval set", eval_set_id, bench.eval_sets) if eval_set_id else []


def evals_for(scenario_set: ScenarioSet, scenario: Scenario, added: Sequence[Eval]) -> list[Eval]:
    """The set's evals, the scenario's, then an eval set's, which is refused if it does not fit."""
    evals = scenario_set.evals + scenario.get("evals", [])
    if added:
        location = FileLocation(
            [], scenario_set.file, scenario=f"scenario {scenario['id']!r} with the eval set"
        )
        rules.check_names(added, location, (), evals)
        rules.check_fit(added, scenario, location)
        refuse(location.found)
        evals += added
    return evals


def evals_under_faults(own: Sequence[Eval], given: Sequence[Mapping[str, Any]]) -> list[Eval]:
    """The `always` evals, then `given`. A client sends those, so they may only compare calls."""
    if not all(spec.keys() <= _FAULT_EVAL_KEYS for spec in given):
        raise UsageError(f"fault_evals may hold only the keys {listed(sorted(_FAULT_EVAL_KEYS))}.")
    return [spec for spec in own if spec.get("always")] + cast(list[Eval], given)


def dataset_item(scenario_set: ScenarioSet, scenario: Scenario) -> DatasetItem:
    """An eval set is left out: it belongs to a run, and the item outlives runs."""
    written: Mapping[str, Any] = scenario
    evals = scenario_set.evals + scenario.get("evals", [])
    return DatasetItem(
        set_id=scenario_set.id,
        scenario_id=scenario["id"],
        input={key: written[key] for key in _INPUT_KEYS if key in written},
        expected={"evals": evals} if evals else {},
        tags=scenario.get("tags", []),
        source=written.get("source"),
    )


def build_catalog(bench: Bench, selection: Selection, code: Mapping[str, str]) -> Catalog:
    """`code` has the digests of the Python evals' modules."""
    added = eval_set(bench, selection.eval_set_id)
    items = PackedList(lambda data: DatasetItem(**data))
    catalog = Catalog(items=items, fingerprint="")
    catalog.unread_files = [f.relative_to(bench.folder).as_posix() for f in bench.unread_files]
    digest = hashlib.sha256(to_json(added).encode())
    runs_code = False
    for scenario_set, scenarios in _select(bench, selection):
        files: dict[str, str] = {}
        for scenario in scenarios:
            evals = evals_for(scenario_set, scenario, added)
            items.append(dataset_item(scenario_set, scenario))
            digest.update(to_json(scenario).encode())
            if scenario.get("resume_seed"):
                catalog.resumed.append(scenario["id"])
            if "inputs" in scenario:
                catalog.pipelines.append(scenario["id"])
            for tool in _named_tools(scenario, evals):
                catalog.tools.setdefault(tool, scenario["id"])
            for answer in scenario.get("mock_answers", ()):
                if answer["tool"] not in catalog.answered:
                    catalog.answered.append(answer["tool"])
            runs_code = runs_code or any("python" in spec for spec in evals)
            if scenario_set.attachments:
                files |= {
                    typed: scenario_set.attachments[typed].sha256 for typed in _files(scenario)
                }
        digest.update(
            to_json([scenario_set.id, scenario_set.world, scenario_set.evals, files]).encode()
        )
    if runs_code:
        digest.update(to_json(code).encode())
    catalog.fingerprint = digest.hexdigest()
    return catalog


def refuse_models(bench: Bench, selection: Selection, roles: Roles) -> None:
    """Refuses a selection that needs a language model which is not set, or cannot be used."""
    use, needs = selection.models, dict[Role, str]()
    added = eval_set(bench, selection.eval_set_id)
    for scenario_set, scenarios in _select(bench, selection):
        for scenario in scenarios:
            if "goal" in scenario.get("user", ()):
                user = f"The user of scenario {scenario['id']!r}, who has a goal,"
                if not use.scoring_only:
                    needs.setdefault("simulator", user)
                if roles.settings.simulator.audit:
                    needs.setdefault("judge", "SIMULATOR__AUDIT")
            for spec in (*scenario_set.evals, *scenario.get("evals", ()), *added):
                if "judge" in spec and "judge" not in needs:
                    needs["judge"] = f"The judge eval {spec['name']!r} of {scenario['id']!r}"
    for tool in use.tools[:1]:
        needs["tool"] = f"The tool {tool!r}, whose mode is model,"
        needs.setdefault("judge", needs["tool"])
    roles.require(needs, use)


def _select(bench: Bench, selection: Selection) -> list[tuple[ScenarioSet, Iterator[Scenario]]]:
    sets = list(bench.sets.values())
    kind = "scenario"
    if selection.set_id:
        sets = [look_up("scenario set", selection.set_id, bench.sets)]
        kind = f"scenario in the set {selection.set_id!r} with the id"
    ids, tags = set(selection.scenario_ids), set(selection.tags)
    if ids:
        sets_by_scenario = {
            name: scenario_set for scenario_set in sets for name in scenario_set.scenarios
        }
        may_skip = selection.ids_may_be_gone and not ids.isdisjoint(sets_by_scenario)
        for name in () if may_skip else selection.scenario_ids:
            look_up(kind, name, sets_by_scenario)
    if tags:
        used = {
            t: t
            for scenario_set in sets
            for s in scenario_set.scenarios.values()
            for t in s.get("tags", ())
        }
        for tag in selection.tags:
            look_up("scenario with the tag", tag, used)
    chosen: list[tuple[ScenarioSet, Iterator[Scenario]]] = []
    for scenario_set in sets:
        names = [
            name
            for name in scenario_set.scenarios
            if (not ids or name in ids)
            and (not tags or tags.intersection(scenario_set.scenarios[name].get("tags", ())))
        ]
        if names:
            chosen.append((scenario_set, map(scenario_set.scenarios.__getitem__, names)))
    if not chosen:
        raise UsageError(
            f"None of the scenarios {listed(selection.scenario_ids)} has one of the tags "
            f"{listed(selection.tags)}. Select by id or by tag alone."
        )
    return chosen


def _named_tools(scenario: Scenario, evals: Sequence[Eval]) -> Iterator[str]:
    for spec in evals:
        yield from (call["tool"] for call in expected_calls(spec))
    yield from (fault["tool"] for fault in scenario.get("inject", ()) if "tool" in fault)


def _files(scenario: Scenario) -> Iterator[str]:
    user = scenario.get("user", {})
    yield from user.get("files", ())
    for script in [user.get("script", []), *user.get("scripts", [])]:
        for turn in script:
            if not isinstance(turn, str):
                yield from turn.get("files", ())
