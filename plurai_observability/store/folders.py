"""Safe folder names for scenario ids, which are any text."""

import re
from collections.abc import Iterable

from plurai_observability.records.trials import stable_id

_MAX_LENGTH = 80
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


class FolderNames:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.lower() for name in taken}

    def take(self, scenario_id: str) -> str:
        """The id itself where every system allows it; otherwise its safe part and a hash."""
        name = _UNSAFE.sub("_", scenario_id)[:_MAX_LENGTH]
        # Case is ignored because the file systems of macOS and Windows ignore it.
        is_taken = name.lower() in self._taken
        if name != scenario_id or is_taken or _RESERVED_ON_WINDOWS.fullmatch(name):
            name = f"{name}.{stable_id(scenario_id)[:10]}"
        self._taken.add(name.lower())
        return name
