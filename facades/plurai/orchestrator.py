"""Plays one scenario from a program of your own."""

from typing import TYPE_CHECKING

from plurai_observability.util.lazy import lazy_names

__all__ = [
    "GraphRecursionWrap",
    "Orchestrator",
    "OrchestratorAdapterError",
    "OrchestratorClient",
    "ThreadResult",
]

if TYPE_CHECKING:
    from plurai_observability.api.orchestrator import (
        GraphRecursionWrap,
        Orchestrator,
        OrchestratorAdapterError,
        ThreadResult,
    )
    from plurai_observability.simulation.backend.client import OrchestratorClient
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "plurai_observability.api.orchestrator": [
                "GraphRecursionWrap",
                "Orchestrator",
                "OrchestratorAdapterError",
                "ThreadResult",
            ],
            "plurai_observability.simulation.backend.client": ["OrchestratorClient"],
        },
    )
