"""Plays one scenario for a program that does its own scheduling."""

import asyncio
import contextlib
import logging
import os
import time
from pathlib import Path
from typing import Any

from plurai_observability.backend.embedded import EmbeddedBackend
from plurai_observability.backend.protocol import Backend
from plurai_observability.bridge.direct import send_trial
from plurai_observability.bridge.protocol import NoOpSink, ObservabilitySink
from plurai_observability.bridge.settings import Settings
from plurai_observability.records.scenarios import Selection, Shape
from plurai_observability.records.trials import FinishedTrial, TrialStart
from plurai_observability.runner.attempt import Attempt, HookFailure, Rules
from plurai_observability.runner.options import new_run_id, require_above_zero
from plurai_observability.runner.stage import (
    HarnessRefused,
    Stage,
    find_harness,
    open_backend,
    open_stage,
)
from plurai_observability.runner.thread_results import (
    GraphRecursionWrap,
    OrchestratorAdapterError,
    ThreadResult,
    rebuilt_exception,
)
from plurai_observability.runner.watching import Watcher

_child_log = logging.getLogger("plurai.child")


class Orchestrator:
    """Each `run` plays one trial in a child process of its own. Runs may overlap.

    Without `client` or `BACKEND__URL`, the bench beside `simulate_path` is scored in this process.
    `shape` overrides the bench's declaration. The sink is never closed here.
    """

    def __init__(
        self,
        *,
        simulate_path: str | os.PathLike[str],
        settings: Settings | None = None,
        observability: ObservabilitySink[Any] | None = None,
        client: Backend | None = None,
        shape: Shape | None = None,
    ) -> None:
        if shape not in (None, "dialog", "pipeline"):
            raise ValueError(f'There is no shape {shape!r}. Use "dialog", "pipeline" or None.')
        self._harness = find_harness(Path(simulate_path)).resolve()
        self._settings = settings or Settings()
        self._sink = observability or NoOpSink()
        self._backend = client
        if client is None and not self._settings.backend.url:
            self._backend = EmbeddedBackend(self._harness.parent, self._settings)
        self._shape = shape
        self._run_id = new_run_id()
        self._trials_begun: dict[str, int] = {}

    async def run(
        self,
        *,
        scenario_set_id: str | None = None,
        scenario_id: str,
        eval_set_id: str | None = None,
        max_turns: int = 5,
        agent_version: str | None = None,
        mock_service_url: str | None = None,
        scenario_time_budget: float | None = None,
        redrive_available: bool,
        allow_turn_timeout_redrive: bool,
        turn_timeout: float = 120.0,
    ) -> ThreadResult:
        """Plays the scenario's next trial, records it and returns it.

        With `redrive_available`, it is replayed once after a provider failure, or after a turn
        timeout if that is allowed too. When a hook raises, hangs or dies, the trial is recorded
        and OrchestratorAdapterError is raised.
        """
        # The agent would be blamed for overrunning a limit of nothing.
        require_above_zero("max_turns", max_turns)
        require_above_zero("turn_timeout", turn_timeout)
        require_above_zero("scenario_time_budget", scenario_time_budget)
        selection = Selection(
            set_id=scenario_set_id, scenario_ids=[scenario_id], eval_set_id=eval_set_id
        )
        rules = Rules(
            eval_set_id=eval_set_id,
            max_turns=max_turns,
            turn_timeout=turn_timeout,
            time_budget=scenario_time_budget,
            mock_service_url=mock_service_url,
            redrive=redrive_available,
            redrive_after_turn_timeout=allow_turn_timeout_redrive,
        )
        trial = self._trials_begun[scenario_id] = self._trials_begun.get(scenario_id, 0) + 1
        try:
            async with (
                self._open_backend() as backend,
                open_stage(
                    self._harness,
                    backend,
                    selection,
                    self._settings,
                    on_note=Watcher().note,
                    fork=False,
                    shape=self._shape,
                ) as stage,
            ):
                return await self._play(stage, rules, trial, agent_version)
        except HarnessRefused as refusal:
            fault = refusal.fault
            error = OrchestratorAdapterError(
                str(refusal), child_exc_class=fault.error_type if fault else None
            )
            raise error from (rebuilt_exception(fault) if fault else refusal)

    def _open_backend(self) -> contextlib.AbstractAsyncContextManager[Backend]:
        if self._backend is None:
            return open_backend(self._harness.parent, self._settings)
        return contextlib.nullcontext(self._backend)

    async def _play(
        self, stage: Stage, rules: Rules, trial: int, agent_version: str | None
    ) -> ThreadResult:
        (item,) = stage.catalog.items
        recorded: list[FinishedTrial] = []
        while not recorded or recorded[-1].result.superseded:
            start = TrialStart(
                run_id=self._run_id,
                set_id=item.set_id,
                scenario_id=item.scenario_id,
                trial=trial,
                attempt=len(recorded) + 1,
                started_at=time.time(),
                tags=item.tags,
                agent_version=agent_version,
                item=item,
            )
            attempt = Attempt(stage, start, rules, on_event=lambda event: None)
            result = await attempt.play()
            recorded.append(stage.redactor.copy(FinishedTrial(start, attempt.log.events, result)))
            if attempt.printed:
                _child_log.info("%s", stage.redactor.text(attempt.printed))
            await asyncio.to_thread(send_trial, self._sink, recorded[-1])
        thread = ThreadResult(recorded[-1], recorded[:-1])
        failure = attempt.failure
        if (
            not failure
            or failure.fault.owner == "provider"
            or failure.cause == "scenario_time_budget"
        ):
            return thread
        raise _adapter_error(stage, failure, thread)


def _adapter_error(
    stage: Stage, failure: HookFailure, thread: ThreadResult
) -> OrchestratorAdapterError:
    fault = stage.redactor.copy(failure.fault)
    kind = GraphRecursionWrap if failure.cause == "recursion_limit" else OrchestratorAdapterError
    error = kind(
        fault.message,
        child_exc_class=fault.error_type or None,
        timed_out=failure.cause == "turn_timeout",
        raised_at="init" if failure.during_setup else "finalize",
        result=thread,
    )
    error.__cause__ = rebuilt_exception(fault)
    if isinstance(error, GraphRecursionWrap):
        error.turn_idx = fault.turn
        if failure.called_a_mock:
            error.cause_class = "remote_mock"
        elif "seed_state" in stage.harness.hooks:
            error.cause_class = "local_seed"
    return error
