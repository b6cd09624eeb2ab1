"""Sends trials to Langfuse: the cloud, or a self-hosted v4 or v3."""

from plurai_langfuse.config import LangfuseSinkConfig
from plurai_langfuse.sink import LangfuseRunContext, LangfuseSink

__all__ = ["LangfuseRunContext", "LangfuseSink", "LangfuseSinkConfig"]
