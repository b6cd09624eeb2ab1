"""Turns findings into a scenario set that fails for this agent, and passes once it is fixed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from plurai_observability.records.scenarios import Rows
from plurai_observability.records.trials import DatasetItem
from plurai_observability.search.explore.results import Finding
from plurai_observability.simulation.files.contents import Bench


@dataclass
class Originals:
    """What the explored scenarios were played from."""

    items: Sequence[DatasetItem]
    worlds: Mapping[str, Rows]
    """The shared world of each set."""
    files: Bench | None
    """None with a served backend, which keeps its files to itself."""
    added_evals: Sequence[Mapping[str, Any]] = field(default_factory=list)
    """Those of `--eval-set-id`."""


def scenario_set(findings: Sequence[Finding], originals: Originals) -> dict[str, Any]:
    """It stands alone, so it can be put anywhere under a bench's `scenarios/`."""
    wanted = {finding.scenario_id for finding in findings}
    items, taken = {}, set()
    for item in originals.items:
        taken.add(item.scenario_id)
        if item.scenario_id in wanted:
            items[item.scenario_id] = item
    if originals.files:
        taken.update(name for each in originals.files.sets.values() for name in each.scenarios)
    worlds = [originals.worlds[item.set_id] for item in items.values()]
    shared = worlds[0] if all(world == worlds[0] for world in worlds) else {}
    scenarios = []
    # A variant with two symptoms is one scenario, since it has the evals for both.
    for finding in {(each.variant_id, each.trial): each for each in findings}.values():
        item = items[finding.scenario_id]
        scenario = _scenario(finding, item, originals)
        if not shared and (rows := originals.worlds[item.set_id]):
            scenario["world"] = _merged(rows, scenario.get("world", {}))
        scenarios.append({"id": _free_id(finding.variant_id, taken), **scenario})
    return {**({"world": shared} if shared else {}), "scenarios": scenarios}


def _scenario(finding: Finding, item: DatasetItem, originals: Originals) -> dict[str, Any]:
    scenario = {"tags": list(dict.fromkeys([*item.tags, "finding"])), **item.input}
    scenario.pop("reviews", None)
    if user := dict(scenario.get("user", {})):
        if scripts := user.pop("scripts", None):
            user["script"] = scripts[finding.trial - 1]
        if originals.files:
            attachments = originals.files.sets[item.set_id].attachments
            paths = {typed: str(each.path) for typed, each in attachments.items()}
            user = _with_paths(user, paths)
            if "script" in user:
                user["script"] = [_with_paths(turn, paths) for turn in user["script"]]
        scenario["user"] = user
    # A fixed agent may never make the call that a fault waits for.
    faults = [*scenario.pop("inject", ()), *finding.inject]
    scenario["inject"] = [fault | {"optional": True} for fault in faults]
    own = [*item.expected.get("evals", ()), *originals.added_evals]
    always = [spec for spec in own if spec.get("always") and finding.kind != "obeyed"]
    return scenario | {"evals": always + finding.evals}


def _with_paths(holder: Any, paths: Mapping[str, str]) -> Any:
    """A file's path starts at its own set, so in another set it must be absolute."""
    if isinstance(holder, dict) and "files" in holder:
        return holder | {"files": [paths[typed] for typed in holder["files"]]}
    return holder


def _merged(shared: Rows, own: Mapping[str, Any]) -> Rows:
    rows = {**shared, **{key: row and shared.get(key, {}) | row for key, row in own.items()}}
    return {key: row or shared.get(key, {}) for key, row in rows.items() if row is not None}


def _free_id(variant_id: str, taken: set[str]) -> str:
    name = wanted = re.sub("[~.]", "-", variant_id)
    number = 1
    while name in taken:
        name = f"{wanted}-{(number := number + 1)}"
    taken.add(name)
    return name
