"""Sends trials to LangSmith, as the runs of an experiment or a tracing project."""

from plurai_langsmith.config import LangSmithSinkConfig
from plurai_langsmith.sink import LangSmithRunContext, LangSmithSink

__all__ = ["LangSmithRunContext", "LangSmithSink", "LangSmithSinkConfig"]
