"""Makes a Benchmark's file ready to play, and plays its trials."""

import hashlib
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from plurai_observability.environments import content_hash
from plurai_observability.environments.built_in import vendor_harness
from plurai_observability.environments.child import PROGRAM
from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.environments.vendors import admission
from plurai_observability.harness.channel import Frame
from plurai_observability.records.errors import UsageError
from plurai_observability.records.events import Event, ToolEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import DatasetItem, TrialStart, stable_id
from plurai_observability.runner.children.pool import ChildPool, ImportFailed
from plurai_observability.runner.episodes import choosing
from plurai_observability.runner.episodes.agent_model import AgentModel
from plurai_observability.runner.episodes.attempt import Arena, EpisodeAttempt
from plurai_observability.runner.episodes.seating import Seating
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.players import Outcome
from plurai_observability.runner.scheduling import allow_descriptors
from plurai_observability.world.config import BenchConfig

if TYPE_CHECKING:
    from plurai_observability.bridge.settings import Settings

_SHOWN_LOG_CHARACTERS = 2000
# Two children, and a model's or a proxy's connections.
_CHILDREN_PER_TRIAL = 3


class EpisodePlayer:
    def __init__(
        self,
        source: Path,
        found: Frame,
        tasks: Sequence[TaskOutline],
        arena: Arena,
        model: AgentModel,
        redactor: Redactor,
        on_note: Callable[[str], None],
    ) -> None:
        self.source = source
        self.items: Sequence[DatasetItem] = [_item(found["name"], task) for task in tasks]
        self.redactor = redactor
        self._files = [source, *map(Path, found["own_files"].values())]
        self._tasks = {task.id: task for task in tasks}
        self._arena = arena
        self._model = model
        self._on_note = on_note
        self._broken_rewards: set[str] = set()

    def used_files(self) -> list[Path]:
        return self._files

    def fingerprint(self) -> dict[str, str]:
        agent = self._arena.agent
        files: dict[str, str] = {}
        for file in dict.fromkeys(file.resolve() for file in self._files if file.is_file()):
            label = f"the file {file.name}"
            files[label] = stable_id(
                files.get(label), hashlib.sha256(file.read_bytes()).hexdigest()
            )
        return files | {
            "the Tasks": stable_id(list(self._tasks.values())),
            "the Agent": stable_id(agent.endpoint["model"], agent.instructions, agent.harness),
        }

    async def play(self, start: TrialStart, on_event: Callable[[Event], None]) -> Outcome:
        def record(event: Event) -> None:
            if isinstance(event, ToolEvent) and event.reward is None:
                self._note_broken_rewards(event, start)
            on_event(event)

        task = self._tasks[start.scenario_id]
        attempt = EpisodeAttempt(self._arena, task, self._model.caller(start), record)
        result = await attempt.play()
        result.superseded = result.status == "provider_failed" and start.attempt == 1
        return Outcome(result, "".join(attempt.printed))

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
    choosing.refuse_bench_options(options)
    source, redactor = options.path.resolve(), Redactor(settings.secrets())
    pool = ChildPool(
        source,
        BenchConfig(),
        private_prefixes=settings.private_prefixes(),
        isolation="fresh",
        fork=True,
        on_secrets=redactor.add_secrets,
        on_note=on_note,
        program=PROGRAM,
    )
    async with AsyncExitStack() as stack:
        stack.push_async_callback(pool.close)
        found = await _survey(pool, options.path, redactor)
        found["name"] = found["name"] or source.stem
        every_task = [TaskOutline.from_json(task) for task in found["tasks"]]
        tasks = choosing.choose_tasks(found["name"], every_task, options)
        agents = choosing.choose_agents([AgentOutline(**a) for a in found["agents"]], options)
        hidden = [path.resolve() for path in (source.parent, Path(), options.out or Path("runs"))]
        # Every Agent is checked before the first one plays.
        for agent in agents:
            seating = Seating(pool, agent, hidden)
            for task in tasks:
                task.policy.admit(agent.harness, task.id)
            if vendor := vendor_harness(agent.harness):
                admission.check_tasks(vendor, tasks, here=not options.dask)
            model = AgentModel(agent, source.parent, options, settings.variables.values)
            await stack.enter_async_context(aclosing(model))
            # With Dask the Runtime and the model's key are each worker's, which checks its own.
            if not options.dask:
                model.check()
                await seating.check(task.runtime for task in tasks)
        if len(agents) > 1:
            raise choosing.a_run_for_each(agents, options)
        for warning in _warnings(agent, tasks):
            on_note(warning)
        at_once = min(options.settled("concurrency"), len(tasks)) * options.settled("trials")
        allow_descriptors(at_once * _CHILDREN_PER_TRIAL)
        arena = Arena(agent=agent, pool=pool, seating=seating, rules=options.rules())
        yield EpisodePlayer(source, found, tasks, arena, model, redactor, on_note)


async def _survey(pool: ChildPool, path: Path, redactor: Redactor) -> Frame:
    try:
        found = await pool.survey()
    except ImportFailed as failed:
        said = f"{failed.log[-_SHOWN_LOG_CHARACTERS:]}{failed.fault.traceback or failed}"
        raise UsageError(
            f"{path} cannot be imported. Fix this first:\n{redactor.text(said).strip()}"
        ) from None
    # That child has tried out the Apps, so no trial gets it.
    surveyor = await pool.acquire(None)
    printed = surveyor.take_log()[-_SHOWN_LOG_CHARACTERS:]
    await surveyor.close()
    if refusal := found.get("refusal"):
        raise UsageError(redactor.text(f"{refusal}\n{printed}").strip())
    return found


def _warnings(agent: AgentOutline, tasks: Sequence[TaskOutline]) -> Iterator[str]:
    if vendor := vendor_harness(agent.harness):
        yield from admission.warnings(vendor, tasks)
    if any(not task.runtime.isolated and task.policy.removals(task.runtime) for task in tasks):
        yield (
            "The local Runtime isolates nothing: limits take capabilities away, and do not bind "
            'the Harness\'s own code. To enforce them, set "kind": "sandbox" or "docker".'
        )
    if any(task.policy.mode == "allow_all" and task.policy.allowed_harnesses for task in tasks):
        yield 'allowed_harnesses has no effect without "mode": "allowlist". Add it.'
    if not agent.whole_folder_hashed:
        yield (
            f"The folder of the Harness {agent.harness!r} has over {content_hash.MAX_FILES:,} "
            f"files or {content_hash.MAX_MEGABYTES} MB, so its content hash covers its own file "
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
