"""A bench made ready to play: its config, backend and children."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from plurai_observability.backend.protocol import Backend
from plurai_observability.bench.config import load_config
from plurai_observability.records.errors import UsageError
from plurai_observability.records.events import FaultEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.scenarios import Catalog, Rows, Selection, Shape
from plurai_observability.runner import refusals
from plurai_observability.runner.children.pool import (
    ChildPool,
    HarnessInfo,
    ImportFailed,
    Isolation,
)
from plurai_observability.world.config import BenchConfig

if TYPE_CHECKING:
    from plurai_observability.bridge.settings import Settings

HARNESS_FILE = "simulate.py"
_SHOWN_LOG_CHARACTERS = 2000


class HarnessRefused(UsageError):
    """`fault` is set when the harness could not even be imported, and `harness` otherwise."""

    fault: FaultEvent | None = None
    harness: HarnessInfo | None = None


@dataclass
class SharedWorld:
    rows: Rows
    name: str


@dataclass(kw_only=True)
class Stage:
    config: BenchConfig
    backend: Backend
    catalog: Catalog
    pool: ChildPool
    harness: HarnessInfo
    redactor: Redactor
    _worlds: dict[str, SharedWorld] = field(default_factory=dict)
    _loading: asyncio.Lock = field(default_factory=asyncio.Lock)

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
async def open_backend(folder: Path, settings: "Settings") -> AsyncIterator[Backend]:
    if not settings.backend.url:
        from plurai_observability.backend.embedded import EmbeddedBackend

        async with aclosing(EmbeddedBackend(folder, settings)) as embedded:
            yield embedded
        return
    from plurai_observability.backend.client import OrchestratorClient

    key = settings.backend.api_key
    async with OrchestratorClient(
        settings.backend.url, api_key=key.get_secret_value() if key else None
    ) as client:
        yield client


@asynccontextmanager
async def open_stage(
    harness: Path,
    backend: Backend,
    selection: Selection,
    settings: "Settings",
    *,
    on_note: Callable[[str], None],
    isolation: Isolation = "fresh",
    fork: bool = True,
    shape: Shape | None = None,
) -> AsyncIterator[Stage]:
    """Raises UsageError for a bench that cannot be played as selected."""
    config = load_config(harness.parent)
    config.shape = shape or config.shape
    redactor = Redactor(settings.secrets(), config.redact)
    pool = ChildPool(
        harness.resolve(),
        config,
        private_prefixes=settings.private_prefixes(),
        isolation=isolation,
        fork=fork,
        on_secrets=redactor.add_secrets,
        on_note=on_note,
    )
    try:
        catalog = await backend.catalog(selection)
        info = await survey(pool, harness, redactor)
        if reasons := list(refusals.refusals(info, config, catalog)):
            refusal = HarnessRefused("\n".join(f"{harness}: {reason}" for reason in reasons))
            refusal.harness = info
            raise refusal
        if info.model_tools:
            # Known only now, because a mode in the harness's code wins over the config's.
            models = replace(selection.models, tools=list(info.model_tools))
            await backend.catalog(replace(selection, models=models))
        for warning in refusals.warnings(info, config, catalog):
            on_note(warning)
        yield Stage(
            config=config,
            backend=backend,
            catalog=catalog,
            pool=pool,
            harness=info,
            redactor=redactor,
        )
    finally:
        await pool.close()


async def survey(pool: ChildPool, harness: Path, redactor: Redactor) -> HarnessInfo:
    try:
        return HarnessInfo(**await pool.survey())
    except ImportFailed as failed:
        fault = redactor.copy(failed.fault)
        printed = redactor.text(failed.log)[-_SHOWN_LOG_CHARACTERS:]
        details = f"{printed}{fault.traceback or fault.message}".strip()
        refusal = HarnessRefused(f"{harness} cannot be imported. Fix this first:\n{details}")
        refusal.fault = fault
        raise refusal from None
