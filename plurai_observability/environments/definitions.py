"""Environments, Tasks, Verifiers, Benchmarks and Agents, as a user writes them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from plurai_observability.environments.agent import built_in
from plurai_observability.environments.agent.harnesses import Harness
from plurai_observability.environments.apps.mcp import MCPApp, is_fastmcp
from plurai_observability.environments.apps.python import App
from plurai_observability.environments.callables import accepts
from plurai_observability.environments.checking import (
    from_mapping,
    list_of,
    require_positive,
    require_text,
    require_unique,
    wrong,
)
from plurai_observability.environments.policy import HarnessPolicy, Limits
from plurai_observability.environments.runtimes.spec import Runtime
from plurai_observability.records.metrics import BUILT_IN_METRICS
from plurai_observability.util.errors import UsageError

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

    `score(trial)` returns True, False, a `Verdict`, or a number from 0 to 1, which passes from
    `threshold` up.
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
    """What an Agent is asked to do in an Environment, and how the outcome is scored.

    A key of `initial_state` goes to every App, unless it is one App's name and holds a dict.
    `evals` and `inject` hold dicts, with the keys that they have in a scenario.
    """

    def __init__(
        self,
        id: str,
        instructions: str,
        environment: Environment,
        *,
        initial_state: Mapping[str, Any] | BaseModel | None = None,
        verifiers: Sequence[Verifier] = (),
        evals: Sequence[Mapping[str, Any]] = (),
        inject: Sequence[Mapping[str, Any]] = (),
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
        self.evals = list_of("evals", evals, dict)
        self.inject = list_of("inject", inject, dict)
        self.tags = list_of("tags", tags, str)


@dataclass
class Benchmark:
    """The Tasks of a run. `name` names its dataset, and is by default the file's name.

    What the regular expressions in `redact` match is removed from all that is stored or sent.
    """

    tasks: Sequence[Task]
    name: str | None = None
    redact: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.tasks = list_of("tasks", self.tasks, Task)
        if not self.tasks:
            raise UsageError("The Benchmark has no Tasks. Give it at least one.")
        require_unique("Tasks", (task.id for task in self.tasks), "Give each its own id.")
        if self.name is not None:
            require_text("The Benchmark's name", self.name)
        self.redact = list_of("redact", self.redact, str)


class Agent:
    """A model and the Harness that drives it.

    `model` is `provider/model`. It may be left out if the Harness calls no model.
    `name` tells apart the Agents of one file. By default it is made of the model and the Harness.
    `timeout` is in seconds for one request, `concurrency` bounds the requests at once, and `price`
    is in US dollars for a million input and output tokens.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        harness: Harness | str | None = None,
        name: str | None = None,
        instructions: str = "",
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 120.0,
        concurrency: int = 8,
        price: tuple[float, float] | None = None,
    ) -> None:
        self.harness = _as_harness(harness)
        if model is None and type(self.harness).run is Harness.run:
            raise UsageError('The native loop needs a model, such as "openai/gpt-4o-mini".')
        if model is None and built_in.is_built_in(self.harness):
            raise UsageError(f"The Harness {self.harness.name!r} needs a model, as provider/model.")
        if model is not None and not (isinstance(model, str) and all(model.partition("/"))):
            raise wrong("model", model, 'Write it as provider/model, such as "openai/gpt-4o-mini".')
        for label, text in {"instructions": instructions, "base_url": base_url}.items():
            if not isinstance(text, str | None):
                raise wrong(label, text, "Give some text.")
        if not isinstance(api_key, str | None):
            raise UsageError(f"api_key is a {type(api_key).__name__}. Give the key as text.")
        require_positive("timeout", timeout)
        require_positive("concurrency", concurrency, whole=True)
        if price is not None and not _is_price(price):
            raise wrong("price", price, "Give dollars per million input and output tokens: (1, 4).")
        self.model = model
        self.name = name or self._default_name()
        require_text("An Agent's name", self.name)
        self.instructions = instructions or ""
        self.base_url = base_url
        self.api_key = api_key
        self.timeout = timeout
        self.concurrency = concurrency
        self.price = price

    def _default_name(self) -> str:
        harness = None if self.harness.name == "native" else self.harness.name
        return "-".join(filter(None, [self.model and self.model.partition("/")[2], harness]))


def _as_app(value: Any) -> App[Any]:
    if isinstance(value, type) and issubclass(value, App):
        raise UsageError(f"{value.__name__} is a class. Pass an instance: {value.__name__}().")
    app = MCPApp(value) if is_fastmcp(value) else value
    if not isinstance(app, App):
        raise wrong("An item of apps", value, "Give an App, an MCPApp or an OpenAPIApp.")
    require_text("An App's name", app.name)
    return app


def _function(name: str, value: Any, *forms: str) -> Callable[..., Any] | None:
    """Checks a user's function. `forms` spells its parameter lists, from one parameter up."""
    if value is not None and not (
        callable(value) and any(accepts(value, count + 1) for count in range(len(forms)))
    ):
        takes = " or ".join(f"({form})" for form in forms)
        raise wrong(name, value, f"Give a function that takes {takes}.")
    checked: Callable[..., Any] | None = value
    return checked


def _is_price(price: object) -> bool:
    amounts = price if isinstance(price, list | tuple) and len(price) == 2 else [None]
    return all(isinstance(each, int | float) and 0 <= each < math.inf for each in amounts)


def _as_harness(given: object) -> Harness:
    if given is None or isinstance(given, str):
        return built_in.built_in_harness("native" if given is None else given)
    if isinstance(given, type) and issubclass(given, Harness):
        raise UsageError(f"{given.__name__} is a class. Pass an instance: {given.__name__}().")
    if not isinstance(given, Harness):
        raise wrong("harness", given, "Give an instance of a Harness subclass.")
    require_text("A Harness's name", given.name)
    if given.name in built_in.NAMES and not built_in.is_built_in(given):
        raise UsageError(
            f"A built-in Harness is called {given.name!r}. Rename {type(given).__name__}."
        )
    return given
