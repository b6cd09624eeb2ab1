"""Scores the stored trials of a Benchmark's run with its present Verifiers and evals.

No Harness, action or `on_step` runs. A check that needs something which the run did not store keeps
its verdict if the Benchmark's code is unchanged, and is undecided otherwise.
"""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plurai_observability.environments.frames import StoredEpisodeFields
from plurai_observability.environments.outline import TaskOutline
from plurai_observability.environments.play.app_process import AppProcess
from plurai_observability.environments.play.benchmark import InspectedBenchmark, open_benchmark
from plurai_observability.environments.play.episode import OVER_AT_ONCE
from plurai_observability.environments.play.errors import EpisodeStopped
from plurai_observability.environments.play.scoring import EndedEpisode, needs_start
from plurai_observability.environments.policy import SCORED_STOPS
from plurai_observability.evals.verdict import undecided
from plurai_observability.process.pool import ImportFailed
from plurai_observability.records.events import Event, FaultEvent, ToolEvent, TurnEvent
from plurai_observability.records.redaction import REDACTED
from plurai_observability.records.scenarios import ModelUse, Scoring, TrialKey
from plurai_observability.records.trials import DatasetItem, FinishedTrial, Verdict
from plurai_observability.runner.options import RESCORED_FROM, RunOptions
from plurai_observability.runner.player import NotABenchmark
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_json
from plurai_observability.util.wording import listed

if TYPE_CHECKING:
    from plurai_observability.settings.settings import Settings

_REDACTED_IN_IT = "a value in it was redacted when the trial was stored"


