"""Hands a set's shared world to children. One that the template loaded is inherited by forking."""

import functools
import marshal
from pathlib import Path

from plurai_observability.records.scenarios import Rows


def save(path: Path, rows: Rows) -> None:
    path.write_bytes(marshal.dumps(rows))


@functools.cache
def load(path: str) -> Rows:
    rows: Rows = marshal.loads(Path(path).read_bytes())
    return rows
