"""Reasons to refuse a bench before any trial is played."""

import re
from collections.abc import Iterator
from pathlib import Path

from plurai_observability.records.scenarios import Catalog, Shape
from plurai_observability.runner.children.pool import HarnessInfo
from plurai_observability.world.config import BenchConfig

_ROUTERS = re.compile(
    rb"apply_mocks|mock_wrap|MockToolNode|mock_service_url|MockService|confine|code_action_env"
)
_SIGNATURES = {
    "invoke_agent": ((1, 2), "invoke_agent(payload, config=None)"),
    "invoke_pipeline": ((1,), "invoke_pipeline(inputs)"),
    "seed_state": (
        (3,),
        "seed_state(initial_agent_context, initial_world_state, resume_seed=None)",
    ),
    "reset": ((0,), "reset()"),
    "world_snapshot": ((0,), "world_snapshot()"),
}


def refusals(harness: HarnessInfo, config: BenchConfig, catalog: Catalog) -> Iterator[str]:
    hooks = harness.hooks
    yield from _shape_refusals(harness, config.shape, catalog)
    for name, counts in hooks.items():
        passed, signature = _SIGNATURES[name]
        if not set(passed) & set(counts):
            yield f"{name} has the wrong parameters. Define it as {signature}."
    if (owner := config.world_state.owner) != "mock" and "reset" not in hooks:
        yield (
            f"The config declares world_state.owner: {owner}, and there is no reset(). "
            "Define reset() to clear that store before each scenario."
        )
    for tool, described in harness.model_tools.items():
        if not described:
            yield (
                f"A model plays the tool {tool!r}, which has no descriptor to play it from. "
                f"Add tools.{tool}.descriptor to plurai.config.yaml."
            )
    if catalog.resumed and "seed_state" not in hooks:
        yield (
            f"Scenario {catalog.resumed[0]!r} has a resume_seed, and there is no seed_state to "
            f"restore it. Define {_SIGNATURES['seed_state'][1]}."
        )


def warnings(harness: HarnessInfo, config: BenchConfig, catalog: Catalog) -> Iterator[str]:
    for tool, scenario_id in catalog.tools.items():
        if tool not in harness.tools and tool not in catalog.answered:
            known = f"It knows {', '.join(harness.tools)}. " if harness.tools else ""
            yield (
                f"Scenario {scenario_id!r} names the tool {tool!r}, which the bench does not know. "
                f"{known}Check the spelling, or list it under tools: in plurai.config.yaml."
            )
    if routes_nothing(harness):
        yield (
            f"No tool is routed to the mocks of {', '.join(harness.mocks)}, so the real tools may "
            "run. Route them with plurai.apply_mocks, mock_wrap, MockToolNode or code_action_env."
        )
    for tool in harness.unreached:
        yield (
            f"apply_mocks could not reach {tool!r}, so the real tool may run. Pass the module "
            "that defines it under that name, or wrap it with mock_wrap where it is built."
        )
    for tool, holder in harness.stale.items():
        yield (
            f"apply_mocks could not reach {tool!r} in {holder}, which still holds the real "
            "function, so the real tool may run. Call apply_mocks before importing the agent, "
            "or wrap that reference with mock_wrap."
        )
    if (owner := config.world_state.owner) != "mock" and "world_snapshot" not in harness.hooks:
        yield (
            f"The config declares world_state.owner: {owner}, and there is no world_snapshot(), "
            "so evals that read the world are not measured. Define it."
        )


def routes_nothing(harness: HarnessInfo) -> bool:
    if harness.routed or not harness.mocks:
        return False
    # A harness may route its tools during a turn, which importing it does not show.
    files = filter(Path.is_file, map(Path, harness.own_files.values()))
    return not any(_ROUTERS.search(file.read_bytes()) for file in files)


def _shape_refusals(harness: HarnessInfo, shape: Shape | None, catalog: Catalog) -> Iterator[str]:
    hook = "invoke_pipeline" if shape == "pipeline" else "invoke_agent"
    if shape is None and hook not in harness.hooks and "invoke_pipeline" in harness.hooks:
        yield (
            "It has invoke_pipeline and no invoke_agent, and no shape is declared. "
            "Add shape: pipeline to plurai.config.yaml."
        )
        return
    if hook not in harness.hooks:
        yield f"It has no {hook}, which a {shape or 'dialog'} needs. Define {_SIGNATURES[hook][1]}."
    pipelines = set(catalog.pipelines)
    if len(pipelines) == (len(catalog.items) if shape == "pipeline" else 0):
        return
    for item in catalog.items:
        if (item.scenario_id in pipelines) != (shape == "pipeline"):
            has, needs = ("user", "inputs") if shape == "pipeline" else ("inputs", "user")
            yield (
                f"Scenario {item.scenario_id!r} has {has}, and a {shape or 'dialog'} needs "
                f"{needs}. Change the scenario, or shape: in plurai.config.yaml."
            )
            return
