"""The bench that this process is playing."""

from pathlib import Path

from plurai_observability.world.config import BenchConfig
from plurai_observability.world.registry import registry

folder: Path | None = None
"""Where the harness is. None outside a run."""


def config() -> BenchConfig:
    """The defaults, outside a run."""
    return registry.config
