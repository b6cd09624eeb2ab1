"""Which session the running code belongs to."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plurai_observability.world.session import Session

in_context: "ContextVar[Session | None]" = ContextVar("plurai_session", default=None)
in_process: "Session | None" = None
"""A child's trial. Not a context variable, which the agent's new threads would not inherit."""


def session() -> "Session | None":
    return in_context.get() or in_process


def require_session() -> "Session":
    found = session()
    if found is None:
        raise RuntimeError(
            "No simulation session is active. Use mocks and the world from a hook, not while "
            "simulate.py is imported; outside a run, call plurai.configure() and "
            "plurai.start_session() first."
        )
    return found
