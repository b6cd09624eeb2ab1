"""Tools for testing sinks, and programs that use one."""

from plurai_observability.testing import MemorySink, ScriptedModel, SinkConformance

__all__ = ["MemorySink", "ScriptedModel", "SinkConformance"]
