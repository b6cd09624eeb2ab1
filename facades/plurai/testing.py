"""Tools for testing sinks, and programs that use one."""

from plurai_observability.testing import MemorySink, SinkConformance

__all__ = ["MemorySink", "SinkConformance"]
