"""Checks a Benchmark and its Agents before any trial, and outlines them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from plurai_observability.environments import states
from plurai_observability.environments.agents import Agent
from plurai_observability.environments.apps.python import App
from plurai_observability.environments.built_in import is_built_in
from plurai_observability.environments.calling import accepts
from plurai_observability.environments.content_hash import content_hash
from plurai_observability.environments.definitions import Task
from plurai_observability.environments.harnesses import TOOL_MARK, Harness
from plurai_observability.environments.loading import Loaded
from plurai_observability.environments.marks import marked_methods
from plurai_observability.environments.outline import AgentOutline, TaskOutline
from plurai_observability.environments.policy import capabilities_in
from plurai_observability.environments.signatures import Signature
from plurai_observability.records.errors import UsageError
from plurai_observability.records.values import clean, clean_text
from plurai_observability.world.faults import error_text

_ENDPOINT = ("model", "base_url", "api_key", "timeout", "concurrency", "price")


def survey(loaded: Loaded) -> dict[str, Any]:
    """Raises UsageError for what cannot be played."""
    tasks = loaded.benchmark.tasks
    for app in apps_of(tasks):
        check_app(app)
    for task in tasks:
        states.check_initial_state(task)
    isolated = any(task.environment.runtime.isolated for task in tasks)
    return {
        "name": loaded.benchmark.name,
        "tasks": [_outline_task(task) for task in tasks],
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
        id=clean_text(task.id),
        instructions=clean_text(task.instructions),
        initial_state=clean(task.initial_state),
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
        schema = {"description": signature.description, "parameters": signature.parameters}
        tools.append({"method": name, **mark, **clean(schema)})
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
        from plurai_observability.environments.packing import pack

        try:
            outline.packed = pack(harness)
        except UsageError as error:
            outline.unpackable = str(error)
    return outline
