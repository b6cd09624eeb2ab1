"""Runs a Harness to its end, passing its requests to the handler and keeping its time limits."""

import math
import time

from plurai_observability.environments.frames import HarnessReturned, RunHarness, RunnerReply
from plurai_observability.environments.play.errors import EpisodeStopped
from plurai_observability.environments.play.requests import BadRequest, NoModel, RequestHandler
from plurai_observability.process.frames import Frame
from plurai_observability.process.handle import ChildGone, ChildHandle
from plurai_observability.records.events import FaultEvent
from plurai_observability.runner.options import TrialLimits
from plurai_observability.util.json import to_jsonable, to_text


class HarnessProcess:
    """The runner's end of the process that runs a Harness. It is in one of four states.

    - Starting: a vendor's program has yet to call its model. The episode's clock has not begun,
      and a failure is never the Agent's. Other Harnesses skip this state.
    - Working: the Harness's code is running, and the runner waits for its next request.
    - Waiting: the handler is answering a request, and the Harness is blocked.
    - Ended: `run` has returned or raised EpisodeStopped. The caller then closes the child.

    Only a step or a model call resets `--turn-timeout`, so other requests cannot keep a Harness
    alive. A Harness that is not `trusted` cannot blame its failure on the provider or the setup.
    """

    def __init__(
        self, child: ChildHandle, handler: RequestHandler, limits: TrialLimits, *, trusted: bool
    ) -> None:
        self._child = child
        self._handler = handler
        self._limits = limits
        self._trusted = trusted
        self._silent_seconds = 0.0

    @property
    def _is_trusted(self) -> bool:
        return self._trusted or self._handler.program_is_starting

    async def run(self, start: RunHarness) -> HarnessReturned:
        """Raises EpisodeStopped if the Harness fails or a limit cuts it off."""
        handler = self._handler
        frame: RunHarness | RunnerReply = start
        while "ask" in (answer := await self._wait_for_harness(frame)):
            if handler.program_is_starting:
                handler.restart_clock()
            moves, (seconds, stopped) = handler.moves, self._nearest_limit()
            if seconds <= 0:
                raise stopped
            try:
                frame = await handler.answer(answer, None if seconds == math.inf else seconds)
            except TimeoutError:
                raise stopped from None
            except BadRequest as error:
                raise _agent_error(str(error)) from None
            except NoModel as error:
                raise self._setup_error(str(error)) from None
            if handler.moves != moves:
                self._silent_seconds = 0.0
        returned = to_jsonable(answer)
        return HarnessReturned(response=returned.get("response"), metadata=returned.get("metadata"))

    async def _wait_for_harness(self, frame: RunHarness | RunnerReply) -> Frame:
        seconds, stopped = self._nearest_limit()
        if self._handler.program_is_starting:
            seconds = math.inf
        if seconds <= 0:
            raise stopped
        if (silence_left := self._limits.turn_timeout - self._silent_seconds) < seconds:
            waited = f"{self._limits.turn_timeout:g} seconds (--turn-timeout)"
            seconds, stopped = silence_left, _timed_out(f"No step and no model call in {waited}.")
            if self._handler.program_is_starting:
                stopped = _harness_error(f"The program did not start in {waited}. Raise that.")
        began = time.monotonic()
        try:
            answer = await self._child.request(frame, seconds)
        except TimeoutError:
            raise stopped from None
        except ChildGone as gone:
            raise (self._setup_error if gone.ours else _agent_error)(str(gone)) from None
        self._silent_seconds += time.monotonic() - began
        self._handler.agent_seconds += time.monotonic() - began
        if answer["op"] == "raised":
            raise self._failure(answer.get("fault"))
        return answer

    def _nearest_limit(self) -> tuple[float, EpisodeStopped]:
        """The seconds until a limit on the whole episode, and what happens then."""
        handler, budget = self._handler, self._limits.time_budget
        left = None if handler.stop_reason else handler.seconds_left()
        limit = math.inf if left is None else left
        if budget is not None and budget - handler.agent_seconds < limit:
            message = f"The Agent took over {budget:g} seconds (--scenario-time-budget)."
            return budget - handler.agent_seconds, _timed_out(message)
        return limit, EpisodeStopped("max_seconds")

    def _setup_error(self, message: str) -> EpisodeStopped:
        return _harness_error(message) if self._is_trusted else _agent_error(message)

    def _failure(self, reported: object) -> EpisodeStopped:
        said = to_jsonable(reported) if isinstance(reported, dict) else {}
        texts = {name: to_text(said.get(name, "")) for name in ("error_type", "traceback")}
        stopped = _agent_error(to_text(said.get("message", "")), **texts)
        assert stopped.fault is not None
        if isinstance(bases := said.get("error_bases"), list):
            stopped.fault.error_bases = [to_text(name) for name in bases]
        if self._is_trusted and said.get("owner") in ("provider", "harness"):
            stopped.fault.owner = said["owner"]
            stopped.reason = "provider_error" if said["owner"] == "provider" else "runtime_error"
        return stopped


def _agent_error(message: str, error_type: str = "", traceback: str = "") -> EpisodeStopped:
    fault = FaultEvent(owner="agent", message=message, error_type=error_type, traceback=traceback)
    return EpisodeStopped("agent_error", fault)


def _harness_error(message: str) -> EpisodeStopped:
    return EpisodeStopped("runtime_error", FaultEvent(owner="harness", message=message))


def _timed_out(message: str) -> EpisodeStopped:
    fault = FaultEvent(owner="agent", message=message, error_type="TimeoutError")
    return EpisodeStopped("timed_out", fault)
