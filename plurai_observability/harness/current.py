"""The config of the bench that this process is playing."""

from plurai_observability.world.config import BenchConfig
from plurai_observability.world.registry import registry


def config() -> BenchConfig:
    """The defaults, outside a run."""
    return registry.config
