"""The fingerprint of a Harness: its folder and its configuration."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from plurai_observability.environments.harnesses import Harness
from plurai_observability.records.values import clean, to_json

MAX_FILES = 10_000
MAX_MEGABYTES = 200
_GENERATED = ("__pycache__", "node_modules", "model_cache")
# A folder that holds one of these is a run or a virtual environment.
_MARKERS = ("run.sqlite", "pyvenv.cfg")


def source_of(harness: Harness) -> Path | None:
    file = getattr(sys.modules.get(type(harness).__module__), "__file__", None)
    return Path(file).resolve() if file else None


def content_hash(harness: Harness) -> tuple[str, bool]:
    """The hash, and whether it covers the whole folder rather than the Harness's file alone."""
    settings = {
        name: getattr(harness, name) for name in ("name", "capabilities", "instructions")
    } | vars(harness)
    described = to_json([type(harness).__qualname__, clean(dict(sorted(settings.items())))])
    # An object's address differs from one process to the next.
    digest = hashlib.sha256(re.sub(r" at 0x[0-9a-fA-F]+", "", described).encode())
    if (source := source_of(harness)) is None:
        return f"sha256:{digest.hexdigest()}", True
    files = _bounded(_files(source.parent))
    for file in files or [source]:
        with file.open("rb") as content:
            found = hashlib.file_digest(content, "sha256").hexdigest()
        digest.update(to_json([file.relative_to(source.parent).as_posix(), found]).encode())
    return f"sha256:{digest.hexdigest()}", files is not None


def _files(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in _GENERATED)
            and not any(os.path.exists(Path(folder, name, marker)) for marker in _MARKERS)
        )
        for name in sorted(names):
            file = Path(folder, name)
            if not name.startswith(".") and os.path.isfile(file) and os.access(file, os.R_OK):
                yield file


def _bounded(files: Iterator[Path]) -> list[Path] | None:
    listed, size = [], 0
    for file in files:
        listed.append(file)
        size += file.stat().st_size
        if len(listed) > MAX_FILES or size > MAX_MEGABYTES * 2**20:
            return None
    return listed
