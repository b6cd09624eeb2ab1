"""Plays one scenario from a program of your own."""

from typing import TYPE_CHECKING

from plurai_observability.records.lazy import lazy_names

__all__ = [
    "GraphRecursionWrap",
    "Orchestrator",
    "OrchestratorAdapterError",
    "OrchestratorClient",
    "ThreadResult",
]

if TYPE_CHECKING:
    from plurai_observability.backend.client import OrchestratorClient
    from plurai_observability.runner.orchestrator import Orchestrator
    from plurai_observability.runner.thread_results import (
        GraphRecursionWrap,
        OrchestratorAdapterError,
        ThreadResult,
    )
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "plurai_observability.backend.client": ["OrchestratorClient"],
            "plurai_observability.runner.orchestrator": ["Orchestrator"],
            "plurai_observability.runner.thread_results": [
                "GraphRecursionWrap",
                "OrchestratorAdapterError",
                "ThreadResult",
            ],
        },
    )
