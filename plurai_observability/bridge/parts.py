"""Uploads rows in requests that the server finds small enough."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from plurai_observability.bridge.errors import SendError

Row = TypeVar("Row")


def send_in_parts(
    rows: Sequence[Row], send: Callable[[Sequence[Row]], object], *, most: int = 1000
) -> None:
    """Halves a part that is too large. Only a single row raises that, so that only it is cut."""
    for first in range(0, len(rows), most):
        part = rows[first : first + most]
        try:
            send(part)
        except SendError as error:
            if error.kind != "too_large" or len(part) == 1:
                raise
            send_in_parts(part, send, most=(len(part) + 1) // 2)
