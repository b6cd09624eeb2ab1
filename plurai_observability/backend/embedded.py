"""The backend that runs in the runner's own process."""

from collections.abc import Sequence
from pathlib import Path

from plurai_observability.backend import catalog, scoring
from plurai_observability.backend.evidence import Evidence
from plurai_observability.backend.scripted_user import next_scripted_move, script_for
from plurai_observability.bench.contents import ScenarioSet, with_offset
from plurai_observability.bench.formats import Inject, Scenario
from plurai_observability.bench.loading import collector_paused, load_bench
from plurai_observability.records.scenarios import (
    Catalog,
    Exchange,
    Injection,
    Played,
    Rows,
    ScenarioSetup,
    Scoring,
    Selection,
    TrialKey,
    UserMove,
)


class EmbeddedBackend:
    """Reads the bench once, when it is built, and raises `UsageError` if that has mistakes."""

    def __init__(self, folder: Path) -> None:
        self.bench = load_bench(folder)
        # Taken now, because an eval may import more when it runs.
        self._code = self.bench.modules.digests()

    async def catalog(self, selection: Selection) -> Catalog:
        with collector_paused():
            return catalog.build_catalog(self.bench, selection, self._code)

    async def shared_world(self, set_id: str) -> Rows:
        return self._set(set_id).world

    async def setup(self, key: TrialKey) -> ScenarioSetup:
        owner, scenario = self._scenario(key)
        return ScenarioSetup(
            item=catalog.dataset_item(owner, scenario),
            agent_context=scenario.get("agent_context", {}),
            world=scenario.get("world", {}),
            has_shared_world=bool(owner.world),
            inject=[_injection(fault) for fault in scenario.get("inject", ())],
            mock_answers=[dict(answer) for answer in scenario.get("mock_answers", ())],
            now=with_offset(scenario["now"]) if "now" in scenario else None,
            resume_seed=[dict(message) for message in scenario.get("resume_seed", ())] or None,
            inputs=scenario.get("inputs"),
        )

    async def next_turn(
        self, key: TrialKey, history: Sequence[Exchange], max_turns: int | None
    ) -> UserMove:
        owner, scenario = self._scenario(key)
        script = script_for(scenario.get("user", {}), key.trial)
        return await next_scripted_move(owner, script, history, max_turns)

    async def score(self, key: TrialKey, played: Played) -> Scoring:
        owner, scenario = self._scenario(key)
        evals = catalog.evals_for(owner, scenario, catalog.eval_set(self.bench, key.eval_set_id))
        catalog.refuse_models(self.bench, scenario, evals)
        evidence = Evidence(played, owner.world, scenario.get("world", {}))
        return await scoring.score(evals, evidence, self.bench.modules)

    def _set(self, set_id: str) -> ScenarioSet:
        return catalog.look_up("scenario set", set_id, self.bench.sets)

    def _scenario(self, key: TrialKey) -> tuple[ScenarioSet, Scenario]:
        owner = self._set(key.set_id)
        return owner, catalog.look_up("scenario", key.scenario_id, owner.scenarios)


def _injection(fault: Inject) -> Injection:
    return Injection(**fault, replaces_result="result" in fault)
