"""Collections that keep their values as JSON, on disk once they are large.

As Python objects, 100,000 scenarios take a gigabyte. Each read gives a new copy.
"""

import functools
import tempfile
import threading
import weakref
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

from plurai_observability.util.json import dumps, loads

T = TypeVar("T")
_BYTES_IN_MEMORY = 2**23
# More than the scenarios that are usually in play at once.
_RECENT_VALUES = 512


class PackedList(Sequence[T]):
    """`rebuild` turns a value's JSON data back into the value."""

    def __init__(self, rebuild: Callable[[Any], T] = lambda data: data) -> None:
        self._rebuild = rebuild
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._offsets = array("q", [0])
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, value: T) -> None:
        with self._lock:
            end = self._file.seek(self._offsets[-1])
            self._offsets.append(end + self._file.write(dumps(value)))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        position = range(len(self))[index]
        if isinstance(position, range):
            return [self[each] for each in position]
        with self._lock:
            start = self._file.seek(self._offsets[position])
            encoded = self._file.read(self._offsets[position + 1] - start)
        return self._rebuild(loads(encoded))


class PackedMap(Mapping[str, T]):
    """Recently read values are shared between readers, who must not change them."""

    def __init__(self) -> None:
        self._positions: dict[str, int] = {}
        self._values = PackedList[T]()
        values = self._values
        self._read: Callable[[int], T] = functools.lru_cache(_RECENT_VALUES)(lambda at: values[at])

    def __setitem__(self, key: str, value: T) -> None:
        self._positions[key] = len(self._values)
        self._values.append(value)

    def __getitem__(self, key: str) -> T:
        return self._read(self._positions[key])

    def __contains__(self, key: object) -> bool:
        return key in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)
