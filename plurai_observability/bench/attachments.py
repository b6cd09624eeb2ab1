"""The files that a scripted user hands over."""

import base64
import hashlib
from dataclasses import dataclass
from pathlib import Path

from plurai_observability.bench import limits
from plurai_observability.bench.files import read_bytes
from plurai_observability.bench.mistakes import FileMistake
from plurai_observability.records.content_types import content_type
from plurai_observability.records.scenarios import UserFile


@dataclass(frozen=True)
class Attachment:
    """Holds no bytes: they are read for the turn that sends them. Both ways raise `FileMistake`."""

    path: Path
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "Attachment":
        return cls(path.absolute(), hashlib.sha256(_read(path)).hexdigest())

    def read(self) -> UserFile:
        data = _read(self.path)
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise FileMistake("it changed after the bench was loaded. Start again.")
        return UserFile(
            name=self.path.name,
            content_type=content_type(self.path),
            data=base64.b64encode(data).decode(),
        )


def _read(path: Path) -> bytes:
    return read_bytes(path, limits.ATTACHMENT_BYTES, "Hand over a smaller one.")
