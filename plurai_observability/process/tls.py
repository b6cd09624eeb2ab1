"""Builds TLS contexts once, in the fork server, since each parses a whole bundle of certificates.

Every model client builds one or more, which would otherwise be most of what a trial costs. A child
is handed each context at most once, so no two clients ever share one.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from plurai_observability.util.on_import import after_import

Source = tuple[str | None, str | None]
"""A context's `cafile` and `capath`."""

_MOST_CONTEXTS = 12
_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE")
_spare: list[tuple[Source, Any]] = []
_built_under: list[str | None] = []


def log_contexts() -> list[Source]:
    """A list that grows by each context which this process builds from a lasting bundle."""
    sources: list[Source] = []
    lasting = [None, *_settings()]

    def note(source: Source) -> None:
        certifi = sys.modules.get("certifi")
        bundles = [*lasting, certifi.where()] if certifi else lasting
        if len(sources) < _MOST_CONTEXTS and all(path in bundles for path in source):
            sources.append(source)

    after_import("ssl", lambda ssl: _intercept(ssl, note))
    return sources


def build_contexts(sources: Sequence[Source]) -> None:
    """Has a context ready for each of the sources, for the children that are forked from now on."""
    if not sources or os.environ.get("SSLKEYLOGFILE"):
        return
    import ssl

    if not _built_under:
        _built_under.extend(_settings())
        _intercept(ssl, _take)
    create = ssl.create_default_context
    _spare[:] = [((file, path), create(cafile=file, capath=path)) for file, path in sources]


def _take(source: Source) -> Any:
    if _settings() == _built_under:
        for position, (built_from, _) in enumerate(_spare):
            if built_from == source:
                return _spare.pop(position)[1]
    return None


def _settings() -> list[str | None]:
    return [os.environ.get(name) for name in _VARIABLES]


def _intercept(ssl: Any, find: Callable[[Source], Any]) -> None:
    """`find` is asked for each ordinary client's context, and None has one built as usual."""
    create, kind = ssl.create_default_context, ssl.SSLContext
    taking = threading.Lock()

    @functools.wraps(create)
    def create_default_context(*args: Any, **kwargs: Any) -> Any:
        # A library such as truststore puts a class of its own in the place of SSLContext.
        if not args and kwargs.keys() <= {"cafile", "capath"} and ssl.SSLContext is kind:
            with taking:
                if context := find((kwargs.get("cafile"), kwargs.get("capath"))):
                    return context
        return create(*args, **kwargs)

    ssl.create_default_context = create_default_context
