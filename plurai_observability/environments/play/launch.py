"""Starts the Agent's Harness in the Runtime that a Task asks for."""

import os
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from plurai_observability.environments.child import PROGRAM
from plurai_observability.environments.frames import LoadHarness
from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.environments.play.errors import EpisodeStopped
from plurai_observability.environments.runtimes import docker, sandbox
from plurai_observability.environments.runtimes.mounts import Exposure
from plurai_observability.environments.runtimes.proxy import serve_proxy
from plurai_observability.environments.runtimes.spec import Runtime
from plurai_observability.process.frames import Load
from plurai_observability.process.handle import ChildGone, ChildHandle
from plurai_observability.process.launch import spawn
from plurai_observability.process.pool import IMPORT_SECONDS, ChildPool
from plurai_observability.records.events import FaultEvent
from plurai_observability.util.errors import UsageError

_SHOWN_LOG_CHARACTERS = 1000


class HarnessLauncher:
    def __init__(
        self, pool: ChildPool, agent: AgentOutline, hidden: list[Path], run_cache: str
    ) -> None:
        """No isolated Harness may see into the `hidden` folders."""
        self._pool = pool
        self._agent = agent
        self._hidden = hidden
        self._run_cache = run_cache

    async def check(self, tasks: Iterable[TaskOutline]) -> None:
        """Tries the Harness in each isolated Runtime. Raises UsageError if one does not work."""
        for task in {repr(task.runtime): task for task in tasks}.values():
            runtime = self._agent.runtime_for(task)
            try:
                if runtime.isolated:
                    await self._try(runtime)
            except UsageError as error:
                if task.runtime.kind:
                    raise
                if self._agent.is_vendors:
                    raise UsageError(
                        f"Outside an isolated Runtime, {self._agent.harness} can read the answers "
                        f"and change this machine, so the sandbox was tried. {error}\nTo accept "
                        f'that, set "kind": "local" in the runtime of the Task {task.id!r}.'
                    ) from None
                raise UsageError(
                    f"The Task {task.id!r} limits the network or the root, and only an isolated "
                    f"Runtime enforces that, so the sandbox was tried. {error}\nTo run with those "
                    'limits not enforced, set "kind": "local" in its runtime.'
                ) from None

    async def _try(self, runtime: Runtime) -> None:
        if self._agent.unpackable:
            raise UsageError(self._agent.unpackable)
        if runtime.kind == "docker":
            await docker.require_docker(runtime)
        printed: list[str] = []
        try:
            async with self.launch(runtime, printed):
                return
        except EpisodeStopped as stopped:
            assert stopped.fault is not None
            said = "".join(printed).strip()[-_SHOWN_LOG_CHARACTERS:]
            needs = {
                "sandbox": "It needs user namespaces, and sees only installed libraries.",
                "docker": f"The image needs python{docker.PYTHON_VERSION} and what it imports.",
            }
            raise UsageError(
                f"{stopped.fault.message} {needs[str(runtime.kind)]}\n{said}".strip()
            ) from None

    @asynccontextmanager
    async def launch(self, runtime: Runtime, printed: list[str]) -> AsyncIterator[ChildHandle]:
        """Yields a child that has loaded the Harness, and later adds its log to `printed`.

        Raises EpisodeStopped if the Harness cannot start.
        """
        agent = self._agent
        async with AsyncExitStack() as stack:
            frames: list[Load | LoadHarness]
            if runtime.isolated:
                child = await self._isolate(runtime, stack)
                assert agent.packed is not None
                frames = [
                    Load(op="load", program=PROGRAM),
                    LoadHarness(op="load_harness", packed=agent.packed),
                ]
            else:
                child = await self._pool.acquire(None)
                frames = [
                    LoadHarness(op="load_harness", built_in=agent.harness)
                    if agent.built_in
                    else LoadHarness(op="load_harness", agent=agent.name, run_cache=self._run_cache)
                ]
            stack.push_async_callback(child.close)
            stack.callback(lambda: printed.append(child.take_log()))
            child.listener = lambda frame: None
            for frame in frames:
                await _prepare(child, frame, runtime)
            yield child

    async def _isolate(self, runtime: Runtime, stack: AsyncExitStack) -> ChildHandle:
        assert self._agent.packed is not None
        folder, launch = self._agent.packed["folder"], self._pool.launch
        exposure = Exposure(folder=Path(folder) if folder else None, hidden=self._hidden)
        name = f"plurai-{os.urandom(6).hex()}"
        if runtime.network == "allowlist":
            exposure.proxy = Path(launch.scratch, name)
            stack.callback(exposure.proxy.unlink, missing_ok=True)
            await stack.enter_async_context(serve_proxy(runtime, exposure.proxy))
        if runtime.kind == "docker":
            stack.push_async_callback(docker.remove_container, name)
            return await spawn(launch, docker.docker_command(runtime, exposure, name))
        launch = replace(launch, environment=sandbox.sandbox_environment())
        return await spawn(launch, sandbox.sandbox_command(runtime, exposure))


async def _prepare(child: ChildHandle, frame: Load | LoadHarness, runtime: Runtime) -> None:
    details = {}
    try:
        answer = await child.request(frame, IMPORT_SECONDS)
    except TimeoutError:
        cause = f"It was not ready in {IMPORT_SECONDS:g} seconds."
    except ChildGone as gone:
        cause = str(gone)
    else:
        if answer["op"] == "done":
            return
        details = fault if isinstance(fault := answer.get("fault"), dict) else {}
        cause = f"{details.get('message')}."
    message = f"The Harness cannot start in the {runtime.kind} Runtime. {cause}"
    traceback = str(details.get("traceback", ""))
    raise EpisodeStopped(
        "runtime_error", FaultEvent(owner="harness", message=message, traceback=traceback)
    )
