"""Sends trials to Braintrust, as the rows of an experiment or of a project's logs."""

from plurai_braintrust.config import BraintrustSinkConfig
from plurai_braintrust.sink import BraintrustRunContext, BraintrustSink

__all__ = ["BraintrustRunContext", "BraintrustSink", "BraintrustSinkConfig"]
