"""One play of a Task, in the process that holds its Apps, their State and the Verifiers."""

import copy
import math
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, SupportsFloat

from plurai_observability.environments.apps.python import feedback, render
from plurai_observability.environments.callables import call_hook, on_apps_loop, on_own_loop
from plurai_observability.environments.definitions import Task, Verifier
from plurai_observability.environments.frames import (
    ActionDescription,
    ChangesRead,
    TimeLimit,
    VerifierRan,
)
from plurai_observability.environments.host import states
from plurai_observability.environments.host.actions import ActionTable, NamedAction
from plurai_observability.environments.host.views import Apps, Step, Trial
from plurai_observability.evals.verdict import Undecided, failed_assertion, to_verdict, undecided
from plurai_observability.mocks.errors import error_text
from plurai_observability.mocks.injection import exception_for
from plurai_observability.records.scenarios import Injection
from plurai_observability.records.trials import Verdict
from plurai_observability.util.json import describe
from plurai_observability.util.signatures import InvalidArguments

Announce = Callable[[str, float, TimeLimit], None]


class StepResult(NamedTuple):
    """Only the observation reaches the Agent."""

    observation: str
    reward: float | None
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    """The step's `status`, its `rewards` by Verifier, and the `reward_seconds` that they took.

    It has `rejected` if the arguments did not fit.
    """


class Episode:
    """The Apps of one trial. It goes through these states, in order.

    - New: `open` connects the Apps, and `reset` builds their State.
    - Playing: each `step` runs one action, then `on_step`, the rewards and `terminated`.
    - Ended: `state_changes` and `score` only read. The runner decides when this begins.
    - Closed: `close` has disconnected the Apps.

    Whatever a method raises means that an App is broken, and no further step is taken.
    Verifiers get copies, so neither a score nor a reward can change the State.
    The user's code cannot be trusted to stop, so every call to it is first announced to the
    runner, with its time limit. An action has its own; all else gets `hook_seconds`.
    """

    def __init__(self, task: Task, announce: Announce, hook_seconds: float) -> None:
        self._task = task
        self._environment = task.environment
        self._announce = announce
        self._hook_seconds = hook_seconds
        self._running: list[tuple[str, float, TimeLimit]] = []
        self._steps: list[Step] = []
        self._tried = 0
        self._at_start: dict[str, dict[str, Any]] = {}

    def open(self) -> list[ActionDescription]:
        """Connects the Apps, and describes their actions."""
        actions = []
        for app in self._environment.apps:
            with self._time_limited(f"Connecting to the App {app.name!r}"):
                actions += [(app, action) for action in app._open()]
        self._actions = ActionTable(actions)
        return self._actions.describe()

    def reset(self) -> str:
        """Builds each App's State, and returns the first observation."""
        shown = []
        for app in self._environment.apps:
            with self._time_limited(f"reset of the App {app.name!r}"):
                initial_state = states.start_state(self._task, app)
                shown.append(render(on_apps_loop(app.reset(initial_state))))
        self._at_start = states.snapshot(self._environment.apps)
        return "\n\n".join(filter(None, shown))

    def step(self, name: str, arguments: Any, faults: Sequence[Injection] = ()) -> StepResult:
        """Runs one action. An unknown one counts toward `max_steps`, but Verifiers never see it."""
        self._tried += 1
        at_limit = self._tried >= self._environment.limits.max_steps
        try:
            tool = self._actions.find(name)
        except LookupError as error:
            return StepResult(
                f"Error: {error}", None, False, at_limit, {"status": "not_dispatchable"}
            )
        step, rejected = self._act(tool, arguments, faults)
        self._steps.append(step)
        if on_step := self._environment.on_step:
            with self._time_limited("on_step"):
                call_hook(on_step, copy.deepcopy(step), Apps(self._task, self._call))
        began = time.monotonic()
        rewards = self._rewards(step)
        info: dict[str, Any] = {"rewards": rewards, "reward_seconds": time.monotonic() - began}
        if rejected:
            info["rejected"] = True
        known = [reward for reward in rewards.values() if reward is not None]
        terminated = self.terminated()
        return StepResult(
            observation=step.observation,
            reward=sum(known, 0.0) if len(known) == len(rewards) else None,
            terminated=terminated,
            truncated=at_limit and not terminated,
            info={"status": "error" if step.failed else "ok", **info},
        )

    def terminated(self) -> bool:
        for app in self._environment.apps:
            with self._time_limited(f"terminated of the App {app.name!r}"):
                if on_apps_loop(app.terminated()):
                    return True
        return False

    def state_changes(self, with_start: bool = False) -> ChangesRead:
        apps, start = self._environment.apps, self._at_start
        changes = states.changes(start, states.snapshot(apps))
        exact = len(start) == len(apps) and states.is_restorable(apps, start, changes)
        answer = ChangesRead(changes=changes, digest=states.digest(start, exact=exact))
        if with_start:
            answer["start"] = start
        return answer

    def run_verifier(self, name: str, response: str, stop_reason: str) -> VerifierRan:
        return VerifierRan(verdict=self.score(name, response, stop_reason))

    def score(self, name: str, response: str, stop_reason: str) -> Verdict:
        (verifier,) = (each for each in self._task.verifiers if each.name == name)
        with self._time_limited(f"The Verifier {name!r}"):
            return verdict_of(verifier, self._trial(response=response, stop_reason=stop_reason))

    def close(self) -> None:
        for app in self._environment.apps:
            with suppress(Exception):
                app._close()

    def _act(
        self, tool: NamedAction, arguments: Any, faults: Sequence[Injection]
    ) -> tuple[Step, bool]:
        """The step, and whether its arguments were refused."""
        rejected = False
        with self._time_limited(str(tool), tool.action.timeout_seconds):
            if (outcome := _injected(faults, "before")) is None:
                try:
                    if not isinstance(arguments, dict):
                        raise InvalidArguments("The arguments must be a JSON object.")
                    returned, failed = tool.action.run(copy.deepcopy(arguments)), False
                except ValueError as error:
                    returned, failed = feedback(error), True
                    rejected = isinstance(error, InvalidArguments)
                # Outside the `try`: a ValueError from `render` is a bug, not feedback.
                outcome = render(returned), failed
            observation, failed = _injected(faults, "after") or outcome
        step = Step(
            number=len(self._steps) + 1,
            app=tool.app.name,
            action=tool.action.name,
            arguments=arguments if isinstance(arguments, dict) else {},
            observation=observation,
            failed=failed,
        )
        return step, rejected

    def _rewards(self, step: Step) -> dict[str, float | None]:
        rewards = {}
        for verifier in self._task.verifiers:
            if verifier.reward:
                with self._time_limited(f"The reward of the Verifier {verifier.name!r}"):
                    rewards[verifier.name] = reward_of(verifier, copy.deepcopy(step), self._trial())
        return rewards

    def _trial(self, **ending: str) -> Trial:
        return Trial(self._task, self._steps, self._query, **ending)

    def _call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        tool = self._actions.find(name)
        with self._time_limited(str(tool), tool.action.timeout_seconds):
            return tool.action.run(dict(arguments))

    def _query(self, name: str, arguments: Mapping[str, Any]) -> Any:
        tool = self._actions.find(name)
        if not tool.action.read_only:
            raise PermissionError(f"{tool} is not read-only, so a Verifier may not query it.")
        # On a copy: even a read-only action may keep count of its calls.
        state = getattr(tool.app, "state", None)
        tool.app.state = states.copied(state)
        try:
            return self._call(name, arguments)
        finally:
            tool.app.state = state

    @contextmanager
    def _time_limited(self, what: str, seconds: float | None = None) -> Iterator[None]:
        limit: TimeLimit = "--turn-timeout" if seconds is None else "timeout_seconds"
        self._running.append((what, time.monotonic() + (seconds or self._hook_seconds), limit))
        self._announce_most_urgent()
        try:
            yield
        finally:
            self._running.pop()
            if self._running:
                self._announce_most_urgent()

    def _announce_most_urgent(self) -> None:
        what, deadline, limit = min(self._running, key=lambda running: running[1])
        self._announce(what, deadline - time.monotonic(), limit)


