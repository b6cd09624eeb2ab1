"""Tools for testing sinks, programs that use one, and agents without a real model."""

from typing import TYPE_CHECKING

from plurai_observability.util.lazy import lazy_names

__all__ = ["MemorySink", "ScriptedModel", "SinkConformance"]

if TYPE_CHECKING:
    from plurai_observability.testing.conformance import SinkConformance
    from plurai_observability.testing.memory import MemorySink
    from plurai_observability.testing.scripted_model import ScriptedModel

if not TYPE_CHECKING:
    __getattr__ = lazy_names(
        __name__,
        {
            "plurai_observability.testing.conformance": ["SinkConformance"],
            "plurai_observability.testing.memory": ["MemorySink"],
            "plurai_observability.testing.scripted_model": ["ScriptedModel"],
        },
    )
