"""Gives each trial a child that has imported the harness."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from plurai_observability.harness import shared_worlds
from plurai_observability.harness.channel import Frame
from plurai_observability.harness.vendor_tracing import SWITCHED_OFF
from plurai_observability.records.events import FaultEvent
from plurai_observability.records.scenarios import Rows
from plurai_observability.runner.children.child import Child, ChildGone
from plurai_observability.runner.children.forking import Template
from plurai_observability.runner.children.spawning import Launch, spawn
from plurai_observability.world.config import BenchConfig

Isolation = Literal["fresh", "reuse"]

CAN_FORK = sys.platform == "linux"
IMPORT_SECONDS = 120.0


class ImportFailed(Exception):
    def __init__(self, fault: FaultEvent, log: str) -> None:
        super().__init__(fault.message)
        self.fault = fault
        self.log = log


@dataclass(kw_only=True)
class HarnessInfo:
    """What the first child found when it imported the harness."""

    hooks: dict[str, list[int]]
    """Each hook, with the numbers of positional arguments that it can take."""
    tools: list[str]
    mocks: list[str]
    routed: dict[str, str]
    model_tools: dict[str, bool]
    """Those that a model plays, and whether each has a descriptor."""
    descriptors: dict[str, Frame]
    unreached: list[str]
    stale: dict[str, str]
    own_files: dict[str, str]


class ChildPool:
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
        program: str | None = None,
    ) -> None:
        self._program = program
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
        environment["TMPDIR"] = self._scratch.name
        if not config.agent.tracing:
            environment |= SWITCHED_OFF
        self.launch = Launch(harness, environment, self._scratch.name)
        self._templates = [Template(self.launch)] if fork and CAN_FORK else []
        self._plan: Frame | None = None
        self._template_ready = asyncio.Lock()
        self._idle: list[Child] = []
        self._worlds = 0

    async def survey(self) -> Frame:
        """Imports the harness in a first child, which then waits for a trial."""
        child, found = await self._start(None, survey=True)
        self._idle.append(child)
        self._plan = found.pop("preload")
        return found

    def share_world(self, rows: Rows) -> str:
        """The name under which a `start` frame refers to these rows."""
        self._worlds += 1
        path = Path(self._scratch.name, f"world-{self._worlds}")
        shared_worlds.save(path, rows)
        return str(path)

    async def acquire(self, shared_world: str | None) -> Child:
        """Raises ImportFailed."""
        while self._idle:
            if (child := self._idle.pop()).idle:
                return child
            await child.close()
        if self._templates:
            await self._prepare_template()
        child, _ = await self._start(shared_world)
        return child

    async def release(self, child: Child) -> None:
        child.listener = lambda frame: None
        if self._reuse and child.idle:
            self._idle.append(child)
        else:
            await child.close()

    async def close(self) -> None:
        try:
            await asyncio.gather(*(child.close() for child in self._idle))
        finally:
            for template in self._templates:
                template.close()
            self._scratch.cleanup()

    async def _prepare_template(self) -> None:
        """Preloads when a second child is first needed: a run of one trial never pays for it."""
        async with self._template_ready:
            plan, self._plan = self._plan, None
            if plan and (refusal := await self._templates[-1].preload(plan)):
                fewer = ", or list fewer libraries under preload: in plurai.config.yaml"
                self._on_note(
                    f"Nothing is preloaded, so each trial starts more slowly: {refusal}. "
                    f"Set such variables before the run{'' if self._program else fewer}."
                )
                self._templates.append(Template(self.launch))
            elif not self._templates[-1].alive:
                self._templates.append(Template(self.launch))

    async def _start(
        self, shared_world: str | None, *, survey: bool = False
    ) -> tuple[Child, Frame]:
        templates = self._templates
        child = await (templates[-1].fork(shared_world) if templates else spawn(self.launch))
        child.listener = lambda frame: self._on_secrets(frame.get("values", ()))
        try:
            answer = await self._import(child, survey)
        except BaseException:
            await child.close()
            raise
        child.pid = answer.pop("pid")
        del answer["op"]
        return child, answer

    async def _import(self, child: Child, survey: bool) -> Frame:
        request = {"op": "load", "config": self._config, "survey": survey, "program": self._program}
        try:
            answer = await child.request(request, IMPORT_SECONDS)
        except TimeoutError:
            message = f"The import did not finish in {IMPORT_SECONDS:g} seconds."
            fault = FaultEvent(owner="harness", message=message, error_type="TimeoutError")
        except ChildGone as gone:
            fault = FaultEvent(owner="harness", message=str(gone))
        else:
            if answer["op"] == "done":
                return answer
            fault = FaultEvent(**answer["fault"] | {"owner": "harness"})
        raise ImportFailed(fault, child.take_log())
