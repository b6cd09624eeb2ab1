"""Gathers the mistakes in a bench's files, so that one message can list several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from plurai_observability.evals.mistakes import Mistakes, Steps
from plurai_observability.util.errors import UsageError
from plurai_observability.util.wording import shortened

MAX_REPORTED = 15


class FileMistake(Exception):
    """A mistake past which a file cannot be read."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@dataclass(slots=True)
class FileLocation:
    """A part of a file, and the list that its mistakes go to."""

    found: list[str]
    file: Path
    line_of: Callable[[Steps], int | None] = lambda steps: None
    steps: Steps = ()
    scenario: str = ""
    """How messages name the scenario that `steps` leads to."""

    def report(self, steps: Steps, message: str, line: int | None = None) -> None:
        if len(self.found) > MAX_REPORTED:
            return
        line = line or self.line_of(self.steps + steps)
        where = [str(self.file), f"line {line}" if line else "", self.scenario, _field(steps)]
        self.found.append(f"{', '.join(filter(None, where))}: {message}")

    def report_all(self, mistakes: Mistakes, steps: Steps = ()) -> None:
        for inner, message in mistakes:
            self.report((*steps, *inner), message)


def refuse(found: Sequence[str]) -> None:
    """Raises if anything was found."""
    if len(found) == 1:
        raise UsageError(found[0])
    if found:
        lines = [f"- {mistake}" for mistake in found[:MAX_REPORTED]]
        if len(found) > MAX_REPORTED:
            lines.append(f"These are the first {MAX_REPORTED}; there are more.")
        raise UsageError("\n".join(["The bench has mistakes:", *lines]))


def _field(steps: Steps) -> str:
    parts = (f"[{step}]" if isinstance(step, int) else f".{shortened(step, 60)}" for step in steps)
    return "".join(parts).removeprefix(".")
