"""Runs a Harness to its end, passing its questions to the referee, against the clock."""

import math
import time

from plurai_observability.environments.play.errors import Stopped
from plurai_observability.environments.play.requests import BadQuestion, NoModel, RequestHandler
from plurai_observability.process.frames import Frame
from plurai_observability.process.handle import ChildGone, ChildHandle
from plurai_observability.records.events import FaultEvent
from plurai_observability.runner.options import TrialLimits
from plurai_observability.util.json import to_jsonable, to_text


class HarnessProcess:
    def __init__(
        self, child: ChildHandle, referee: RequestHandler, rules: TrialLimits, *, trusted: bool
    ) -> None:
        """A Harness that is not `trusted` cannot hand its own failure to anyone else."""
        self._child = child
        self._referee = referee
        self._rules = rules
        self._trusted = trusted
        self._silent_seconds = 0.0

    @property
    def _is_trusted(self) -> bool:
        return self._trusted or self._referee.awaits_vendor

    async def run(self, frame: Frame) -> Frame:
        """The Harness's `response` and `metadata`. Raises Stopped."""
        referee = self._referee
        while "ask" in (answer := await self._wait_for_harness(frame)):
            if referee.awaits_vendor:
                referee.restart_clock()
            moves, (seconds, stopped) = referee.moves, self._nearest_limit()
            if seconds <= 0:
                raise stopped
            try:
                frame = await referee.answer(answer, None if seconds == math.inf else seconds)
            except TimeoutError:
                raise stopped from None
            except BadQuestion as error:
                raise _agent_error(str(error)) from None
            except NoModel as error:
                raise self._setup_error(str(error)) from None
            if referee.moves != moves:
                self._silent_seconds = 0.0
        return dict(to_jsonable(answer))

    async def _wait_for_harness(self, frame: Frame) -> Frame:
        seconds, stopped = self._nearest_limit()
        if self._referee.awaits_vendor:
            seconds = math.inf
        if seconds <= 0:
            raise stopped
        if (patience := self._rules.turn_timeout - self._silent_seconds) < seconds:
            waited = f"{self._rules.turn_timeout:g} seconds (--turn-timeout)"
            seconds, stopped = patience, _timed_out(f"No step and no model call in {waited}.")
            if self._referee.awaits_vendor:
                stopped = _harness_error(f"The program did not start in {waited}. Raise that.")
        began = time.monotonic()
        try:
            answer = await self._child.request(frame, seconds)
        except TimeoutError:
            raise stopped from None
        except ChildGone as gone:
            raise (self._setup_error if gone.ours else _agent_error)(str(gone)) from None
        self._silent_seconds += time.monotonic() - began
        self._referee.agent_seconds += time.monotonic() - began
        if answer["op"] == "raised":
            raise self._failure(answer.get("fault"))
        return answer

    def _nearest_limit(self) -> tuple[float, Stopped]:
        """The seconds until a limit on the whole episode, and what happens then."""
        referee, budget = self._referee, self._rules.time_budget
        left = None if referee.stop_reason else referee.seconds_left()
        limit = math.inf if left is None else left
        if budget is not None and budget - referee.agent_seconds < limit:
            message = f"The Agent took over {budget:g} seconds (--scenario-time-budget)."
            return budget - referee.agent_seconds, _timed_out(message)
        return limit, Stopped("max_seconds")

    def _setup_error(self, message: str) -> Stopped:
        return _harness_error(message) if self._is_trusted else _agent_error(message)

    def _failure(self, reported: object) -> Stopped:
        said = to_jsonable(reported) if isinstance(reported, dict) else {}
        texts = {name: to_text(said.get(name, "")) for name in ("error_type", "traceback")}
        stopped = _agent_error(to_text(said.get("message", "")), **texts)
        assert stopped.fault is not None
        if self._is_trusted and said.get("owner") in ("provider", "harness"):
            stopped.fault.owner = said["owner"]
            stopped.reason = "provider_error" if said["owner"] == "provider" else "runtime_error"
        return stopped


def _agent_error(message: str, error_type: str = "", traceback: str = "") -> Stopped:
    fault = FaultEvent(owner="agent", message=message, error_type=error_type, traceback=traceback)
    return Stopped("agent_error", fault)


def _harness_error(message: str) -> Stopped:
    return Stopped("runtime_error", FaultEvent(owner="harness", message=message))


def _timed_out(message: str) -> Stopped:
    fault = FaultEvent(owner="agent", message=message, error_type="TimeoutError")
    return Stopped("timed_out", fault)
