"""The sinks that are installed."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from plurai_observability.bridge.config import SinkConfig
from plurai_observability.records.errors import UsageError

GROUP = "plurai_observability.sinks"


def installed_sinks() -> dict[str, EntryPoint]:
    """By prefix, such as `LANGSMITH`. Nothing is imported."""
    found = {point.name.upper().replace("-", "_"): point for point in entry_points(group=GROUP)}
    return dict(sorted(found.items()))


def load_sink_class(point: EntryPoint) -> Any:
    try:
        return point.load()
    except Exception as error:
        raise UsageError(
            f"The {point.name} sink ({point.value}) cannot be loaded: "
            f"{type(error).__name__}: {error}. Reinstall its package, or disable it."
        ) from error


def config_class_of(point: EntryPoint) -> type[SinkConfig] | None:
    """None for a sink that has none, or is broken: that matters only once it is enabled."""
    try:
        found = getattr(load_sink_class(point), "config_class", None)
    except UsageError:
        return None
    usable = isinstance(found, type) and issubclass(found, SinkConfig) and hasattr(found, "prefix")
    return found if usable else None
