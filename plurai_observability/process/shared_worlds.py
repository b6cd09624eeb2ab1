"""Hands a set's shared world to children. Those that the fork server has loaded are inherited."""

import functools
import marshal
from pathlib import Path

from plurai_observability.mocks.world import SharedRows
from plurai_observability.records.scenarios import Rows


def save(path: Path, rows: Rows) -> None:
    path.write_bytes(marshal.dumps(rows))


@functools.cache
def load(path: str) -> Rows:
    return SharedRows(marshal.loads(Path(path).read_bytes()))
