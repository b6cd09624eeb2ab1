"""Watches urllib3, which boto3 and requests use."""

import functools
import io
from collections.abc import Callable, Iterator
from typing import Any

from plurai_observability.watcher.calls import CannedAnswer, WatchedCall, begin, sending
from plurai_observability.watcher.exports import held_back


def hook(urllib3: Any) -> None:
    urlopen = urllib3.HTTPConnectionPool.urlopen

    @functools.wraps(urlopen)
    def watched_urlopen(
        pool: Any,
        method: str,
        url: str,
        body: Any = None,
        headers: Any = None,
        *more: Any,
        **options: Any,
    ) -> Any:
        # Through a proxy, the target is the whole URL.
        path = url if url.startswith("/") else urllib3.util.parse_url(url).request_uri
        if canned := held_back(method, path.partition("?")[0], headers or {}):
            return _response(urllib3, canned, options)
        if (call := begin(method, path, lambda: body, headers)) is None:
            return urlopen(pool, method, url, body, headers, *more, **options)
        with sending(call):
            if call.times_out:
                raise urllib3.exceptions.ReadTimeoutError(pool, url, "Read timed out.")
            if call.canned:
                response = _response(urllib3, call.canned, options)
            else:
                response = urlopen(pool, method, url, body, headers, *more, **options)
        call.respond(response.status, response.headers.get("content-type"))
        if call.canned and not call.is_cut_short:
            call.finish(call.canned.body)
        elif options.get("preload_content", True):
            call.finish(response.data)
        else:
            _Tap(call, response)
        return response

    urllib3.HTTPConnectionPool.urlopen = watched_urlopen


def _response(urllib3: Any, canned: CannedAnswer, options: dict[str, Any]) -> Any:
    return urllib3.HTTPResponse(
        io.BytesIO(canned.body),
        headers=canned.headers | {"content-length": str(len(canned.body))},
        status=canned.status,
        preload_content=options.get("preload_content", True),
    )


class _Tap:
    """Takes the place of one response's `stream`, `read` and `close`."""

    def __init__(self, call: WatchedCall, response: Any) -> None:
        self._call = call
        self._stream, self._read, self._close = response.stream, response.read, response.close
        # `stream` calls `read`, and either may call `close`. Only the outermost one counts.
        self._in_a_read = False
        response.stream, response.read, response.close = self.stream, self.read, self.close

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        pieces = self._stream(*args, **kwargs)
        while piece := self._fed(lambda: next(pieces, b"")):
            yield piece
        self._call.finish()

    def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        read: Callable[[], bytes] = functools.partial(self._read, amt, *args, **kwargs)
        if self._in_a_read:
            return read()
        piece = self._fed(read)
        if amt is None or amt < 0 or (amt and not piece):
            self._call.finish()
        return piece

    def close(self) -> None:
        if not self._in_a_read:
            self._call.close()
        self._close()

    def _fed(self, read: Callable[[], bytes]) -> bytes:
        self._in_a_read = True
        try:
            self._call.feed(piece := read())
        except BaseException as error:
            self._call.fail(error)
            raise
        finally:
            self._in_a_read = False
        return piece
