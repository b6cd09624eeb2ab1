"""Imports a Benchmark's file, checks it before any trial, and outlines it for the runner."""

import importlib.util
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plurai_observability.environments.agent.built_in import is_built_in, vendor_harness
from plurai_observability.environments.agent.harnesses import TOOL_MARK, Harness
from plurai_observability.environments.agent.packing import content_hash
from plurai_observability.environments.apps.python import Action, App
from plurai_observability.environments.callables import accepts, marked_methods, safe_name
from plurai_observability.environments.checking import list_of, require_unique, wrong
from plurai_observability.environments.definitions import Agent, Benchmark, Task
from plurai_observability.environments.frames import DeclaredTool
from plurai_observability.environments.host import states
from plurai_observability.environments.host.actions import ActionTable
from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.environments.policy import capabilities_in
from plurai_observability.environments.runtimes.spec import Runtime
from plurai_observability.mocks.errors import error_text
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import escape_surrogates, to_jsonable
from plurai_observability.util.signatures import Signature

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
    _check_patterns(loaded.benchmark.redact)
    actions = {id(app): check_app(app) for app in apps_of(tasks)}
    for task in tasks:
        states.check_initial_state(task)
    runtimes = [task.environment.runtime for task in tasks]
    agents = [_outline_agent(agent, runtimes) for agent in loaded.agents]
    return {
        "redact": loaded.benchmark.redact,
        "name": loaded.benchmark.name,
        "tasks": [_outline_task(task, actions, agents) for task in tasks],
        "app_files": sorted({file for app in apps_of(tasks) for file in app._files()}),
        "agents": agents,
    }


def apps_of(tasks: Iterable[Task]) -> list[App[Any]]:
    return list({id(app): app for task in tasks for app in task.environment.apps}.values())


def check_app(app: App[Any]) -> list[Action]:
    """Connects the App once, and returns its actions."""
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
    return actions


def _check_patterns(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        from plurai_observability.util.patterns import compile_pattern

        try:
            compile_pattern(pattern)
        except re.error as error:
            raise wrong("A pattern in redact", pattern, f"Correct it: {error}.") from None
        if "\b" in pattern:
            raise wrong("A pattern in redact", pattern, 'It holds a backspace. Write it as r"...".')


def _outline_task(
    task: Task, actions: Mapping[int, list[Action]], agents: Sequence[AgentOutline]
) -> TaskOutline:
    environment = task.environment
    tools: dict[str, dict[str, str] | None] = {}
    if task.evals or task.inject:
        from plurai_observability.environments.host.task_checks import check_evals_and_faults

        table = ActionTable([(app, each) for app in environment.apps for each in actions[id(app)]])
        tools = {each["name"]: _parameter_types(each["parameters"]) for each in table.describe()}
        others = [name for agent in agents for name in _own_tool_names(agent, tools)]
        check_evals_and_faults(task, tools, others)
        tools |= dict.fromkeys(others)
    return TaskOutline(
        id=escape_surrogates(task.id),
        instructions=escape_surrogates(task.instructions),
        initial_state=to_jsonable(task.initial_state),
        tags=task.tags,
        scorers=[verifier.name for verifier in task.verifiers if verifier.score],
        limits=environment.limits,
        runtime=environment.runtime,
        policy=environment.harness_policy,
        evals=to_jsonable(task.evals),
        inject=to_jsonable(task.inject),
        tools=tools,
    )


def _parameter_types(schema: Mapping[str, Any]) -> dict[str, str] | None:
    """None for an action that may take other arguments than those that it lists."""
    if "properties" not in schema or schema.get("additionalProperties"):
        return None
    return {
        name: kind if isinstance(each, dict) and isinstance(kind := each.get("type"), str) else ""
        for name, each in schema["properties"].items()
    }


def _own_tool_names(agent: AgentOutline, actions: Mapping[str, object]) -> list[str]:
    """The names under which the calls of a Harness's own tools are recorded."""
    if vendor := vendor_harness(agent.harness):
        return [name for names in vendor.tools.values() for name in names]
    methods = (tool["method"] for tool in agent.tools)
    return [safe_name(f"harness__{m}" if m in (*actions, "finish") else m) for m in methods]


def _outline_agent(agent: Agent, runtimes: Sequence[Runtime]) -> AgentOutline:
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
    if any(each.settled(own_code=True, vendors=outline.is_vendors).isolated for each in runtimes):
        from plurai_observability.environments.agent.packing import pack

        try:
            outline.packed = pack(harness)
        except UsageError as error:
            outline.unpackable = str(error)
    return outline
