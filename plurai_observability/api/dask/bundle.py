"""The user's files, as one archive that keeps their places relative to each other."""

import io
import os
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from plurai_observability.store.database import holds_run
from plurai_observability.util.errors import UsageError

MAX_BYTES = 500 * 2**20
_NEVER_SENT = ("__pycache__", "node_modules")


@dataclass(kw_only=True)
class Bundle:
    archive: bytes
    source: str
    """This and `working_folder` are relative to the archive's root."""
    working_folder: str


def pack(source: Path, used: Iterable[Path]) -> Bundle:
    """The folder of `source`, and each used file with the package that it belongs to."""
    tops = {source.parent, *(_top(Path(os.path.abspath(file))) for file in used)}
    root = Path(os.path.commonpath([Path.cwd(), *tops]))
    sizes = {file: file.stat().st_size for top in tops for file in _files(top)}
    if sum(sizes.values()) > MAX_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        raise UsageError(
            f"The files for the workers take over {MAX_BYTES >> 20} MB; the largest is {largest}. "
            "Move what the trials do not read, or put it on the workers yourself."
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sizes:
            archive.write(file, file.relative_to(root))
    return Bundle(
        archive=buffer.getvalue(),
        source=source.relative_to(root).as_posix(),
        working_folder=Path.cwd().relative_to(root).as_posix(),
    )


def unpack(bundle: Bundle, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(bundle.archive)) as archive:
        for member in archive.infolist():
            os.chmod(archive.extract(member, folder), member.external_attr >> 16 & 0o777)
    (folder / bundle.working_folder).mkdir(parents=True, exist_ok=True)


def _top(path: Path) -> Path:
    while (path.parent / "__init__.py").is_file():
        path = path.parent
    return path


def _files(top: Path) -> Iterator[Path]:
    """Leaves out hidden files, so that `.env` stays here, and run folders and environments."""
    if top.is_file():
        yield top
    for name, folders, files in os.walk(top, followlinks=True):
        folder = Path(name)
        if folder != top and (holds_run(folder) or "pyvenv.cfg" in files):
            folders.clear()
            continue
        folders[:] = [each for each in folders if each[0] != "." and each not in _NEVER_SENT]
        yield from filter(Path.is_file, (folder / each for each in files if each[0] != "."))
