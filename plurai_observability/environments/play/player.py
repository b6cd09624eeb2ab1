"""Makes a Benchmark's file ready to play: checks what was selected, and plays its trials."""

import hashlib
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plurai_observability.environments.agent import packing
from plurai_observability.environments.agent.built_in import vendor_harness
from plurai_observability.environments.agent.coding import admission
from plurai_observability.environments.child import PROGRAM
from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.environments.play.agent_model import AgentModel
from plurai_observability.environments.play.episode import BenchmarkSetup, EpisodeAttempt
from plurai_observability.environments.play.launch import HarnessLauncher
from plurai_observability.environments.play.selection import (
    choose_agents,
    choose_tasks,
    one_run_per_agent,
    refuse_bench_options,
)
from plurai_observability.process.frames import Frame
from plurai_observability.process.pool import ChildPool, ImportFailed
from plurai_observability.records.config import BenchConfig
from plurai_observability.records.events import Event, ToolEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import DatasetItem, RunKind, TrialStart, stable_id
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.player import NotABenchmark, PlayedAttempt
from plurai_observability.runner.scheduler import allow_descriptors
from plurai_observability.util.errors import UsageError

if TYPE_CHECKING:
    from plurai_observability.settings.settings import Settings

_SHOWN_LOG_CHARACTERS = 2000
# Two children, and a model's or a proxy's connections.
_CHILDREN_PER_TRIAL = 3


class EpisodePlayer:
    kind: RunKind = "benchmark"

    def __init__(
        self,
        source: Path,
        found: Frame,
        tasks: Sequence[TaskOutline],
        setup: BenchmarkSetup,
        model: AgentModel,
        redactor: Redactor,
        on_note: Callable[[str], None],
    ) -> None:
        self.source = source
        self.items: Sequence[DatasetItem] = [_item(found["name"], task) for task in tasks]
        self.redactor = redactor
        self.limits = setup.limits
        self._files = [source, *map(Path, found["own_files"].values())]
        self._app_files = [Path(file) for file in found["app_files"]]
        self._declared = tasks
        self._tasks = {task.id: task for task in _settled(tasks, setup.agent)}
        self._setup = setup
        self._model = model
        self._on_note = on_note
        self._broken_rewards: set[str] = set()

    def used_files(self) -> list[Path]:
        return [*self._files, *self._app_files]

    def fingerprint(self) -> dict[str, str]:
        agent = self._setup.agent
        files: dict[str, str] = {}
        for file in dict.fromkeys(file.resolve() for file in self._files if file.is_file()):
            label = f"the file {file.name}"
            files[label] = stable_id(
                files.get(label), hashlib.sha256(file.read_bytes()).hexdigest()
            )
        return files | {
            "the Tasks": stable_id([task.identity() for task in self._declared]),
            "the Agent": stable_id(agent.endpoint["model"], agent.instructions, agent.harness),
        }

    async def play(self, start: TrialStart, on_event: Callable[[Event], None]) -> PlayedAttempt:
        def record(event: Event) -> None:
            if isinstance(event, ToolEvent) and event.reward is None:
                self._note_broken_rewards(event, start)
            on_event(event)

        task = self._tasks[start.variant_of or start.scenario_id]
        attempt = EpisodeAttempt(self._setup, task, self._model.caller(start), record)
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
    source, redactor = options.path.resolve(), Redactor(settings.secrets())
    pool = _open_pool(source, settings, redactor, on_note)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(pool.close)
        found = await _inspect(pool, options, redactor)
        found["name"] = found["name"] or source.stem
        every_task = [TaskOutline.from_json(task) for task in found["tasks"]]
        tasks = choose_tasks(found["name"], every_task, options)
        agents = choose_agents([AgentOutline(**a) for a in found["agents"]], options)
        hidden = [path.resolve() for path in (source.parent, Path(), options.out or Path("runs"))]
        # Every Agent is checked before the first one plays.
        for agent in agents:
            launcher = HarnessLauncher(pool, agent, hidden, found["run_cache"])
            for task in tasks:
                task.policy.admit(agent.harness, task.id)
            if vendor := vendor_harness(agent.harness):
                admission.check_tasks(vendor, _settled(tasks, agent), here=not options.dask)
            model = AgentModel(agent, source.parent, options, settings.variables.values)
            await stack.enter_async_context(aclosing(model))
            # With Dask the Runtime and the model's key are each worker's, which checks its own.
            if not options.dask:
                model.check()
                await launcher.check(tasks)
        if len(agents) > 1:
            raise one_run_per_agent(agents, options)
        for warning in _warnings(agent, _settled(tasks, agent)):
            on_note(warning)
        at_once = min(options.settled("concurrency"), len(tasks)) * options.settled("trials")
        allow_descriptors(at_once * _CHILDREN_PER_TRIAL)
        setup = BenchmarkSetup(
            agent=agent,
            pool=pool,
            launcher=launcher,
            limits=options.limits(),
            run_cache=found["run_cache"],
        )
        yield EpisodePlayer(source, found, tasks, setup, model, redactor, on_note)


async def imports_as_benchmark(path: Path, settings: "Settings") -> bool:
    """False too for a file that cannot be imported, since that shows nothing."""
    pool = _open_pool(path.resolve(), settings, Redactor(()), lambda note: None)
    try:
        return not (await pool.inspect()).get("is_harness")
    except ImportFailed:
        return False
    finally:
        await pool.close()


def _open_pool(
    source: Path, settings: "Settings", redactor: Redactor, on_note: Callable[[str], None]
) -> ChildPool:
    return ChildPool(
        source,
        BenchConfig(),
        private_prefixes=settings.private_prefixes(),
        isolation="fresh",
        fork=True,
        on_secrets=redactor.add_secrets,
        on_note=on_note,
        program=PROGRAM,
        preload_is_configurable=False,
    )


async def _inspect(pool: ChildPool, options: RunOptions, redactor: Redactor) -> dict[str, Any]:
    try:
        found = await pool.inspect()
    except ImportFailed as failed:
        said = f"{failed.log[-_SHOWN_LOG_CHARACTERS:]}{failed.fault.traceback or failed}"
        raise UsageError(
            f"{options.path} cannot be imported. Fix this first:\n{redactor.text(said).strip()}"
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


def _settled(tasks: Sequence[TaskOutline], agent: AgentOutline) -> list[TaskOutline]:
    """The Tasks, each with the kind of Runtime that this Agent plays it in."""
    own_code = agent.runs_own_code
    return [replace(task, runtime=task.runtime.settled(own_code=own_code)) for task in tasks]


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


def _item(benchmark: str, task: TaskOutline) -> DatasetItem:
    return DatasetItem(
        set_id=benchmark,
        scenario_id=task.id,
        input={"instructions": task.instructions, "initial_state": task.initial_state},
        expected={"verifiers": task.scorers} if task.scorers else {},
        tags=task.tags,
    )
