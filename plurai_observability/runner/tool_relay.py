"""Carries a child's calls of model-played tools to the backend, and the answers back."""

import asyncio
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

from plurai_observability.backend.protocol import Backend
from plurai_observability.harness.channel import Frame
from plurai_observability.records.events import ModelCall
from plurai_observability.records.scenarios import ToolRequest, TrialKey
from plurai_observability.records.trials import stable_id
from plurai_observability.runner.children.child import Child

# Beyond this the turn's clock runs on, so that an agent which loops on a tool still times out.
_UNTIMED_CALLS_PER_TURN = 50


class ToolRelay:
    """For one attempt. While a model of ours works, the agent's clock stands still."""

    def __init__(self, backend: Backend, key: TrialKey, calls: list[ModelCall]) -> None:
        self._backend = backend
        self._key = key
        self._calls = calls
        self._repeats: Counter[str] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        self._calls_in_turn = 0
        self._seconds_in_turn = 0.0

    def take(self, child: Child, frame: Frame) -> None:
        task = asyncio.create_task(self._answer(child, ToolRequest(**frame["request"])))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def end_turn(self) -> float:
        """The seconds of the turn that were not the agent's."""
        seconds, self._seconds_in_turn, self._calls_in_turn = self._seconds_in_turn, 0.0, 0
        return seconds

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _answer(self, child: Child, request: ToolRequest) -> None:
        self._repeats[name := stable_id(request)] += 1
        request.repeat = self._repeats[name]
        self._calls_in_turn += 1
        untimed = self._calls_in_turn <= _UNTIMED_CALLS_PER_TURN
        started = time.monotonic()
        try:
            with child.clock_stopped() if untimed else nullcontext():
                play = await self._backend.play_tool(self._key, request)
        except Exception as error:
            # The backend's failure stops the run, as it does between turns.
            child.fail(error)
            return
        self._seconds_in_turn += (time.monotonic() - started) * untimed
        self._calls += play.model_calls
        child.send({"op": "tool_played", "play": replace(play, model_calls=[])})
