"""The traps that show without playing a scenario, beyond those that every run looks for."""

import ast
from collections.abc import Iterator

from plurai_observability.authoring.checking.findings import Finding
from plurai_observability.authoring.checking.history import why_forgetful
from plurai_observability.authoring.checking.source import Source
from plurai_observability.evals.checks.tools import expected_calls
from plurai_observability.harness.hooks import HOOKS
from plurai_observability.records.config import BenchConfig, HarnessInfo
from plurai_observability.records.scenarios import Catalog
from plurai_observability.records.trials import DatasetItem


def nested_loops(source: Source) -> Iterator[Finding]:
    for hook in HOOKS:
        for module, call in source.calls_from(hook):
            if module.full_name(call.func) != "asyncio.run":
                continue
            where = f"{module.place(call)}: {hook} calls asyncio.run()"
            if isinstance(source.function(hook), ast.AsyncFunctionDef):
                yield Finding(
                    "error",
                    f"{where}, which fails inside the runner's event loop. "
                    "Await the coroutine instead.",
                )
            else:
                yield Finding(
                    "warning",
                    f"{where}. Each call makes a new event loop, which breaks async clients that "
                    f"outlive it. Write async def {hook}, and await the coroutine.",
                )


def unanswered_tools(harness: HarnessInfo, catalog: Catalog) -> Iterator[Finding]:
    for tool, mode in harness.routed.items():
        if mode == "mock" and tool not in (*harness.mocks, *catalog.answered):
            yield Finding(
                "warning",
                f"The tool {tool!r} is mocked, and nothing answers it. Register a handler with "
                f'@plurai.mock("{tool}"), or give the tool the mode "real".',
            )


def unmatchable_arguments(harness: HarnessInfo, catalog: Catalog) -> Iterator[Finding]:
    """Warns before any trial of what would leave an eval undecided in each of them."""
    scenario_ids: dict[tuple[str, str], str] = {}
    for item in catalog.items:
        for spec in item.expected.get("evals", ()):
            for call in expected_calls(spec):
                for name in call.get("args", ()):
                    scenario_ids.setdefault((call["tool"], name), item.scenario_id)
    for (tool, name), scenario_id in scenario_ids.items():
        known = harness.parameters.get(tool)
        if known and not name.startswith("$") and {name, name.split(".")[0]}.isdisjoint(known):
            yield Finding(
                "warning",
                f"Scenario {scenario_id!r} checks a call to {tool} with the argument {name!r}, "
                f"and the mock names only {', '.join(known)}. Check the spelling, or the eval "
                "will be undecided.",
            )


def lost_history(source: Source, config: BenchConfig, catalog: Catalog) -> Iterator[Finding]:
    if config.shape == "pipeline" or (cause := why_forgetful(source)) is None:
        return
    matters = config.agent.io.may_open or any(map(_has_later_turns, catalog.items))
    yield Finding(
        "warning" if matters else "note",
        f"The harness seems to keep no history: {cause} The payload holds only the new message, "
        "so the agent would start each turn afresh"
        + ("." if matters else " once a scenario has more than one."),
    )


def _has_later_turns(item: DatasetItem) -> bool:
    user = item.input.get("user") or {}
    scripts = user.get("scripts") or [user.get("script", [])]
    return not user or "goal" in user or any(len(script) > 1 for script in scripts)
