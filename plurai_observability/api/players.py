"""Opens the right Player for a path: a bench's, or a Benchmark's."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.player import NotABenchmark, Player
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.player import open_bench_player
from plurai_observability.simulation.setup import HARNESS_FILE
from plurai_observability.util.errors import UsageError


@asynccontextmanager
async def open_player(
    options: RunOptions, settings: Settings, on_note: Callable[[str], None]
) -> AsyncIterator[Player]:
    """Raises UsageError for what cannot be played as selected."""
    async with AsyncExitStack() as stack:
        player: Player | None = None
        if options.kind != "bench" and options.path and _may_be_benchmark(options.path):
            from plurai_observability.environments.play.player import open_episode_player

            with suppress(NotABenchmark):
                opening = open_episode_player(options, settings, on_note)
                player = await stack.enter_async_context(opening)
        if player is None:
            if options.agent:
                raise UsageError(
                    "--agent chooses among a Benchmark's Agents. Leave it out for a bench."
                )
            player = await stack.enter_async_context(open_bench_player(options, settings, on_note))
        yield player


async def defines_benchmark(path: Path, settings: Settings) -> bool:
    """Imports the file in a child process to find out, unless its place already says no."""
    if not _may_be_benchmark(path):
        return False
    from plurai_observability.environments.play.player import imports_as_benchmark

    return await imports_as_benchmark(path, settings)


def _may_be_benchmark(path: Path) -> bool:
    """A folder is a bench, and so is its harness, which is thereby spared a second import."""
    is_harness = path.name == HARNESS_FILE and path.with_name("scenarios").is_dir()
    return path.suffix == ".py" and path.is_file() and not is_harness
