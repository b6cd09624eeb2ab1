"""Environments: Apps, Tasks, Verifiers, Agents and Harnesses. Each name loads on first use."""

from typing import TYPE_CHECKING

from plurai_observability.util.lazy import lazy_names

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
    from plurai_observability.environments.agent.harnesses import Harness, HarnessResult, tool
    from plurai_observability.environments.apps.mcp import MCPApp
    from plurai_observability.environments.apps.openapi import OpenAPIApp
    from plurai_observability.environments.apps.python import App, Observation, State, action
    from plurai_observability.environments.definitions import (
        Agent,
        Benchmark,
        Environment,
        Task,
        Verifier,
    )
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "plurai_observability.environments.agent.harnesses": [
                "Harness",
                "HarnessResult",
                "tool",
            ],
            "plurai_observability.environments.apps.mcp": ["MCPApp"],
            "plurai_observability.environments.apps.openapi": ["OpenAPIApp"],
            "plurai_observability.environments.apps.python": [
                "App",
                "Observation",
                "State",
                "action",
            ],
            "plurai_observability.environments.definitions": [
                "Agent",
                "Benchmark",
                "Environment",
                "Task",
                "Verifier",
            ],
        },
    )
