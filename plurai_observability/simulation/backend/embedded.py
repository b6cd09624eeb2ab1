"""The backend that runs in the runner's own process."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from plurai_observability.evals.evidence import Evidence
from plurai_observability.evals.faults import to_injection
from plurai_observability.evals.scoring import Scorer
from plurai_observability.evals.spec import Eval
from plurai_observability.models.roles import Roles
from plurai_observability.records.scenarios import (
    Catalog,
    Changes,
    Exchange,
    Played,
    Rows,
    ScenarioSetup,
    Scoring,
    Selection,
    ToolPlay,
    ToolRequest,
    TrialKey,
    UserMove,
)
from plurai_observability.records.trials import stable_id
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.backend import catalog
from plurai_observability.simulation.files.contents import ScenarioSet, with_offset
from plurai_observability.simulation.files.formats import Scenario
from plurai_observability.simulation.files.loading import collector_paused, load_bench
from plurai_observability.simulation.users.scripted import next_scripted_move, script_for

_GOAL_TURNS = 5
"""The default limit on the turns of a simulated user."""


class EmbeddedBackend:
    """Reads the bench once, when it is built, and raises `UsageError` if that has mistakes.

    Without `settings`, it reads its own when it first needs a model. `cache_home` holds the model
    cache in place of the bench's folder.
    """

    def __init__(
        self, folder: Path, settings: Settings | None = None, cache_home: Path | None = None
    ) -> None:
        self.bench = load_bench(folder)
        self._roles = Roles(cache_home or folder, settings, self.bench.config.redact)
        self._scorer = Scorer(self._roles, self.bench.modules)
        self._world_digests: dict[str, str] = {}
        # Taken now, because an eval may import more when it runs.
        self._code = self.bench.modules.digests()

    async def catalog(self, selection: Selection) -> Catalog:
        with collector_paused():
            found = catalog.build_catalog(self.bench, selection, self._code)
        catalog.refuse_models(self.bench, selection, self._roles)
        return found

    async def shared_world(self, set_id: str) -> Rows:
        return self._set(set_id).world

    async def setup(self, key: TrialKey) -> ScenarioSetup:
        scenario_set, scenario = self._scenario(key)
        return ScenarioSetup(
            item=catalog.dataset_item(scenario_set, scenario),
            agent_context=scenario.get("agent_context", {}),
            world=scenario.get("world", {}),
            has_shared_world=bool(scenario_set.world),
            inject=[to_injection(fault) for fault in scenario.get("inject", ())],
            mock_answers=[dict(answer) for answer in scenario.get("mock_answers", ())],
            now=with_offset(scenario["now"]) if "now" in scenario else None,
            resume_seed=[dict(message) for message in scenario.get("resume_seed", ())] or None,
            inputs=scenario.get("inputs"),
            expects_exception=any(
                "raises" in spec for spec in self._evals(key, scenario_set, scenario)
            ),
        )

    async def next_turn(
        self, key: TrialKey, history: Sequence[Exchange], max_turns: int | None
    ) -> UserMove:
        scenario_set, scenario = self._scenario(key)
        user = scenario.get("user", {})
        script = script_for(user, key.trial)
        max_turns = scenario.get("max_turns", max_turns)
        taken = sum(exchange.index > 0 for exchange in history)
        if "goal" not in user or taken < len(script):
            return await next_scripted_move(scenario_set, script, history, max_turns)
        if taken >= (max_turns or max(_GOAL_TURNS, len(script) + 1)):
            if taken == len(script):
                # A goal that never got a turn was not tested.
                return UserMove(cut_short=True)
            return UserMove(out_of_turns=True, default_turn_limit=max_turns is None)
        from plurai_observability.simulation.users.simulated import next_simulated_move

        caller = self._roles.caller("simulator", key)
        return await next_simulated_move(
            caller, scenario_set, scenario, history, taken == len(script)
        )

    async def play_tool(self, key: TrialKey, request: ToolRequest) -> ToolPlay:
        from plurai_observability.simulation.backend.played_tools import play_tool

        _, scenario = self._scenario(key)
        player = self._roles.caller("tool", key, request.repeat)
        reviewer = self._roles.caller("tool", key, request.repeat, played_by="judge")
        world = self.bench.config.world_state
        return await play_tool(player, reviewer, request, world, scenario.get("now"))

    async def score(self, key: TrialKey, played: Played) -> Scoring:
        scenario_set, scenario = self._scenario(key)
        seed = scenario.get("world", {})
        evidence = Evidence(
            played,
            scenario_set.world,
            seed,
            self._world_digest(scenario_set, seed),
            config=self.bench.config,
            resume_seed=[dict(message) for message in scenario.get("resume_seed", ())],
        )
        evals = self._evals(key, scenario_set, scenario)
        if played.fault_evals is not None:
            evals = catalog.evals_under_faults(evals, played.fault_evals)
        scored = await self._scorer.score(evals, evidence, key)
        if "goal" in scenario.get("user", ()) and self._roles.settings.simulator.audit:
            from plurai_observability.simulation.users.audit import audit_failure

            await audit_failure(scored, scenario, evidence, self._roles, self._scorer.judge, key)
        return scored

    def add_secrets(self, secrets: Iterable[str]) -> None:
        """Keeps keys that only the agent's process has seen out of prompts and the model cache."""
        self._roles.add_secrets(secrets)

    async def aclose(self) -> None:
        await self._roles.aclose()

    def _evals(self, key: TrialKey, scenario_set: ScenarioSet, scenario: Scenario) -> list[Eval]:
        return catalog.evals_for(
            scenario_set, scenario, catalog.eval_set(self.bench, key.eval_set_id)
        )

    def _world_digest(self, scenario_set: ScenarioSet, seed: Changes) -> str:
        if scenario_set.id not in self._world_digests:
            self._world_digests[scenario_set.id] = stable_id(
                json.dumps(scenario_set.world, sort_keys=True)
            )
        return stable_id(self._world_digests[scenario_set.id], json.dumps(seed, sort_keys=True))

    def _set(self, set_id: str) -> ScenarioSet:
        return catalog.look_up("scenario set", set_id, self.bench.sets)

    def _scenario(self, key: TrialKey) -> tuple[ScenarioSet, Scenario]:
        scenario_set = self._set(key.set_id)
        return scenario_set, catalog.look_up("scenario", key.scenario_id, scenario_set.scenarios)
