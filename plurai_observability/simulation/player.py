"""Plays a bench's trials."""

import dataclasses
import hashlib
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plurai_observability.records.events import Event
from plurai_observability.records.trials import DatasetItem, RunKind, TrialStart, stable_id
from plurai_observability.runner.options import DEFAULT_BENCH, RunOptions, TrialLimits
from plurai_observability.runner.player import PlayedAttempt
from plurai_observability.simulation.conversation import Conversation
from plurai_observability.simulation.setup import (
    LoadedBench,
    find_harness,
    open_backend,
    open_bench,
)

if TYPE_CHECKING:
    from plurai_observability.settings.settings import Settings

# The config's fields in the first release, whose runs were fingerprinted with all of them.
_FIRST_FIELDS = frozenset(
    {"shape", "agent", "world_state", "tools", "redact", "preload", "io", "context", "tracing"}
    | {"input", "may_open", "channels", "inject", "owner", "owned_types", "entity_types", "fields"}
    | {"mode", "error_channel", "descriptor", "code", "python", "awaited", "command", "description"}
    | {"original_module", "original_function", "reads_from", "writes_to", "stateful", "args"}
    | {"returns", "agent_usage", "business_rules", "post_conditions"}
)


class BenchPlayer:
    """The `Player` of a bench: each attempt is one `Conversation`."""

    kind: RunKind = "bench"

    def __init__(self, source: Path, bench: LoadedBench, limits: TrialLimits) -> None:
        self.source = source
        self.items: Sequence[DatasetItem] = bench.catalog.items
        self.redactor = bench.redactor
        self.agent_files = bench.pool.agent_files
        self.bench = bench
        self.limits = limits

    def fingerprint(self) -> dict[str, str]:
        """Covers the user's modules that the harness imports, the agent's among them."""
        bench = self.bench
        return {
            "the scenarios, their worlds or their evals": bench.catalog.fingerprint,
            "plurai.config.yaml": stable_id(_without_new_defaults(bench.config)),
        } | {
            f"the module {name}": hashlib.sha256(Path(file).read_bytes()).hexdigest()
            for name, file in bench.harness.own_files.items()
            if Path(file).is_file()
        }

    def used_files(self) -> Iterable[Path]:
        yield from filter(Path.is_file, map(Path, self.bench.harness.own_files.values()))
        # A served backend keeps the scenarios' files to itself.
        if files := getattr(self.bench.backend, "bench", None):
            yield from files.data_files

    async def play(self, start: TrialStart, on_event: Callable[[Event], None]) -> PlayedAttempt:
        conversation = Conversation(self.bench, start, self.limits, on_event)
        return PlayedAttempt(
            await conversation.play(), conversation.printed, failure=conversation.failure
        )


@asynccontextmanager
async def open_bench_player(
    options: RunOptions, settings: "Settings", on_note: Callable[[str], None]
) -> AsyncIterator[BenchPlayer]:
    harness = find_harness(options.path or DEFAULT_BENCH)
    async with (
        open_backend(harness.parent, settings, options.cache_home) as backend,
        open_bench(
            harness,
            backend,
            options.selection(),
            settings,
            on_note=on_note,
            isolation=options.settled("isolation"),
            cache_home=options.cache_home,
        ) as bench,
    ):
        yield BenchPlayer(harness.resolve(), bench, options.limits())


def _without_new_defaults(value: Any) -> Any:
    """A config as data, less the later fields that it does not use, so that its hash stays."""
    if isinstance(value, dict):
        return {key: _without_new_defaults(item) for key, item in value.items()}
    if not dataclasses.is_dataclass(value):
        return value
    kept = {}
    for field in dataclasses.fields(value):
        item, factory = getattr(value, field.name), field.default_factory
        default = factory() if callable(factory) else field.default
        if field.name in _FIRST_FIELDS or item != default:
            kept[field.name] = _without_new_defaults(item)
    return kept
