"""Safe folder names for scenario ids, which are any text."""

import re
from collections.abc import Iterable

from plurai_observability.records.trials import stable_id

_MAX_LENGTH = 80
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def folder_names(scenario_ids: Iterable[str]) -> list[str]:
    """The id itself where every system allows it; otherwise its safe part and a hash."""
    taken: set[str] = set()
    names = []
    for scenario_id in scenario_ids:
        name = _UNSAFE.sub("_", scenario_id)[:_MAX_LENGTH]
        # Case is ignored because the file systems of macOS and Windows ignore it.
        if name != scenario_id or name.lower() in taken or _RESERVED_ON_WINDOWS.fullmatch(name):
            name = f"{name}.{stable_id(scenario_id)[:10]}"
        taken.add(name.lower())
        names.append(name)
    return names
