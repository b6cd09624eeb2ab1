"""Sends trials to Arize: a Phoenix server, or a space of Arize AX."""

from plurai_arize.config import ArizeSinkConfig
from plurai_arize.sink import ArizeRunContext, ArizeSink

__all__ = ["ArizeRunContext", "ArizeSink", "ArizeSinkConfig"]
