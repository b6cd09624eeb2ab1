"""The runner's end of the process that holds a trial's Apps, their State and its Verifiers."""

import contextlib
import time
from typing import Any, cast

from plurai_observability.environments.frames import (
    AppRequest,
    ChangesRead,
    CloseEpisode,
    EpisodeOpened,
    OpenEpisode,
    ReadChanges,
    Running,
    RunVerifier,
    StepTaken,
    StoredEpisodeFields,
    TakeStep,
    TimeLimit,
    VerifierRan,
)
from plurai_observability.environments.play.errors import EpisodeStopped
from plurai_observability.evals.verdict import undecided
from plurai_observability.process.frames import Frame
from plurai_observability.process.handle import ChildGone, ChildHandle
from plurai_observability.process.pool import IMPORT_SECONDS
from plurai_observability.records.events import FaultEvent
from plurai_observability.records.scenarios import Injection
from plurai_observability.records.trials import Verdict

_CLOSE_SECONDS = 5.0


class AppProcess:
    """`open`, `step` and `changes` raise EpisodeStopped if the Environment breaks."""

    def __init__(self, child: ChildHandle, hook_seconds: float) -> None:
        self._child = child
        self._hook_seconds = hook_seconds
        self._running = ""
        self._allowed = hook_seconds
        self._limit: TimeLimit = "--turn-timeout"
        child.label = "The Apps' process"
        child.listener = self._on_notice

    async def open(
        self, task_id: str, run_cache: str, stored: StoredEpisodeFields | None = None
    ) -> EpisodeOpened:
        frame = OpenEpisode(
            op="open",
            task=task_id,
            run_cache=run_cache,
            hook_seconds=self._hook_seconds,
            stored=stored,
        )
        answer = await self._request(frame, "Importing the Benchmark", IMPORT_SECONDS)
        return cast(EpisodeOpened, answer)

    async def step(self, tool: str, arguments: Any, faults: list[Injection]) -> StepTaken:
        frame = TakeStep(op="step", tool=tool, arguments=arguments, inject=faults)
        return cast(StepTaken, await self._request(frame, "The step"))

    async def changes(self, with_start: bool) -> ChangesRead:
        if not self._child.idle:
            return ChangesRead(changes={}, digest=None)
        frame = ReadChanges(op="changes", with_start=with_start)
        return cast(ChangesRead, await self._request(frame, "Reading the State"))

    async def score(self, name: str, response: str, stop_reason: str) -> tuple[Verdict, bool]:
        """The verdict, and whether the Verifier lacked something that a stored episode leaves out.

        A Verifier that hangs or crashes takes the State with it, so later ones are undecided.
        """
        comment = "did not run, because an earlier Verifier ended the Apps' process"
        if self._child.idle:
            frame = RunVerifier(op="score", name=name, response=response, stop_reason=stop_reason)
            try:
                answer = cast(VerifierRan, await self._request(frame, f"The Verifier {name!r}"))
                return Verdict(**answer["verdict"]), answer.get("lacks_data", False)
            except EpisodeStopped as stopped:
                assert stopped.fault is not None
                comment = stopped.fault.message
        return undecided(name, comment), False

    async def disconnect_apps(self) -> None:
        if self._child.idle:
            with contextlib.suppress(ChildGone, TimeoutError):
                await self._child.request(CloseEpisode(op="close"), _CLOSE_SECONDS)

    def _on_notice(self, frame: Frame) -> None:
        if frame["op"] == "running":
            running = cast(Running, frame)
            self._running, self._limit = running["what"], running["limit"]
            self._allowed = running["seconds"]
            self._child.allow(self._allowed)

    async def _request(self, frame: AppRequest, what: str, timeout: float | None = None) -> Frame:
        self._running, self._limit = what, "--turn-timeout"
        self._allowed = timeout or self._hook_seconds
        try:
            answer = await self._child.request(frame, self._allowed)
        except TimeoutError:
            waited = f"{self._allowed:.3g} seconds ({self._limit})"
            message = f"{self._running} did not return in {waited}."
            fault = FaultEvent(owner="harness", message=message, error_type="TimeoutError")
        except ChildGone as gone:
            fault = FaultEvent(owner="harness", message=f"{self._running} never returned. {gone}")
        else:
            if answer["op"] == "done":
                return answer
            fault = FaultEvent(**answer["fault"])
            fault.message = f"{self._running} raised {fault.message}"
            if fault.owner == "provider":
                raise EpisodeStopped("provider_error", fault)
            fault.owner = "harness"
        fault.at = fault.at or time.time()
        raise EpisodeStopped("app_error", fault)
