"""Has a child process inspect a Benchmark's file, and holds what it found."""

import hashlib
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plurai_observability.environments.child import PROGRAM
from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.environments.play.scoring import EpisodeScorer
from plurai_observability.environments.play.selection import refuse_bench_options
from plurai_observability.process.pool import ChildPool, ImportFailed
from plurai_observability.records.config import BenchConfig
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import DatasetItem, stable_id
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.player import NotABenchmark
from plurai_observability.util.errors import UsageError

if TYPE_CHECKING:
    from plurai_observability.settings.settings import Settings

_SHOWN_LOG_CHARACTERS = 2000


@dataclass(kw_only=True)
class InspectedBenchmark:
    """What playing a Benchmark and rescoring one have in common."""

    source: Path
    name: str
    tasks: list[TaskOutline]
    agents: list[AgentOutline]
    python_files: list[Path]
    """`source`, and the user's modules that it imports."""
    app_files: list[Path]
    run_cache: str
    """The folder of `run_cache.py`."""
    pool: ChildPool
    scorer: EpisodeScorer
    secrets: set[str]
    redactor: Redactor
    redact: list[str]

    def file_digests(self) -> dict[str, str]:
        """By the description that a run's fingerprint has for each Python file."""
        digests: dict[str, str] = {}
        for file in dict.fromkeys(file.resolve() for file in self.python_files if file.is_file()):
            label, content = f"the file {file.name}", hashlib.sha256(file.read_bytes()).hexdigest()
            digests[label] = stable_id(digests.get(label), content)
        return digests

    def item(self, task: TaskOutline) -> DatasetItem:
        given = {"instructions": task.instructions, "initial_state": task.initial_state}
        expected = {"verifiers": task.scorers, "evals": task.evals}
        return DatasetItem(
            set_id=self.name,
            scenario_id=task.id,
            input=given | ({"inject": task.inject} if task.inject else {}),
            expected={key: value for key, value in expected.items() if value},
            tags=task.tags,
        )


@asynccontextmanager
async def open_benchmark(
    path: Path, options: RunOptions, settings: "Settings", on_note: Callable[[str], None]
) -> AsyncIterator[InspectedBenchmark]:
    """Raises UsageError for a mistake in the file, and NotABenchmark for a bench's harness."""
    source, secrets = path.resolve(), set(settings.secrets())
    redactor = Redactor(secrets)

    def add_secrets(values: Iterable[str]) -> None:
        secrets.update(values)
        redactor.add_secrets(secrets)

    pool = open_pool(source, settings, add_secrets, on_note)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(pool.close)
        found = await _inspect(path, options, pool, redactor)
        redactor = Redactor(secrets, found["redact"])
        yield InspectedBenchmark(
            source=source,
            name=found["name"] or source.stem,
            tasks=[TaskOutline.from_json(task) for task in found["tasks"]],
            agents=[AgentOutline(**agent) for agent in found["agents"]],
            python_files=[source, *map(Path, found["own_files"].values())],
            app_files=[Path(file) for file in found["app_files"]],
            run_cache=found["run_cache"],
            pool=pool,
            scorer=await stack.enter_async_context(
                aclosing(EpisodeScorer(source.parent, settings, found["redact"]))
            ),
            secrets=secrets,
            redactor=redactor,
            redact=found["redact"],
        )


def open_pool(
    source: Path,
    settings: "Settings",
    on_secrets: Callable[[Iterable[str]], None],
    on_note: Callable[[str], None],
) -> ChildPool:
    return ChildPool(
        source,
        BenchConfig(),
        private_prefixes=settings.private_prefixes(),
        isolation="fresh",
        fork=True,
        on_secrets=on_secrets,
        on_note=on_note,
        program=PROGRAM,
        preload_is_configurable=False,
    )


async def _inspect(
    path: Path, options: RunOptions, pool: ChildPool, redactor: Redactor
) -> dict[str, Any]:
    try:
        found = await pool.inspect()
    except ImportFailed as failed:
        said = f"{failed.log[-_SHOWN_LOG_CHARACTERS:]}{failed.fault.traceback or failed}"
        raise UsageError(
            f"{path} cannot be imported. Fix this first:\n{redactor.text(said).strip()}"
        ) from None
    # That child has tried out the Apps, so no trial gets it.
    inspector = await pool.acquire(None)
    printed = inspector.take_log()[-_SHOWN_LOG_CHARACTERS:]
    await inspector.close()
    if found.get("is_harness"):
        raise NotABenchmark
    refuse_bench_options(options)
    if refusal := found.get("refusal"):
        raise UsageError(redactor.text(f"{refusal}\n{printed}").strip())
    return found
