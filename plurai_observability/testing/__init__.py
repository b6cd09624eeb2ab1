"""Tools for testing sinks, and programs that use one."""

from typing import TYPE_CHECKING

from plurai_observability.records.lazy import lazy_names

__all__ = ["MemorySink", "SinkConformance"]

if TYPE_CHECKING:
    from plurai_observability.testing.conformance import SinkConformance
    from plurai_observability.testing.memory import MemorySink

if not TYPE_CHECKING:
    __getattr__ = lazy_names(
        __name__,
        {
            "plurai_observability.testing.conformance": ["SinkConformance"],
            "plurai_observability.testing.memory": ["MemorySink"],
        },
    )
