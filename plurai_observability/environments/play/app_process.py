"""The runner's end of the process that holds a trial's Apps, their State and its Verifiers."""

import contextlib
import time
from typing import Any

from plurai_observability.environments.play.errors import Stopped
from plurai_observability.process.frames import Frame
from plurai_observability.process.handle import ChildGone, ChildHandle
from plurai_observability.process.pool import IMPORT_SECONDS
from plurai_observability.records.events import FaultEvent
from plurai_observability.records.trials import Verdict

_CLOSE_SECONDS = 5.0


class AppProcess:
    """`open`, `step` and `changes` raise Stopped if the Environment breaks."""

    def __init__(self, child: ChildHandle, patience: float) -> None:
        self._child = child
        self._patience = patience
        self._running = ""
        self._allowed = patience
        child.listener = self._hear

    async def open(self, task_id: str) -> Frame:
        """The `actions`, the first `observation`, and whether the episode has `terminated`."""
        frame = {"op": "open", "task": task_id, "patience": self._patience}
        return await self._ask(frame, "Importing the Benchmark", IMPORT_SECONDS)

    async def step(self, tool: str, arguments: Any) -> Frame:
        """The five parts of a StepResult."""
        return await self._ask({"op": "step", "tool": tool, "arguments": arguments}, "The step")

    async def changes(self) -> dict[str, Any]:
        if not self._child.idle:
            return {}
        return dict((await self._ask({"op": "changes"}, "Reading the State"))["changes"])

    async def score(self, name: str, response: str, stop_reason: str) -> Verdict:
        """A Verifier that hangs or crashes takes the State with it, so later ones are undecided."""
        comment = "did not run, because an earlier Verifier ended the Apps' process"
        if self._child.idle:
            frame = {"op": "score", "name": name, "response": response, "stop_reason": stop_reason}
            try:
                return Verdict(**(await self._ask(frame, f"The Verifier {name!r}"))["verdict"])
            except Stopped as stopped:
                assert stopped.fault is not None
                comment = stopped.fault.message
        return Verdict(name=name, passed=None, score=None, comment=comment)

    async def disconnect_apps(self) -> None:
        if self._child.idle:
            with contextlib.suppress(ChildGone, TimeoutError):
                await self._child.request({"op": "close"}, _CLOSE_SECONDS)

    def _hear(self, frame: Frame) -> None:
        if frame["op"] == "running":
            self._running, self._allowed = frame["what"], frame["seconds"]
            self._child.allow(self._allowed)

    async def _ask(self, frame: Frame, what: str, timeout: float | None = None) -> Frame:
        self._running, self._allowed = what, timeout or self._patience
        try:
            answer = await self._child.request(frame, self._allowed)
        except TimeoutError:
            limit = (
                "timeout_seconds" if self._running.startswith("The action") else "--turn-timeout"
            )
            message = f"{self._running} did not return in {self._allowed:.3g} seconds ({limit})."
            fault = FaultEvent(owner="harness", message=message, error_type="TimeoutError")
        except ChildGone as gone:
            how = str(gone).replace("The agent's process", "The Apps' process")
            fault = FaultEvent(owner="harness", message=f"{self._running} never returned. {how}")
        else:
            if answer["op"] == "done":
                return answer
            fault = FaultEvent(**answer["fault"])
            fault.message = f"{self._running} raised {fault.message}"
            if fault.owner == "provider":
                raise Stopped("provider_error", fault)
            fault.owner = "harness"
        fault.at = fault.at or time.time()
        raise Stopped("app_error", fault)
