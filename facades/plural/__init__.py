"""Environments: Apps, Tasks, Verifiers, Agents and Harnesses. Each name loads on first use."""

from typing import TYPE_CHECKING

from plurai_observability.records.lazy import lazy_names

__all__ = [
    "Agent",
    "App",
    "Benchmark",
    "Environment",
    "Harness",
    "HarnessResult",
    "MCPApp",
    "Observation",
    "OpenAPIApp",
    "State",
    "Task",
    "Verifier",
    "action",
    "tool",
]

if TYPE_CHECKING:
    from plurai_observability.environments.agents import Agent
    from plurai_observability.environments.apps.mcp import MCPApp
    from plurai_observability.environments.apps.openapi import OpenAPIApp
    from plurai_observability.environments.apps.python import App, Observation, State, action
    from plurai_observability.environments.definitions import Benchmark, Environment, Task, Verifier
    from plurai_observability.environments.harnesses import Harness, HarnessResult, tool
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "plurai_observability.environments.agents": ["Agent"],
            "plurai_observability.environments.apps.mcp": ["MCPApp"],
            "plurai_observability.environments.apps.openapi": ["OpenAPIApp"],
            "plurai_observability.environments.apps.python": [
                "App",
                "Observation",
                "State",
                "action",
            ],
            "plurai_observability.environments.definitions": [
                "Benchmark",
                "Environment",
                "Task",
                "Verifier",
            ],
            "plurai_observability.environments.harnesses": ["Harness", "HarnessResult", "tool"],
        },
    )
