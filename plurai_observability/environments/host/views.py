"""What Verifiers and `on_step` are given."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from plurai_observability.environments.definitions import Task
from plurai_observability.environments.host.states import copied

CallAction = Callable[[str, Mapping[str, Any]], Any]


@dataclass(frozen=True, kw_only=True)
class Step:
    """One action that the Agent took. It has no reward, so that no score can depend on one."""

    number: int
    """From 1."""
    app: str
    action: str
    arguments: dict[str, Any]
    observation: str
    failed: bool
    """The observation is an error: the arguments did not fit, or the action raised ValueError."""


class Trial:
    """A Verifier's view of an episode. All that it holds is a copy."""

    def __init__(
        self,
        task: Task,
        steps: Sequence[Step],
        query: CallAction,
        *,
        response: str = "",
        stop_reason: str | None = None,
    ) -> None:
        self.task_id = task.id
        self.response = response
        """The Agent's final answer. Empty while the episode goes on."""
        self.stop_reason = stop_reason
        self._task = task
        self._steps = steps
        self._query = query

    @cached_property
    def steps(self) -> list[Step]:
        return copy.deepcopy(list(self._steps))

    @cached_property
    def initial_state(self) -> dict[str, Any]:
        return copied(self._task.initial_state)

    @cached_property
    def states(self) -> dict[str, Any]:
        """Each App's present State, by the App's name."""
        return {
            app.name: copied(getattr(app, "state", None)) for app in self._task.environment.apps
        }

    @property
    def state(self) -> Any:
        """The State of an Environment's only App."""
        if len(self.states) != 1:
            raise LookupError(f"Choose an App with trial.states[name]: {', '.join(self.states)}.")
        return next(iter(self.states.values()))

    def query(self, action: str, arguments: Mapping[str, Any] | None = None) -> Any:
        """What a read-only action returns. Any other action raises PermissionError."""
        return self._query(action, arguments or {})


class Apps:
    """What `on_step` may act on."""

    def __init__(self, task: Task, call: CallAction) -> None:
        self._apps = {app.name: app for app in task.environment.apps}
        self._call = call

    def __getitem__(self, name: str) -> Any:
        """The App itself, with its live State."""
        return self._apps[name]

    def call(self, action: str, arguments: Mapping[str, Any] | None = None) -> Any:
        """What any App's action returns. The call is no step, and the Agent does not see it."""
        return self._call(action, arguments or {})
