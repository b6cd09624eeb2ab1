"""Builds the one sink that the settings enable."""

import inspect
import logging
from typing import Any

from plurai_observability.bridge.protocol import NoOpSink, ObservabilitySink
from plurai_observability.records.redaction import Redactor
from plurai_observability.settings.settings import Settings, load_sink_class
from plurai_observability.util.errors import UsageError

_ARGUMENTS = {
    "prepare_run": ("trial",),
    "record": ("context", "event"),
    "finish_run": ("context", "result", "metrics"),
    "flush": ("timeout",),
    "sync_dataset": ("run", "timeout"),
    "close": ("timeout",),
}


def create_observability_sink(settings: Settings | None = None) -> ObservabilitySink[Any]:
    """The sink whose `<SINK>__ENABLED` is true, or a `NoOpSink`. It makes no request.

    Raises `ValueError` for two enabled sinks, a bad or missing setting, a missing extra or a
    malformed sink. Logs `settings.warnings()`, unless the caller has already read them.
    """
    settings = settings or Settings()
    if not settings.warnings_read:
        for warning in settings.warnings():
            logging.getLogger("plurai").warning("%s", warning)
    if not settings.enabled_sinks:
        return NoOpSink()
    if len(settings.enabled_sinks) > 1:
        switches = " and ".join(
            f"{variable} (from {origin})" for variable, origin in settings.enabled_sinks.values()
        )
        raise UsageError(
            f"Only one sink can be enabled, but {switches} are true. Keep one; "
            "'plurai sync' can send the finished run to another."
        )
    (prefix,) = settings.enabled_sinks
    point = settings.installed_sinks[prefix]
    sink_class = load_sink_class(point)
    try:
        if config_class := getattr(sink_class, "config_class", None):
            if config_class.prefix != prefix:
                raise TypeError(f"its config's prefix must be {prefix!r}")
            sink: ObservabilitySink[Any] = sink_class(settings.sink_config(config_class))
        else:
            sink = sink_class()
    except UsageError:
        raise
    except Exception as error:
        cause = Redactor(settings.secrets()).text(f"{type(error).__name__}: {error}")
        raise UsageError(
            f"The {point.name} sink ({point.value}) cannot be built: {cause}"
        ) from None
    require_sink(sink)
    if hasattr(sink, "spool_settings"):
        sink.spool_settings = settings.plurai
    return sink


def require_sink(sink: object) -> None:
    """Raises `UsageError` unless `sink` has the protocol's methods, with their arguments."""
    lacking = [
        f"{name}({', '.join(arguments)})"
        for name, arguments in _ARGUMENTS.items()
        if not _accepts(getattr(sink, name, None), arguments)
    ]
    if lacking:
        raise UsageError(
            f"{type(sink).__name__} is not an ObservabilitySink: it needs the plain (not async) "
            f"methods {', '.join(lacking)}. Add them, or subclass BaseSink."
        )


def _accepts(method: Any, arguments: tuple[str, ...]) -> bool:
    try:
        inspect.signature(method).bind(*arguments)
    except TypeError:
        return False
    return not inspect.iscoroutinefunction(method)
