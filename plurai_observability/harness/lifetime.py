"""Lets the helpers that a harness uses start something with each trial, and end it with that."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from plurai_observability.process.channel import Channel


@dataclass(eq=False)
class TrialLifetime:
    channel: Channel
    cleanups: ExitStack = field(default_factory=ExitStack)
    """They do not run when the child dies, so what they end must also end with the child."""


before_first_turn: list[Callable[[], object]] = []
"""Called in every trial, after the harness's own set-up hooks."""
current: TrialLifetime | None = None


def end() -> None:
    global current
    ending, current = current, None
    if ending is not None:
        ending.cleanups.close()
