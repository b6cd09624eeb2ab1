"""Uploads rows in requests that the server finds small enough."""

from collections.abc import Callable, Sequence
from typing import Any

from plurai_observability.bridge import SendError

Row = dict[str, Any]
_MOST_ROWS = 1000


def upload(rows: Sequence[Row], send: Callable[[Sequence[Row]], object]) -> None:
    """Only a single row that is too large raises, so no value is cut where splitting will do."""
    for first in range(0, len(rows), _MOST_ROWS):
        some = rows[first : first + _MOST_ROWS]
        try:
            send(some)
        except SendError as error:
            if error.kind != "too_large" or len(some) == 1:
                raise
            upload(some[: len(some) // 2], send)
            upload(some[len(some) // 2 :], send)
