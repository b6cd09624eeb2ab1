"""Imports a Benchmark's file, checks it before any trial, and outlines it for the runner."""

import importlib.util
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plurai_observability.environments.agent.built_in import is_built_in
from plurai_observability.environments.agent.harnesses import TOOL_MARK, Harness
from plurai_observability.environments.agent.packing import content_hash
from plurai_observability.environments.apps.python import App
from plurai_observability.environments.callables import accepts, marked_methods
from plurai_observability.environments.checking import list_of, require_unique, wrong
from plurai_observability.environments.definitions import Agent, Benchmark, Task
from plurai_observability.environments.frames import DeclaredTool
from plurai_observability.environments.host import states
from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.environments.policy import capabilities_in
from plurai_observability.environments.signatures import Signature
from plurai_observability.mocks.errors import error_text
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import escape_surrogates, to_jsonable

_ENDPOINT = ("model", "base_url", "api_key", "timeout", "concurrency", "price")


class IsHarness(Exception):
    """The file has a bench's hooks and no Benchmark."""


@dataclass
class BenchmarkFile:
    """What a Benchmark's file defines."""

    benchmark: Benchmark
    agents: list[Agent]


def load(path: Path) -> BenchmarkFile:
    # A file called plural.py or json.py must not take the place of that module.
    name = f"{path.stem}_benchmark" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    defined = vars(module)
    has_hook = any(callable(defined.get(name)) for name in ("invoke_agent", "invoke_pipeline"))
    if has_hook and not isinstance(defined.get("benchmark"), Benchmark):
        raise IsHarness
    if "benchmark" not in defined:
        raise UsageError("It defines no `benchmark`. Add: benchmark = Benchmark(tasks=[...])")
    if not isinstance(benchmark := defined["benchmark"], Benchmark):
        raise wrong("`benchmark`", benchmark, "Make it Benchmark(tasks=[...]).")
    several = defined.get("agents")
    listed = isinstance(several, list | tuple) and any(isinstance(a, Agent) for a in several)
    variable = "agents" if listed else "agent"
    if not (agents := list_of(f"`{variable}`", defined.get(variable, []), Agent)):
        raise UsageError('It defines no `agent`. Add: agent = Agent(model="provider/model")')
    require_unique("Agents", (agent.name for agent in agents), "Give each its own `name`.")
    return BenchmarkFile(benchmark, agents)


def inspect_benchmark(loaded: BenchmarkFile) -> dict[str, Any]:
    """Raises UsageError for what cannot be played."""
    tasks = loaded.benchmark.tasks
    for app in apps_of(tasks):
        check_app(app)
    for task in tasks:
        states.check_initial_state(task)
    runtimes = [task.environment.runtime for task in tasks]
    isolated = any(runtime.settled(own_code=True).isolated for runtime in runtimes)
    return {
        "name": loaded.benchmark.name,
        "tasks": [_outline_task(task) for task in tasks],
        "app_files": sorted({file for app in apps_of(tasks) for file in app._files()}),
        "agents": [_outline_agent(agent, isolated) for agent in loaded.agents],
    }


def apps_of(tasks: Iterable[Task]) -> list[App[Any]]:
    return list({id(app): app for task in tasks for app in task.environment.apps}.values())


def check_app(app: App[Any]) -> None:
    if not accepts(app.reset, 1):
        raise UsageError(f"Define reset of the App {app.name!r} as reset(self, initial_state).")
    try:
        actions = app._open()
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"The App {app.name!r} cannot list its actions: {error_text(error)}. "
            "Check its server, command or document."
        ) from None
    finally:
        with suppress(Exception):
            app._close()
    if app.live and (writing := [action.name for action in actions if not action.read_only]):
        raise UsageError(
            f"The App {app.name!r} is live, so trials would change it for each other, and these "
            f"actions are not read-only: {', '.join(writing)}. Offer only the others with "
            "actions=[...], or pass live=False if each trial has a server of its own."
        )


def _outline_task(task: Task) -> TaskOutline:
    environment = task.environment
    return TaskOutline(
        id=escape_surrogates(task.id),
        instructions=escape_surrogates(task.instructions),
        initial_state=to_jsonable(task.initial_state),
        tags=task.tags,
        scorers=[verifier.name for verifier in task.verifiers if verifier.score],
        limits=environment.limits,
        runtime=environment.runtime,
        policy=environment.harness_policy,
    )


def _outline_agent(agent: Agent, isolated: bool) -> AgentOutline:
    harness = agent.harness
    if not accepts(harness.run, 3):
        raise UsageError(
            f"Define run of the Harness {harness.name!r} as run(self, task, agent, environment)."
        )
    tools = []
    for name, mark in marked_methods(harness, TOOL_MARK):
        signature = Signature(getattr(harness, name))
        tools.append(
            DeclaredTool(
                method=name,
                capability=mark["capability"],
                description=to_jsonable(signature.description),
                parameters=to_jsonable(signature.parameters),
            )
        )
    label = f"the capabilities of {harness.name!r}"
    needed = [tool["capability"] for tool in tools if tool["capability"]]
    digest, whole_folder = content_hash(harness)
    outline = AgentOutline(
        name=agent.name,
        instructions=agent.instructions,
        endpoint={name: getattr(agent, name) for name in _ENDPOINT},
        harness=harness.name,
        built_in=is_built_in(harness),
        native_loop=type(harness).run is Harness.run,
        capabilities=capabilities_in(label, capabilities_in(label, harness.capabilities) + needed),
        tools=tools,
        content_hash=digest,
        whole_folder_hashed=whole_folder,
    )
    if isolated:
        from plurai_observability.environments.agent.packing import pack

        try:
            outline.packed = pack(harness)
        except UsageError as error:
            outline.unpackable = str(error)
    return outline
