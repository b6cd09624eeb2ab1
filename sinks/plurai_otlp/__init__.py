"""Sends trials to any OpenTelemetry backend, in the GenAI conventions."""

from plurai_otlp.sink import OtlpRunContext, OtlpSink, OtlpSinkConfig

__all__ = ["OtlpRunContext", "OtlpSink", "OtlpSinkConfig"]
