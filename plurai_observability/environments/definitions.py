"""Environments, Tasks, Verifiers and Benchmarks, as a user writes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from plurai_observability.environments.apps.mcp import MCPApp, is_fastmcp
from plurai_observability.environments.apps.python import App
from plurai_observability.environments.calling import accepts
from plurai_observability.environments.checking import (
    from_mapping,
    list_of,
    require_text,
    require_unique,
    wrong,
)
from plurai_observability.environments.limits import Limits
from plurai_observability.environments.policy import HarnessPolicy
from plurai_observability.environments.runtimes.spec import Runtime
from plurai_observability.records.errors import UsageError
from plurai_observability.records.metrics import BUILT_IN_METRICS

if TYPE_CHECKING:
    from fastmcp import FastMCP


class Environment:
    """The world of a Task: its Apps, its limits, and the ceiling that it sets on a Harness.

    `on_step(step)` or `on_step(step, apps)` runs after each action, unseen by the Agent.
    """

    def __init__(
        self,
        apps: "Sequence[App[Any] | FastMCP[Any]]" = (),
        *,
        limits: Mapping[str, float | None] | None = None,
        runtime: str | Mapping[str, Any] | None = None,
        harness_policy: Mapping[str, Any] | None = None,
        on_step: Callable[..., Any] | None = None,
    ) -> None:
        given = apps if isinstance(apps, list | tuple) else [apps]
        self.apps = [_as_app(app) for app in given]
        require_unique("Apps", (app.name for app in self.apps), "Set another `name` on one.")
        self.limits = from_mapping(Limits, "limits", limits)
        fields = {"kind": runtime} if isinstance(runtime, str) else runtime
        self.runtime = from_mapping(Runtime, "runtime", fields)
        self.harness_policy = from_mapping(HarnessPolicy, "harness_policy", harness_policy)
        self.on_step = _function("on_step", on_step, "step", "step, apps")


class Verifier:
    """Scores a finished trial, rewards each step, or both.

    `score(trial)` returns True, False or a number from 0 to 1, which passes from `threshold` up.
    `reward(step)` or `reward(step, trial)` returns any number, which never touches a score.
    """

    def __init__(
        self,
        name: str,
        *,
        score: Callable[[Any], Any] | None = None,
        reward: Callable[..., Any] | None = None,
        threshold: float = 1.0,
    ) -> None:
        require_text("A Verifier's name", name)
        if name in BUILT_IN_METRICS:
            raise UsageError(f"Every trial already has a score {name!r}. Rename the Verifier.")
        if score is None and reward is None:
            raise UsageError(f"The Verifier {name!r} does nothing. Give it a score or a reward.")
        if not isinstance(threshold, int | float) or not 0 <= threshold <= 1:
            raise wrong("threshold", threshold, "Give a number from 0 to 1.")
        self.name = name
        self.score = _function(f"The score of {name!r}", score, "trial")
        self.reward = _function(f"The reward of {name!r}", reward, "step", "step, trial")
        self.threshold = threshold


class Task:
    """A key of `initial_state` goes to every App, unless it is one App's name and holds a dict."""

    def __init__(
        self,
        id: str,
        instructions: str,
        environment: Environment,
        *,
        initial_state: Mapping[str, Any] | BaseModel | None = None,
        verifiers: Sequence[Verifier] = (),
        tags: Sequence[str] = (),
    ) -> None:
        require_text("A Task's id", id)
        require_text(f"The instructions of the Task {id!r}", instructions)
        if not isinstance(environment, Environment):
            raise wrong(f"The environment of {id!r}", environment, "Give an Environment.")
        if not isinstance(initial_state, Mapping | BaseModel | None):
            raise wrong(f"The initial_state of {id!r}", initial_state, "Give a dict or a State.")
        self.id = id
        self.instructions = instructions
        self.environment = environment
        self.initial_state: dict[str, Any] = dict(initial_state or {})
        self.verifiers = list_of("verifiers", verifiers, Verifier)
        require_unique(f"Verifiers of {id!r}", (v.name for v in self.verifiers), "Rename one.")
        self.tags = list_of("tags", tags, str)


@dataclass
class Benchmark:
    """The Tasks of a run. `name` names its dataset, and is by default the file's name."""

    tasks: Sequence[Task]
    name: str | None = None

    def __post_init__(self) -> None:
        self.tasks = list_of("tasks", self.tasks, Task)
        if not self.tasks:
            raise UsageError("The Benchmark has no Tasks. Give it at least one.")
        require_unique("Tasks", (task.id for task in self.tasks), "Give each its own id.")
        if self.name is not None:
            require_text("The Benchmark's name", self.name)


def _as_app(value: Any) -> App[Any]:
    if isinstance(value, type) and issubclass(value, App):
        raise UsageError(f"{value.__name__} is a class. Pass an instance: {value.__name__}().")
    app = MCPApp(value) if is_fastmcp(value) else value
    if not isinstance(app, App):
        raise wrong("An item of apps", value, "Give an App, an MCPApp or an OpenAPIApp.")
    require_text("An App's name", app.name)
    return app


def _function(name: str, value: Any, *forms: str) -> Callable[..., Any] | None:
    """`forms` lists the parameters that it may take: one, and perhaps two."""
    if value is not None and not (
        callable(value) and any(accepts(value, count + 1) for count in range(len(forms)))
    ):
        takes = " or ".join(f"({form})" for form in forms)
        raise wrong(name, value, f"Give a function that takes {takes}.")
    checked: Callable[..., Any] | None = value
    return checked
