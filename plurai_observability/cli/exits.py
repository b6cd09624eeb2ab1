"""The exit codes. Where several apply, the first listed wins."""

from enum import IntEnum


class Exit(IntEnum):
    INTERRUPTED = 130
    REFUSED = 2
    AGENT_FAILED = 1
    UNSCORED = 3
    UNDELIVERED = 4
    OK = 0
