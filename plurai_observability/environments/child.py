"""What a child process does for an episode. A trial has two: one for each side.

The host imports the Benchmark's file and answers `open`, `step`, `changes`, `score` and `close`.
The other answers `seat` and `play`, and runs the Harness. In an isolated Runtime it has no library
but Python's own, so all that the host needs is imported late.
"""

import os
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from plurai_observability.environments.agent import views
from plurai_observability.environments.agent.built_in import built_in_harness
from plurai_observability.environments.agent.harnesses import Harness, HarnessResult
from plurai_observability.environments.callables import on_own_loop
from plurai_observability.integrations import PRELOADED_LIBRARIES
from plurai_observability.mocks.integration import use_registered
from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import Frame
from plurai_observability.process.preload import ImportLog
from plurai_observability.records.redaction import secrets_in
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import describe, to_jsonable

if TYPE_CHECKING:
    from plurai_observability.environments.host.inspect import Loaded

PROGRAM = f"{__name__}:EpisodeChild"
_PRELOADED = (*PRELOADED_LIBRARIES, "fastmcp", "mcp", "mcp_types", "httpx2", "ruamel", "plural")


class EpisodeChild:
    def __init__(self, channel: Channel, source: Path) -> None:
        self.loaded = True
        self._channel = channel
        self._source = source

    @staticmethod
    def warm_up(source: Path) -> None:
        """An episode has nothing to prepare beyond the modules that are preloaded."""

    def may_play_ahead(self) -> bool:
        return False

    def answer(self, frame: Frame) -> Frame:
        match frame["op"]:
            case "load":
                use_registered(frame.get("integrations", {}))
                return {"pid": os.getpid(), **(self._survey() if frame.get("inspect") else {})}
            case "open":
                return self._open(frame)
            case "step":
                return self._episode.step(frame["tool"], frame["arguments"])._asdict()
            case "changes":
                return {"changes": self._episode.state_changes()}
            case "score":
                ending = frame["response"], frame["stop_reason"]
                return {"verdict": self._episode.score(frame["name"], *ending)}
            case "close":
                self._episode.close()
                return {}
            case "seat":
                self._harness = self._find_harness(frame)
                return {}
            case _:
                return self._play(frame)

    def _load(self) -> "Loaded":
        from plurai_observability.environments.host.inspect import load

        return load(self._source)

    def _survey(self) -> Frame:
        imports = ImportLog(self._source)
        from plurai_observability.environments.host import episode
        from plurai_observability.environments.host.inspect import (
            IsHarness,
            apps_of,
            inspect_benchmark,
        )

        secrets: list[str | None] = []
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
            self._channel.send({"op": "secrets", "values": values})
        own_files, plan = imports.own_files(), imports.plan(_PRELOADED)
        libraries = [name for name in plan["modules"] if name not in own_files]
        plan["modules"] = [__name__, episode.__name__, *libraries]
        return {"found": found | {"own_files": own_files}, "preload": plan}

    def _place_of(self, error: UsageError) -> str:
        """The line of the user's own that the mistake came from, or just their file."""
        from plurai_observability.environments.runtimes.mounts import is_library

        ours = str(Path(__file__).parent.parent) + os.sep
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            file = frame.filename
            if not (file.startswith(("<", ours)) or is_library(file)):
                return f"{Path(file).name}, line {frame.lineno}"
        return self._source.name

    def _open(self, frame: Frame) -> Frame:
        from plurai_observability.environments.host.episode import Episode

        tasks = {to_jsonable(task.id): task for task in self._load().benchmark.tasks}
        if frame["task"] not in tasks:
            raise LookupError(f"The Task {frame['task']!r} is gone. Keep ids the same each time.")
        self._episode = Episode(tasks[frame["task"]], self._announce, frame["patience"])
        return {
            "actions": self._episode.open(),
            "observation": self._episode.reset(),
            "terminated": self._episode.terminated(),
        }

    def _announce(self, what: str, seconds: float) -> None:
        self._channel.send({"op": "running", "what": what, "seconds": seconds})

    def _find_harness(self, frame: Frame) -> Harness:
        if packed := frame.get("packed"):
            import base64
            import pickle

            sys.path[:0] = filter(None, [packed["root"]])
            for name in packed["imports"]:
                __import__(name)
            harness: Harness = pickle.loads(base64.b64decode(packed["pickle"]))
            return harness
        if frame.get("built_in"):
            return built_in_harness(frame["built_in"])
        return {agent.name: agent.harness for agent in self._load().agents}[frame["agent"]]

    def _play(self, frame: Frame) -> Frame:
        line = views.RunnerClient(self._channel)
        task, agent = views.TaskView(**frame["task"]), views.AgentView(line, **frame["agent"])
        environment = views.EnvironmentView(line, self._harness, frame["offer"])
        try:
            result = on_own_loop(self._harness.run(task, agent, environment))
        finally:
            line.hang_up()
        if isinstance(result, str | None):
            result = HarnessResult(result or "")
        if not isinstance(result, HarnessResult):
            raise TypeError(f"run() returned {describe(result):.100}. Return a HarnessResult.")
        return {"response": to_jsonable(result.response), "metadata": to_jsonable(result.metadata)}
