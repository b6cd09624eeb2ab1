"""What a check has to say."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """`text` names the cause and the remedy. An error before the smoke run prevents it."""

    level: Literal["error", "warning", "note"]
    text: str
