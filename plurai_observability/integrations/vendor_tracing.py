"""Keeps simulations out of the vendors' production projects, unless `agent.tracing` is set."""

import os
from typing import Any

from plurai_observability.util.on_import import after_import
from plurai_observability.watcher.exports import hold_back_uploads

SWITCHED_OFF = {
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGFUSE_TRACING_ENABLED": "false",
}


def stop_vendor_tracing() -> None:
    """For a child. It covers the tracing that an agent switches on in code, past the variables."""
    hold_back_uploads()
    after_import("braintrust.logger", _drop_braintrust_rows)


def set_switches() -> None:
    """Once more after the harness's import, which may have loaded a .env over them."""
    for name, value in SWITCHED_OFF.items():
        if os.environ.get(name) != value:
            os.environ[name] = value


def _drop_braintrust_rows(logger: Any) -> None:
    """Its SDK has no switch, and logs in and creates the project as soon as it has a row.

    If this private class is ever gone, the uploads themselves are still held back.
    """
    if background := getattr(logger, "_HTTPBackgroundLogger", None):
        background.log = lambda *_: None