class EpisodeRescorer:
    def __init__(
        self,
        benchmark: InspectedBenchmark,
        old: RunStore,
        options: RunOptions,
        on_note: Callable[[str], None],
    ) -> None:
        """Raises UsageError if the Benchmark has none of the run's Tasks, or cannot score them."""
        self.source = benchmark.source
        self.redactor = benchmark.redactor
        self._benchmark = benchmark
        self._cache = options.cache or "off"
        self._hook_seconds = options.limits().turn_timeout
        self._tasks = {task.id: task for task in benchmark.tasks}
        played = {item.scenario_id: item for item in old.items()}
        if any("extra_inject" in item.input for item in played.values()):
            raise UsageError(
                f"{old.folder} holds trials with faults that the Benchmark does not have, so it "
                "cannot be rescored. Repeat the command that wrote it."
            )
        tasks = [self._tasks[name] for name in played if name in self._tasks]
        if not tasks:
            raise UsageError(f"{self.source} has none of this run's Tasks: {listed(list(played))}.")
        benchmark.scorer.load_python_evals(tasks)
        benchmark.scorer.require_judge(tasks, ModelUse(cache=self._cache, scoring_only=True))
        now = {task.id: benchmark.item(task) for task in tasks}
        self.items = [replace(played[name], expected=item.expected) for name, item in now.items()]
        self._edits = {name: self._edited(played[name], item) for name, item in now.items()}
        if gone := [name for name in played if name not in now]:
            on_note(f"Left out, because the Benchmark no longer has them: {listed(gone)}.")
        if edited := [name for name, edits in self._edits.items() if edits]:
            on_note(
                f"More than the Verifiers and evals has changed in {listed(edited)}. "
                "The stored trials show the Task as it was."
            )
        # A rescored run has the fingerprint of the code that played it, not of what scored it.
        self._same_code = RESCORED_FROM not in old.info.options and all(
            old.info.fingerprint.get(label) == digest
            for label, digest in benchmark.file_digests().items()
        )

    async def rescored(self, trial: FinishedTrial) -> FinishedTrial:
        """An episode that broke was never scored, and keeps its status."""
        earlier, task = trial.result, self._tasks[trial.start.scenario_id]
        if earlier.stop_reason not in (*SCORED_STOPS, "agent_error"):
            return trial
        # Any fault but the Harness's own came from scoring the episode.
        events = [e for e in trial.events if not isinstance(e, FaultEvent) or e.owner == "agent"]
        if earlier.stop_reason == "terminated" and not _steps_of(events):
            events.append(FaultEvent(owner="harness", message=OVER_AT_ONCE, at=earlier.ended_at))
        episode = EndedEpisode(
            events=events,
            stop_reason=earlier.stop_reason or "",
            changes=earlier.world_changes,
            start=None,
            unstruck=earlier.unstruck,
            stored=True,
        )
        began, scoring = time.time(), Scoring(verdicts=[])
        if episode.is_scored_by(task):
            scoring = await self._score(task, episode, trial)
        status, reason = episode.status(scoring)
        # Scoring is dated to the trial's end, or its trace would last for days.
        shift = earlier.ended_at - began
        for call in scoring.model_calls:
            call.started_at, call.ended_at = call.started_at + shift, call.ended_at + shift
        result = replace(
            earlier,
            status=status,
            reason=reason,
            ended_at=time.time() + shift,
            verdicts=scoring.verdicts,
            support_calls=scoring.model_calls,
        )
        faults = [replace(fault, at=result.ended_at) for fault in scoring.faults]
        return FinishedTrial(trial.start, [*events, *faults], result)

    async def _score(
        self, task: TaskOutline, episode: EndedEpisode, trial: FinishedTrial
    ) -> Scoring:
        (turn,) = (event for event in episode.events if isinstance(event, TurnEvent))
        start, benchmark = trial.start, self._benchmark
        key = TrialKey(
            set_id=start.set_id, scenario_id=task.id, trial=start.trial, cache=self._cache
        )
        lacking: set[str] = set()
        problem = ""

        async def run_verifier(name: str) -> Verdict:
            if problem:
                lacking.add(name)
                return undecided(name, problem)
            verdict, lacks_data = await apps.score(name, turn.reply, episode.stop_reason)
            if lacks_data:
                lacking.add(name)
            return verdict

        async with AsyncExitStack() as stack:
            try:
                if task.scorers or needs_start(task.evals):
                    child = await benchmark.pool.acquire(None)
                    stack.push_async_callback(child.close)
                    apps = AppProcess(child, self._hook_seconds)
                    stack.push_async_callback(apps.disconnect_apps)
                    await apps.open(task.id, benchmark.run_cache, self._stored(trial, turn))
                    episode.start = (await apps.changes(needs_start(task.evals))).get("start")
            except (EpisodeStopped, ImportFailed) as error:
                problem = f"The Apps cannot be set up. {error.fault and error.fault.message}"
            scoring = await benchmark.scorer.score(task, episode, key, run_verifier)
        # A built-in check that was decided before is undecided now only for lack of data.
        lacking |= {spec["name"] for spec in task.evals if not spec.keys() & {"judge", "python"}}
        decided = {each.name: each for each in trial.result.verdicts if each.passed is not None}
        for index, verdict in enumerate(scoring.verdicts):
            if (
                verdict.passed is None
                and self._same_code
                and verdict.name in lacking & decided.keys()
            ):
                kept = decided[verdict.name]
                note = f"(Kept from the earlier run. {verdict.comment})"
                scoring.verdicts[index] = replace(kept, comment=f"{kept.comment} {note}".strip())
        if any(verdict.passed is False for verdict in scoring.verdicts):
            scoring.faults.clear()
        return scoring

    def _stored(self, trial: FinishedTrial, turn: TurnEvent) -> StoredEpisodeFields:
        result, steps = trial.result, _steps_of(trial.events)
        parts = {"steps": steps, "response": turn.reply, "states": result.world_changes}
        missing = {
            name: _REDACTED_IN_IT for name, each in parts.items() if REDACTED in to_json(each)
        }
        if result.world_digest is None:
            missing["states"] = "this run did not record which State it started from"
        if "initial_state" in self._edits[trial.start.scenario_id]:
            missing["initial_state"] = "that has been edited since the trial was played"
        return StoredEpisodeFields(
            steps=steps, changes=result.world_changes, digest=result.world_digest, missing=missing
        )

    def _edited(self, played: DatasetItem, now: DatasetItem) -> set[str]:
        before, after = self.redactor.copy(played.input), self.redactor.copy(now.input)
        return {key for key in before | after if before.get(key) != after.get(key)}


@asynccontextmanager
async def open_episode_rescorer(
    old: RunStore, options: RunOptions, settings: "Settings", on_note: Callable[[str], None]
) -> AsyncIterator[EpisodeRescorer]:
    """`options.path` is the Benchmark's file or its folder, if it has moved since the run."""
    played_from = Path(old.info.harness)
    path = options.path or played_from
    if path.is_dir():
        path /= played_from.name
    if not (path.is_file() and path.suffix == ".py"):
        raise UsageError(f"There is no Benchmark at {path}. Name its file with --bench.")
    async with AsyncExitStack() as stack:
        try:
            benchmark = await stack.enter_async_context(
                open_benchmark(path, options, settings, on_note)
            )
        except NotABenchmark:
            raise UsageError(f"{path} defines no Benchmark. Name its file with --bench.") from None
        yield EpisodeRescorer(benchmark, old, options, on_note)


def _steps_of(events: Sequence[Event]) -> list[dict[str, Any]]:
    """The fields of each `Step`. A call that reached no App is none."""
    calls = [event for event in events if isinstance(event, ToolEvent) and event.app]
    return [
        {
            "number": number,
            "app": call.app,
            "action": call.action,
            "arguments": {} if call.failed and list(call.args) == ["unparsed"] else call.args,
            "observation": call.result,
            "failed": call.failed,
        }
        for number, call in enumerate(calls, 1)
    ]
