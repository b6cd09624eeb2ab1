"""`file_row`."""

import hashlib
import json
import os
import subprocess
import sys
import zipfile
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from plurai_observability.harness.helpers import documents
from plurai_observability.mocks.session import HarnessFault
from plurai_observability.util.content_types import content_type
from plurai_observability.util.errors import missing_extra
from plurai_observability.util.json import escape_surrogates

PREVIEW_CHARACTERS = 4000
MAX_PREVIEWED_BYTES = 50_000_000
MAX_UNPACKED_BYTES = 500_000_000
MAX_HASHED_BYTES = 1_000_000_000
TIMEOUT_SECONDS = 20.0


class _Unreadable(Exception):
    """The message is the row's reason."""


def file_row(
    path: str | os.PathLike[str], *, entity_type: str, preview: bool = True
) -> dict[str, Any]:
    """The `world_snapshot()` row for one file.

    A file that the agent produced gets a `text_preview`; with `preview=False`, a file that it was
    handed gets a `content_type`. What cannot be read has the reason under `_unreadable`.
    """
    file = Path(path)
    row: dict[str, Any] = {
        "_entity_type": entity_type,
        "name": escape_surrogates(file.name),
        "suffix": escape_surrogates(file.suffix),
        "size_bytes": None,
        "sha256": None,
    }
    if not preview:
        row["content_type"] = content_type(file)
    try:
        row["size_bytes"] = size = file.stat().st_size
        if not file.is_file():
            raise _Unreadable("not a regular file")
        _check_size(size, MAX_HASHED_BYTES)
        with file.open("rb") as opened:
            row["sha256"] = hashlib.file_digest(opened, "sha256").hexdigest()
        if preview:
            _check_size(size, MAX_PREVIEWED_BYTES)
            text = _document_start(file) if _is_document(file) else _text_start(file)
            row["text_preview"] = text[:PREVIEW_CHARACTERS]
            if len(text) > PREVIEW_CHARACTERS:
                row["_preview_truncated"] = True
    except (_Unreadable, OSError, zipfile.BadZipFile) as error:
        row["_unreadable"] = escape_surrogates(getattr(error, "strerror", None) or str(error))
    return row


def _check_size(size: int, limit: int, measure: str = "bytes") -> None:
    if size > limit:
        raise _Unreadable(f"too large: {size:,} {measure}, and the limit is {limit:,}")


def _is_document(file: Path) -> bool:
    return file.suffix.lower() in documents.READERS


def _text_start(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            return opened.read(PREVIEW_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise _Unreadable("not UTF-8 text, nor an xlsx, docx or PDF file") from None


def _document_start(file: Path) -> str:
    library, _ = documents.READERS[file.suffix.lower()]
    if PathFinder.find_spec(library) is None:
        # An unreadable row would fail the agent's evals for something that it did not do.
        raise HarnessFault(str(missing_extra(f"A preview of {file.name}", "files")))
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        _check_size(unpacked, MAX_UNPACKED_BYTES, "bytes unpacked")
    command = [sys.executable, "-P", "-m", documents.__name__, str(file)]
    try:
        done = subprocess.run(
            [*command, str(PREVIEW_CHARACTERS + 1)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise _Unreadable(f"too slow: not read within {TIMEOUT_SECONDS:g} s") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise _Unreadable(f"not a readable {file.suffix} file: {cause[:200]}")
    return escape_surrogates(json.loads(done.stdout))
