"""Finds the user's own code in the text of a traceback."""

import re
import sysconfig
from pathlib import Path

from plurai_observability.reports.text import argument

_FRAME = re.compile(
    r'^([ |]+)File "(?P<file>.+)", line (?P<line>\d+), in .*\n(?:\1  .*\n)*', re.MULTILINE
)
_INSTALLED = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY, _OUR_PACKAGE = sysconfig.get_path("stdlib"), Path(__file__).parents[1]


def own_place(traceback: str) -> str | None:
    """The last line of the user's code that ran."""
    own = [frame for frame in _FRAME.finditer(traceback) if _is_own(frame["file"])]
    return f"{argument(own[-1]['file'])}, line {own[-1]['line']}" if own else None


def without_libraries(traceback: str) -> str:
    """Keeps the user's frames, and the last, which raised."""
    last = max((frame.start() for frame in _FRAME.finditer(traceback)), default=0)
    return _FRAME.sub(
        lambda frame: frame[0] * (frame.start() == last or _is_own(frame["file"])), traceback
    )


def _is_own(file: str) -> bool:
    path = Path(file)
    return not (
        file.startswith("<")
        or _INSTALLED.intersection(path.parts)
        or path.is_relative_to(_STANDARD_LIBRARY)
        or path.is_relative_to(_OUR_PACKAGE)
    )