def verdict_of(verifier: Verifier, trial: Trial) -> Verdict:
    """A Verifier that breaks decides nothing. A failed `assert` is a failure."""
    assert verifier.score is not None
    name = verifier.name
    try:
        answer = on_own_loop(verifier.score(trial))
        return to_verdict(name, answer, verifier.threshold)
    except AssertionError as error:
        return failed_assertion(name, error)
    except Undecided as reason:
        return undecided(name, reason)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return undecided(name, f"raised {error_text(error)}")


def _injected(faults: Sequence[Injection], when: str) -> tuple[str, bool] | None:
    """The observation that these faults give in place of the action's, and if it is an error."""
    outcome = None
    for fault in (fault for fault in faults if fault.when == when):
        if fault.raises:
            outcome = f"Error: {error_text(exception_for(fault))}", True
        elif fault.error is not None:
            outcome = f"Error: {fault.error}", True
        elif fault.replaces_result:
            outcome = render(fault.result), False
    return outcome


def reward_of(verifier: Verifier, step: Step, trial: Trial) -> float | None:
    """The step's reward. If the function breaks it is None, and the trial's log says why."""
    assert verifier.reward is not None
    try:
        answer = call_hook(verifier.reward, step, trial)
        if (reward := _number(0 if answer is None else answer)) is None:
            raise TypeError(f"The reward of {verifier.name!r} is {describe(answer):.100}.")
    except (Exception, SystemExit):
        traceback.print_exc()
        return None
    return reward


def _number(value: Any) -> float | None:
    try:
        number = float(value) if isinstance(value, SupportsFloat) else math.nan
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
