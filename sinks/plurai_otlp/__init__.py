"""Sends trials to any OpenTelemetry backend, in the GenAI conventions."""

from plurai_otlp.config import OtlpSinkConfig
from plurai_otlp.sink import OtlpRunContext, OtlpSink

__all__ = ["OtlpRunContext", "OtlpSink", "OtlpSinkConfig"]
