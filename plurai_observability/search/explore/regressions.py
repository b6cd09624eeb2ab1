"""Turns findings into a scenario set that fails for this agent, and passes once it is fixed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from plurai_observability.records.scenarios import Rows
from plurai_observability.records.trials import DatasetItem
from plurai_observability.search.explore.results import Finding
from plurai_observability.simulation.files.contents import Bench


@dataclass
class Originals:
    """What the explored scenarios were played from."""

    items: Sequence[DatasetItem]
    bench: Bench
    added_evals: Sequence[Mapping[str, Any]]
    """Those of `--eval-set-id`."""
    max_turns: int | None
    """That of `--max-turns`."""


def scenario_set(findings: Sequence[Finding], originals: Originals) -> dict[str, Any]:
    """It stands alone, so it can be put anywhere under a bench's `scenarios/`."""
    wanted = {finding.scenario_id for finding in findings}
    items = {item.scenario_id: item for item in originals.items if item.scenario_id in wanted}
    sets = originals.bench.sets
    taken = {name for each in sets.values() for name in each.scenarios}
    worlds = [sets[item.set_id].world for item in items.values()]
    shared = worlds[0] if all(world == worlds[0] for world in worlds) else {}
    scenarios = []
    # A variant with two symptoms is one scenario, since it has the evals for both.
    for finding in {(each.variant_id, each.trial): each for each in findings}.values():
        item = items[finding.scenario_id]
        scenario = _scenario(finding, item, originals)
        if not shared and (rows := sets[item.set_id].world):
            scenario["world"] = _merged(rows, scenario.get("world", {}))
        scenarios.append({"id": _free_id(finding.variant_id, taken), **scenario})
    return {**({"world": shared} if shared else {}), "scenarios": scenarios}


def _scenario(finding: Finding, item: DatasetItem, originals: Originals) -> dict[str, Any]:
    scenario = {"tags": list(dict.fromkeys([*item.tags, "finding"])), **item.input}
    scenario.pop("reviews", None)
    if user := dict(scenario.get("user", {})):
        if scripts := user.pop("scripts", None):
            user["script"] = scripts[finding.trial - 1]
        attachments = originals.bench.sets[item.set_id].attachments
        paths = {typed: str(each.path) for typed, each in attachments.items()}
        if "script" in user:
            user["script"] = [_with_paths(turn, paths) for turn in user["script"]]
        scenario["user"] = _with_paths(user, paths)
        if "goal" in user and originals.max_turns:
            scenario.setdefault("max_turns", originals.max_turns)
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
