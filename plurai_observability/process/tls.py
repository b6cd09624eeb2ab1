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

_HTTPCORE: Source = ("httpcore2", None)
"""Stands for httpx2's default context, which is not built by `ssl.create_default_context`."""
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
        is_lasting = source == _HTTPCORE or all(path in bundles for path in source)
        if is_lasting and len(sources) < _MOST_CONTEXTS:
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
    built: list[tuple[Source, Any]] = []
    for file, path in sources:
        if (file, path) != _HTTPCORE:
            built.append(((file, path), ssl.create_default_context(cafile=file, capath=path)))
        elif httpcore := sys.modules.get("httpcore2"):
            built.append((_HTTPCORE, httpcore.default_ssl_context()))
    _spare[:] = built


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

    def ready(source: Source) -> Any:
        # A library such as truststore puts a class of its own in the place of SSLContext.
        with taking:
            return find(source) if ssl.SSLContext is kind else None

    @functools.wraps(create)
    def create_default_context(*args: Any, **kwargs: Any) -> Any:
        is_ordinary = not args and kwargs.keys() <= {"cafile", "capath"}
        context = ready((kwargs.get("cafile"), kwargs.get("capath"))) if is_ordinary else None
        return context or create(*args, **kwargs)

    def intercept_httpcore(httpcore: Any) -> None:
        build = httpcore.default_ssl_context

        @functools.wraps(build)
        def default_ssl_context(**kwargs: Any) -> Any:
            # With one of the variables set, it calls `create_default_context` itself.
            is_ordinary = kwargs.keys() <= {"_trust_env"} and not any(_settings())
            return (ready(_HTTPCORE) if is_ordinary else None) or build(**kwargs)

        httpcore.default_ssl_context = default_ssl_context

    ssl.create_default_context = create_default_context
    after_import("httpcore2", intercept_httpcore)
