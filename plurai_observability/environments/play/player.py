"""Makes a Benchmark's file ready to play: checks what was selected, and plays its trials."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from plurai_observability.environments.agent import packing
from plurai_observability.environments.agent.built_in import vendor_harness
from plurai_observability.environments.agent.coding import admission
from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.environments.play.agent_model import AgentModel
from plurai_observability.environments.play.benchmark import open_benchmark, open_pool
from plurai_observability.environments.play.episode import BenchmarkSetup, EpisodeAttempt
from plurai_observability.environments.play.launch import HarnessLauncher
from plurai_observability.environments.play.selection import (
    choose_agents,
    choose_tasks,
    one_run_per_agent,
)
from plurai_observability.process.frames import FilesUsed
from plurai_observability.process.pool import ImportFailed
from plurai_observability.records.events import Event, ToolEvent
from plurai_observability.records.scenarios import ModelUse
from plurai_observability.records.trials import DatasetItem, RunKind, TrialStart, stable_id
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.player import PlayedAttempt
from plurai_observability.runner.scheduler import allow_descriptors

if TYPE_CHECKING:
    from plurai_observability.settings.settings import Settings

# Two children, and a model's or a proxy's connections.
_CHILDREN_PER_TRIAL = 3


class EpisodePlayer:
    kind: RunKind = "benchmark"

    def __init__(
        self,
        tasks: Sequence[TaskOutline],
        setup: BenchmarkSetup,
        model: AgentModel,
        on_note: Callable[[str], None],
    ) -> None:
        benchmark = setup.benchmark
        self.source = benchmark.source
        self.items: Sequence[DatasetItem] = [benchmark.item(task) for task in tasks]
        self.redactor = benchmark.redactor
        self.limits = setup.limits
        self._declared = tasks
        self._tasks = {task.id: task for task in _settled(tasks, setup.agent)}
        self._eval_digests = benchmark.scorer.load_python_evals(tasks)
        self._setup = setup
        self._model = model
        self._on_note = on_note
        self._broken_rewards: set[str] = set()
        self.agent_files = benchmark.pool.agent_files
        # The trials report what else they read. An OpenAPI document is read only before them.
        read: dict[str, list[int]] = {str(file): [] for file in self.used_files()}
        self.agent_files.take(FilesUsed(op="files", read=read, written=[], variables=[]))

    def used_files(self) -> list[Path]:
        return [*self._setup.benchmark.python_files, *self._setup.benchmark.app_files]

    def fingerprint(self) -> dict[str, str]:
        agent = self._setup.agent
        parts = self._setup.benchmark.file_digests() | {
            "the Tasks": stable_id([task.identity() for task in self._declared]),
            "the Agent": stable_id(agent.endpoint["model"], agent.instructions, agent.harness),
        }
        if self._eval_digests:
            parts["the Python evals"] = stable_id(self._eval_digests)
        return parts

    async def play(self, start: TrialStart, on_event: Callable[[Event], None]) -> PlayedAttempt:
        def record(event: Event) -> None:
            if isinstance(event, ToolEvent) and event.reward is None:
                self._note_broken_rewards(event, start)
            on_event(event)

        task = self._tasks[start.variant_of or start.scenario_id]
        attempt = EpisodeAttempt(self._setup, task, start, self._model.caller(start), record)
        result = await attempt.play()
        return PlayedAttempt(result, "".join(attempt.printed))

    def _note_broken_rewards(self, step: ToolEvent, start: TrialStart) -> None:
        for name, reward in step.rewards.items():
            if reward is None and name not in self._broken_rewards:
                self._broken_rewards.add(name)
                self._on_note(
                    f"The reward of the Verifier {name!r} failed, so such steps have none. "
                    f"The child.log of the Task {start.scenario_id!r} says why."
                )


@asynccontextmanager
async def open_episode_player(
    options: RunOptions, settings: "Settings", on_note: Callable[[str], None]
) -> AsyncIterator[EpisodePlayer]:
    assert options.path is not None
    async with AsyncExitStack() as stack:
        benchmark = await stack.enter_async_context(
            open_benchmark(options.path, options, settings, on_note)
        )
        tasks = choose_tasks(benchmark.name, benchmark.tasks, options)
        agents = choose_agents(benchmark.agents, options)
        source, cache = benchmark.source, options.cache or "off"
        if not options.dask:
            use = ModelUse(cache=cache, priced=options.max_cost is not None)
            benchmark.scorer.require_judge(tasks, use)
        hidden = [path.resolve() for path in (source.parent, Path(), options.out or Path("runs"))]
        # Every Agent is checked before the first one plays.
        for agent in agents:
            launcher = HarnessLauncher(benchmark.pool, agent, hidden, benchmark.run_cache)
            for task in tasks:
                task.policy.admit(agent.harness, task.id)
            if vendor := vendor_harness(agent.harness):
                admission.check_tasks(vendor, _settled(tasks, agent), here=not options.dask)
            model = AgentModel(agent, benchmark, options, settings.variables.values)
            await stack.enter_async_context(aclosing(model))
            # With Dask the Runtime and the model's key are each worker's, which checks its own.
            if not options.dask:
                model.check()
                await launcher.check(tasks)
        if len(agents) > 1:
            raise one_run_per_agent(agents, options)
        for warning in _warnings(agent, _settled(tasks, agent)):
            on_note(warning)
        at_once = options.trials_at_once(len(tasks))
        allow_descriptors(at_once * _CHILDREN_PER_TRIAL)
        setup = BenchmarkSetup(
            benchmark=benchmark,
            agent=agent,
            launcher=launcher,
            limits=options.limits(),
            cache=cache,
        )
        yield EpisodePlayer(tasks, setup, model, on_note)


async def imports_as_benchmark(path: Path, settings: "Settings") -> bool:
    """False too for a file that cannot be imported, since that shows nothing."""
    pool = open_pool(path.resolve(), settings, lambda values: None, lambda note: None)
    try:
        return not (await pool.inspect()).get("is_harness")
    except ImportFailed:
        return False
    finally:
        await pool.close()


def _settled(tasks: Sequence[TaskOutline], agent: AgentOutline) -> list[TaskOutline]:
    """The Tasks, each with the kind of Runtime that this Agent plays it in."""
    return [replace(task, runtime=agent.runtime_for(task)) for task in tasks]


def _warnings(agent: AgentOutline, tasks: Sequence[TaskOutline]) -> Iterator[str]:
    if vendor := vendor_harness(agent.harness):
        yield from admission.warnings(vendor, tasks)
    local = [task for task in tasks if not task.runtime.isolated]
    if agent.runs_own_code and any(task.policy.removals(task.runtime) for task in local):
        yield (
            "The local Runtime isolates nothing: limits take capabilities away, and do not bind "
            'the Harness\'s own code. To enforce them, set "kind": "sandbox" or "docker".'
        )
    if not agent.whole_folder_hashed:
        yield (
            f"The folder of the Harness {agent.harness!r} has over {packing.MAX_FILES:,} "
            f"files or {packing.MAX_MEGABYTES} MB, so its content hash covers its own file "
            "only. Move the Harness to a folder of its own."
        )
