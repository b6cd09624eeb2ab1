"""Makes a bench ready to play, or refuses it before any trial with the reason why."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from plurai_observability.process.pool import ChildPool, ImportFailed, Isolation
from plurai_observability.records.config import BenchConfig, HarnessInfo
from plurai_observability.records.events import FaultEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.scenarios import (
    Catalog,
    KnownTool,
    KnownTools,
    Rows,
    Selection,
    Shape,
)
from plurai_observability.simulation.backend.protocol import Backend
from plurai_observability.simulation.files.config import load_config
from plurai_observability.simulation.recordings import Recordings
from plurai_observability.util.errors import UsageError
from plurai_observability.util.wording import listed

if TYPE_CHECKING:
    from plurai_observability.settings.settings import Settings

HARNESS_FILE = "simulate.py"
PROGRAM = "plurai_observability.harness.program:HarnessProgram"
_SHOWN_LOG_CHARACTERS = 2000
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
    if catalog.resumed and "seed_state" not in hooks and not harness.restores_history:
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
    if catalog.unread_files:
        yield (
            f"Not read, since no set names them and they hold no scenarios: "
            f"{listed(catalog.unread_files, 20)}. A set is a .yaml, .json or .jsonl file, and a "
            "table is read where a scenario's cases name it."
        )
    if (owner := config.world_state.owner) != "mock" and "world_snapshot" not in harness.hooks:
        yield (
            f"The config declares world_state.owner: {owner}, and there is no world_snapshot(), "
            "so evals that read the world are not measured. Define it."
        )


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


class HarnessRefused(UsageError):
    """`fault` is set when the harness could not even be imported, and `harness` otherwise."""

    fault: FaultEvent | None = None
    harness: HarnessInfo | None = None


@dataclass
class SharedWorld:
    rows: Rows
    name: str


@dataclass(kw_only=True)
class LoadedBench:
    config: BenchConfig
    backend: Backend
    catalog: Catalog
    pool: ChildPool
    harness: HarnessInfo
    redactor: Redactor
    recordings: Recordings | None
    _worlds: dict[str, SharedWorld] = field(default_factory=dict)
    _loading: asyncio.Lock = field(default_factory=asyncio.Lock)

    @cached_property
    def tools(self) -> KnownTools:
        """What the harness and the scenarios say of each tool, for evals to be held against."""
        harness = self.harness
        return {
            name: KnownTool(
                parameters=harness.parameters.get(name),
                writes=bool(harness.descriptors.get(name, {}).get("writes_to")),
            )
            for name in (*harness.tools, *self.catalog.answered)
        }

    @cached_property
    def checked_parameters(self) -> dict[str, dict[str, str]]:
        """Of the tools that evals name. Each trial is stored with these, so that it stays small."""
        return {t: found for t, found in self.harness.parameters.items() if t in self.catalog.tools}

    async def shared_world(self, set_id: str) -> SharedWorld:
        async with self._loading:
            if set_id not in self._worlds:
                rows = await self.backend.shared_world(set_id)
                self._worlds[set_id] = SharedWorld(rows, self.pool.share_world(rows))
        return self._worlds[set_id]


def find_harness(path: Path) -> Path:
    """`path` is a bench folder or its harness file."""
    harness = path / HARNESS_FILE if path.is_dir() else path
    if not harness.is_file():
        raise UsageError(
            f"There is no {harness}. Name a bench folder, which holds {HARNESS_FILE}, "
            "or write one with: plurai init FOLDER"
        )
    if harness.suffix != ".py":
        raise UsageError(
            f"{harness} is not a harness. Name the bench folder, which holds {HARNESS_FILE}, "
            "and choose scenarios with --scenario-set-id or --scenario-id."
        )
    return harness


@asynccontextmanager
async def open_backend(
    folder: Path, settings: "Settings", cache_home: Path | None = None
) -> AsyncIterator[Backend]:
    if not settings.backend.url:
        from plurai_observability.simulation.backend.embedded import EmbeddedBackend

        async with aclosing(EmbeddedBackend(folder, settings, cache_home)) as embedded:
            yield embedded
        return
    from plurai_observability.simulation.backend.client import OrchestratorClient

    key = settings.backend.api_key
    async with OrchestratorClient(
        settings.backend.url, api_key=key.get_secret_value() if key else None
    ) as client:
        yield client


@asynccontextmanager
async def open_bench(
    harness: Path,
    backend: Backend,
    selection: Selection,
    settings: "Settings",
    *,
    on_note: Callable[[str], None],
    isolation: Isolation = "fresh",
    fork: bool = True,
    shape: Shape | None = None,
    cache_home: Path | None = None,
) -> AsyncIterator[LoadedBench]:
    """Raises UsageError for a bench that cannot be played as selected."""
    config = load_config(harness.parent)
    config.shape = shape or config.shape
    redactor = Redactor(settings.secrets(), config.redact)
    recordings = Recordings.of_bench(cache_home or harness.parent, selection.models.cache)

    def add_secrets(secrets: Iterable[str]) -> None:
        redactor.add_secrets(secrets := list(secrets))
        # A served backend is sent no secrets.
        if tell_backend := getattr(backend, "add_secrets", None):
            tell_backend(secrets)

    pool = ChildPool(
        harness.resolve(),
        config,
        private_prefixes=settings.private_prefixes(),
        isolation=isolation,
        fork=fork,
        on_secrets=add_secrets,
        on_note=on_note,
        program=PROGRAM,
        variables=recordings.begin_run() if recordings else None,
    )
    try:
        catalog = await backend.catalog(selection)
        # A served backend keeps the scenarios' files to itself.
        if files := getattr(backend, "bench", None):
            folder = harness.resolve().parent
            pool.data_files = [str(f) for f in files.data_files if not f.is_relative_to(folder)]
        info = await inspect_harness(pool, harness, redactor)
        if reasons := list(refusals(info, config, catalog)):
            refusal = HarnessRefused("\n".join(f"{harness}: {reason}" for reason in reasons))
            refusal.harness = info
            raise refusal
        if info.model_tools:
            # Known only now, because a mode in the harness's code wins over the config's.
            models = replace(selection.models, tools=list(info.model_tools))
            await backend.catalog(replace(selection, models=models))
        for warning in warnings(info, config, catalog):
            on_note(warning)
        yield LoadedBench(
            config=config,
            backend=backend,
            catalog=catalog,
            pool=pool,
            harness=info,
            redactor=redactor,
            recordings=recordings,
        )
    finally:
        await pool.close()


async def inspect_harness(pool: ChildPool, harness: Path, redactor: Redactor) -> HarnessInfo:
    try:
        return HarnessInfo(**await pool.inspect())
    except ImportFailed as failed:
        fault = redactor.copy(failed.fault)
        printed = redactor.text(failed.log)[-_SHOWN_LOG_CHARACTERS:]
        details = f"{printed}{fault.traceback or fault.message}".strip()
        refusal = HarnessRefused(f"{harness} cannot be imported. Fix this first:\n{details}")
        refusal.fault = fault
        raise refusal from None
