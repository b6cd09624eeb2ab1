"""The Program that a Benchmark's child processes run. `frames.py` has what it answers.

A trial has two children. One imports the Benchmark's file and holds the Apps and the Verifiers.
The other runs the Harness. In an isolated Runtime that one has only the standard library, so
whatever the Apps need is imported late.
"""

import os
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, assert_never

from plurai_observability.environments import run_cache
from plurai_observability.environments.agent import views
from plurai_observability.environments.agent.built_in import built_in_harness
from plurai_observability.environments.agent.harnesses import Harness, HarnessResult
from plurai_observability.environments.callables import on_own_loop
from plurai_observability.environments.frames import (
    EpisodeOpened,
    EpisodeRequest,
    HarnessReturned,
    LoadHarness,
    OpenEpisode,
    RunHarness,
    Running,
    StepTaken,
    TimeLimit,
)
from plurai_observability.harness.file_watch import FileWatch
from plurai_observability.integrations import PRELOADED_LIBRARIES
from plurai_observability.mocks.integration import use_registered
from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import Done, Frame, SecretsSeen
from plurai_observability.process.preload import ImportLog
from plurai_observability.records.redaction import secrets_in
from plurai_observability.records.scenarios import Injection
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import describe, to_jsonable

if TYPE_CHECKING:
    from plurai_observability.environments.host.inspect import BenchmarkFile

PROGRAM = f"{__name__}:EpisodeChild"
_PRELOADED = (*PRELOADED_LIBRARIES, "fastmcp", "mcp", "mcp_types", "ruamel", "plural")


class EpisodeChild:
    def __init__(self, channel: Channel, source: Path) -> None:
        self.loaded = True
        self._channel = channel
        self._source = source
        self._files: FileWatch | None = None

    @staticmethod
    def warm_up(source: Path) -> None:
        """An episode has nothing to prepare beyond the modules that are preloaded."""

    def may_play_ahead(self) -> bool:
        return False

    def answer(self, frame: EpisodeRequest) -> Frame:
        match frame["op"]:
            case "load":
                use_registered(frame.get("integrations", {}))
                # An isolated Harness is sent no config. Inspecting reads a whole folder to hash it.
                if "config" in frame and not frame.get("inspect"):
                    self._files = FileWatch(self._channel)
                return {"pid": os.getpid(), **(self._inspect() if frame.get("inspect") else {})}
            case "open":
                return self._open(frame)
            case "step":
                faults = [Injection(**fields) for fields in frame["inject"]]
                result = self._episode.step(frame["tool"], frame["arguments"], faults)
                return StepTaken(
                    observation=result.observation,
                    reward=result.reward,
                    terminated=result.terminated,
                    truncated=result.truncated,
                    info=result.info,
                )
            case "changes":
                return self._episode.state_changes(frame["with_start"])
            case "score":
                ending = frame["response"], frame["stop_reason"]
                return self._episode.run_verifier(frame["name"], *ending)
            case "close":
                self._episode.close()
                return Done()
            case "load_harness":
                self._harness = self._load_harness(frame)
                return Done()
            case "run_harness":
                return self._run_harness(frame)
            case _:
                assert_never(frame)

    def _load(self) -> "BenchmarkFile":
        from plurai_observability.environments.host.inspect import load

        try:
            return load(self._source)
        finally:
            if self._files:
                self._files.import_ended()

    def _inspect(self) -> Frame:
        imports = ImportLog(self._source)
        from plurai_observability.environments.host import episode
        from plurai_observability.environments.host.inspect import (
            IsHarness,
            apps_of,
            inspect_benchmark,
        )

        secrets: list[str | None] = []
        cache_folder = run_cache.create()
        try:
            loaded = self._load()
            secrets += [agent.api_key for agent in loaded.agents]
            secrets += [s for app in apps_of(loaded.benchmark.tasks) for s in app._secrets()]
            found = inspect_benchmark(loaded)
        except UsageError as error:
            return {"found": {"refusal": f"{self._place_of(error)}: {error}"}}
        except IsHarness:
            return {"found": {"is_harness": True}}
        finally:
            values = sorted({*secrets_in(os.environ), *filter(None, secrets)})
            self._channel.send(SecretsSeen(op="secrets", values=values))
        own_files, plan = imports.own_files(), imports.plan(_PRELOADED)
        libraries = [name for name in plan["modules"] if name not in own_files]
        plan["modules"] = [__name__, episode.__name__, *libraries]
        return {
            "found": found | {"own_files": own_files, "run_cache": cache_folder},
            "preload": plan,
        }

    def _place_of(self, error: UsageError) -> str:
        """The file and line of the user's code that caused `error`, or else just the file."""
        from plurai_observability.environments.runtimes.mounts import is_library

        ours = str(Path(__file__).parent.parent) + os.sep
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            file = frame.filename
            if not (file.startswith(("<", ours)) or is_library(file)):
                return f"{Path(file).name}, line {frame.lineno}"
        return self._source.name

    def _open(self, frame: OpenEpisode) -> EpisodeOpened:
        from plurai_observability.environments.host.episode import Episode

        run_cache.use(frame["run_cache"])
        tasks = {to_jsonable(task.id): task for task in self._load().benchmark.tasks}
        if frame["task"] not in tasks:
            raise LookupError(f"The Task {frame['task']!r} is gone. Keep ids the same each time.")
        arguments = tasks[frame["task"]], self._announce, frame["hook_seconds"]
        if frame["stored"] is None:
            self._episode = Episode(*arguments)
        else:
            from plurai_observability.environments.host.stored import StoredEpisode

            self._episode = StoredEpisode(*arguments, frame["stored"])
        return EpisodeOpened(
            actions=self._episode.open(),
            observation=self._episode.reset(),
            terminated=self._episode.terminated(),
        )

    def _announce(self, what: str, seconds: float, limit: TimeLimit) -> None:
        self._channel.send(Running(op="running", what=what, seconds=seconds, limit=limit))

    def _load_harness(self, frame: LoadHarness) -> Harness:
        if packed := frame.get("packed"):
            import base64
            import pickle

            sys.path[:0] = filter(None, [packed["root"]])
            for name in packed["imports"]:
                __import__(name)
            harness: Harness = pickle.loads(base64.b64decode(packed["pickle"]))
            return harness
        if "built_in" in frame:
            return built_in_harness(frame["built_in"])
        run_cache.use(frame["run_cache"])
        return {agent.name: agent.harness for agent in self._load().agents}[frame["agent"]]

    def _run_harness(self, frame: RunHarness) -> HarnessReturned:
        runner = views.RunnerClient(self._channel)
        task, agent = views.TaskView(**frame["task"]), views.AgentView(runner, **frame["agent"])
        environment = views.EnvironmentView(runner, self._harness, frame["tools"])
        try:
            result = on_own_loop(self._harness.run(task, agent, environment))
        finally:
            runner.close()
        if isinstance(result, str | None):
            result = HarnessResult(result or "")
        if not isinstance(result, HarnessResult):
            raise TypeError(f"run() returned {describe(result):.100}. Return a HarnessResult.")
        return HarnessReturned(
            response=to_jsonable(result.response), metadata=to_jsonable(result.metadata)
        )
