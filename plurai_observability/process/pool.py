"""Gives each trial a child that has imported the harness."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, cast

from plurai_observability.integrations.vendor_tracing import SWITCHED_OFF
from plurai_observability.mocks.integration import registered
from plurai_observability.process import shared_worlds
from plurai_observability.process.agent_files import AgentFiles
from plurai_observability.process.frames import Frame, Load, Loaded, PreloadPlan
from plurai_observability.process.handle import ChildGone, ChildHandle
from plurai_observability.process.launch import ForkServerHandle, Launch, spawn
from plurai_observability.records.config import BenchConfig
from plurai_observability.records.events import FaultEvent
from plurai_observability.records.scenarios import Rows

Isolation = Literal["fresh", "reuse"]

CAN_FORK = sys.platform == "linux"
IMPORT_SECONDS = 120.0


class ImportFailed(Exception):
    def __init__(self, fault: FaultEvent, log: str) -> None:
        super().__init__(fault.message)
        self.fault = fault
        self.log = log


class ChildPool:
    """Starts children, and under `reuse` keeps the idle ones for the next trial.

    A child belongs to one caller from `acquire` until `release`. Whatever it reports of secrets
    and files, at any time, goes to `on_secrets` and `agent_files`.
    """

    def __init__(
        self,
        harness: Path,
        config: BenchConfig,
        *,
        private_prefixes: tuple[str, ...],
        isolation: Isolation,
        fork: bool,
        on_secrets: Callable[[Iterable[str]], None],
        on_note: Callable[[str], None],
        program: str,
        variables: Mapping[str, str] | None = None,
        preload_is_configurable: bool = True,
    ) -> None:
        self._preload_is_configurable = preload_is_configurable
        self._config = config
        self._reuse = isolation == "reuse"
        self._on_secrets = on_secrets
        self._on_note = on_note
        # Children keep their temporary files here too, so that a crash leaves none behind.
        self._scratch = tempfile.TemporaryDirectory(prefix="plurai-", ignore_cleanup_errors=True)
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith(private_prefixes)
        }
        environment |= variables or {}
        environment["TMPDIR"] = self._scratch.name
        if not config.agent.tracing:
            environment |= SWITCHED_OFF
        self.launch = Launch(harness, environment, self._scratch.name, program)
        self.agent_files = AgentFiles(harness, self._scratch.name, on_secrets)
        self.data_files: list[str] = []
        self._fork_servers = [ForkServerHandle(self.launch)] if fork and CAN_FORK else []
        self._plan: PreloadPlan | None = None
        self._later_plan: PreloadPlan | None = None
        self._done_plan: PreloadPlan | None = None
        self._preloading = asyncio.Lock()
        self._idle: list[ChildHandle] = []
        self._worlds = 0

    async def inspect(self) -> dict[str, Any]:
        """What a first child finds when it imports the file. That child then waits for a trial."""
        child, loaded = await self._start(None, inspect=True)
        self._idle.append(child)
        self._plan = loaded.get("preload")
        return loaded["found"]

    def share_world(self, rows: Rows) -> str:
        """The name under which a `start` frame refers to these rows."""
        self._worlds += 1
        path = Path(self._scratch.name, f"world-{self._worlds}")
        shared_worlds.save(path, rows)
        return str(path)

    async def acquire(self, shared_world: str | None) -> ChildHandle:
        """Raises ImportFailed."""
        while self._idle:
            if (child := self._idle.pop()).idle:
                return child
            await child.close()
        if self._fork_servers:
            await self._prepare_fork_server()
        child, _ = await self._start(shared_world)
        return child

    async def release(self, child: ChildHandle, *, reusable: bool) -> None:
        child.listener = lambda frame: None
        if self._reuse and reusable and child.idle:
            self._idle.append(child)
        else:
            await child.close()

    async def close(self) -> None:
        try:
            await asyncio.gather(*(child.close() for child in self._idle))
        finally:
            for server in self._fork_servers:
                server.close()
            self._scratch.cleanup()

    async def _prepare_fork_server(self) -> None:
        """Preloads when a second child is needed, so a run of one trial never pays for it."""
        async with self._preloading:
            plan, self._plan = self._plan, None
            if not self._fork_servers[-1].alive:
                self._fork_servers.append(ForkServerHandle(self.launch))
                plan, self._done_plan = plan or self._done_plan, None
            if plan and (refusal := await self._fork_servers[-1].preload(plan)):
                fewer = ", or list fewer libraries under preload: in plurai.config.yaml"
                fewer = fewer if self._preload_is_configurable else ""
                self._on_note(
                    f"Nothing is preloaded, so each trial starts more slowly: {refusal}. "
                    f"Set such variables before the run{fewer}."
                )
                self._fork_servers.append(ForkServerHandle(self.launch))
            else:
                self._done_plan = plan or self._done_plan
                await self._preload_more()

    async def _preload_more(self) -> None:
        """Adds what libraries import only during a turn. If that is refused, the rest remains."""
        plan, self._later_plan = self._later_plan, None
        if plan and self._done_plan and await self._fork_servers[-1].preload(plan):
            self._fork_servers.append(ForkServerHandle(self.launch))
            if await self._fork_servers[-1].preload(self._done_plan):
                self._fork_servers.append(ForkServerHandle(self.launch))

    async def _start(
        self, shared_world: str | None, *, inspect: bool = False
    ) -> tuple[ChildHandle, Loaded]:
        servers = self._fork_servers
        child = await (servers[-1].fork(shared_world) if servers else spawn(self.launch))
        child.on_environment = self._take_notice
        try:
            answer = await self._import(child, inspect)
        except BaseException:
            await child.close()
            raise
        child.pid = answer["pid"]
        return child, answer

    def _take_notice(self, frame: Frame) -> None:
        if frame["op"] == "secrets":
            self._on_secrets(frame["values"])
        elif frame["op"] == "loaded_later":
            self._later_plan = frame["preload"]
        else:
            self.agent_files.take(frame)

    async def _import(self, child: ChildHandle, inspect: bool) -> Loaded:
        request = Load(
            op="load",
            program=self.launch.program,
            config=self._config,
            inspect=inspect,
            data_files=self.data_files,
            integrations=registered(),
        )
        try:
            answer = await child.request(request, IMPORT_SECONDS)
        except TimeoutError:
            message = f"The import did not finish in {IMPORT_SECONDS:g} seconds."
            fault = FaultEvent(owner="harness", message=message, error_type="TimeoutError")
        except ChildGone as gone:
            fault = FaultEvent(owner="harness", message=str(gone))
        else:
            if answer["op"] == "done":
                return cast(Loaded, answer)
            fault = FaultEvent(**answer["fault"] | {"owner": "harness"})
        raise ImportFailed(fault, child.take_log())
