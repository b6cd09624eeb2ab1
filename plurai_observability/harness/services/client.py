"""The HTTP client for our own requests to a service, and for those that we forward."""

import functools
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import httpx2

_CONNECT_SECONDS = 20


def client_for(url: str, *, keeps_connections: bool = False) -> "httpx2.Client":
    """It waits for an answer without limit, since the runner limits the turn."""
    parts = urlsplit(url)
    is_local = parts.hostname in ("127.0.0.1", "::1", "localhost")
    return _client(is_local and parts.scheme == "http", keeps_connections)


@functools.cache
def _client(is_plain_and_local: bool, keeps_connections: bool) -> "httpx2.Client":
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    import httpx2

    # A service may close an idle connection just as we use it again, which would look like a crash.
    idle = 20 if keeps_connections else 0
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=idle)
    # A local address needs neither a proxy nor the certificates, which are slow to load.
    return httpx2.Client(
        trust_env=not is_plain_and_local,
        verify=not is_plain_and_local,
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        limits=limits,
        # The client outlives a trial, and a cookie must not.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )
