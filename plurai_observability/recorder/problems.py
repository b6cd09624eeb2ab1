"""Reports a recorder's problems to the `plurai` logger, without flooding a busy server's log."""

import logging
import math
import time

_SECONDS_BETWEEN_REPEATS = 60.0
_MOST_KINDS = 200

logger = logging.getLogger("plurai")


class ProblemLog:
    """Logs each kind of problem at once, and then at most once a minute."""

    def __init__(self) -> None:
        self._quiet_until: dict[object, float] = {}

    def warning(self, message: str, *values: object) -> None:
        if self._is_due(message):
            logger.warning(message, *values)

    def error(self, message: str, *values: object) -> None:
        if self._is_due(message):
            logger.error(message, *values)

    def exception(self, message: str) -> None:
        if self._is_due(message):
            logger.exception(message)

    def once(self, level: int, text: str) -> None:
        if self._is_due(text, math.inf):
            logger.log(level, "%s", text)

    def _is_due(self, kind: object, quiet_for: float = _SECONDS_BETWEEN_REPEATS) -> bool:
        now = time.monotonic()
        if now < self._quiet_until.get(kind, -math.inf):
            return False
        if len(self._quiet_until) >= _MOST_KINDS:
            self._quiet_until.clear()
        self._quiet_until[kind] = now + quiet_for
        return True
