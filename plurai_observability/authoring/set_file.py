"""Writes a new scenario set, in the format that its name asks for."""

import itertools
import json
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from plurai_observability.reports.text import printable
from plurai_observability.simulation.files import limits
from plurai_observability.simulation.files.discovery import files_under, id_of
from plurai_observability.simulation.files.loading import SET_FILE
from plurai_observability.simulation.files.mistakes import MAX_REPORTED, FileLocation
from plurai_observability.simulation.files.read import SUFFIXES, YAML_SUFFIXES, read_data
from plurai_observability.simulation.files.writing import yaml_text
from plurai_observability.simulation.setup import HARNESS_FILE
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_jsonable


class NewSet:
    """Refuses a bad path as it is built, before any work is spent."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.suffix.lower() not in SUFFIXES:
            raise UsageError(f"--out is {path}. End the name in one of {', '.join(SUFFIXES)}.")
        folder = path.absolute().parent
        sets = _sets_folder(folder)
        self.bench = sets.parent if sets else None
        """The bench that will read it."""
        self.id = id_of(path.absolute(), sets or folder)
        try:
            if path.is_symlink() or path.exists():
                raise self._exists()
            nearest = next(each for each in (folder, *folder.parents) if each.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise self._unwritable(error) from None
        others = [f for f in files_under(sets) if f.suffix.lower() in SUFFIXES] if sets else []
        if twin := next((file for file in others if id_of(file, sets or folder) == self.id), None):
            raise UsageError(f"{twin} already has the set id {self.id!r}. Give another --out.")
        self._ids = {name for file in others for name in _ids_in(file)}
        self.has_other_sets = bool(self._ids)

    def reserve_ids(self, taken: Iterable[str]) -> None:
        self._ids.update(taken)

    def claim_id(self, wanted: str) -> str:
        """`wanted`, with a number if the bench or this set already has it."""
        names = itertools.chain([wanted], (f"{wanted}-{n}" for n in itertools.count(2)))
        self._ids.add(name := next(name for name in names if name not in self._ids))
        return name

    def _encode(self, content: dict[str, Any], comment: Sequence[str]) -> bytes:
        """Only YAML has a place for the comment, and JSON Lines only for the scenarios."""
        content, suffix = to_jsonable(content), self.path.suffix.lower()
        if suffix in YAML_SUFFIXES:
            lines = printable("\n".join(comment)).splitlines()
            text = "".join(f"# {line}\n" for line in lines) + yaml_text(content)
        elif suffix == ".json":
            text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        else:
            text = "".join(f"{json.dumps(s, ensure_ascii=False)}\n" for s in content["scenarios"])
        return text.encode(errors="backslashreplace")

    def write(self, content: dict[str, Any], comment: Sequence[str]) -> None:
        data = self._encode(content, comment)
        is_yaml = self.path.suffix.lower() in YAML_SUFFIXES
        if len(data) > (limit := limits.YAML_BYTES if is_yaml else limits.JSON_BYTES):
            remedy = "End --out in .json" if is_yaml else "Make several smaller sets"
            raise UsageError(
                f"The set would have {len(data) / limits.MEGABYTE:,.1f} MB, and a bench reads "
                f"such a file up to {limit // limits.MEGABYTE} MB. {remedy}."
            )
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._create(data)
        except OSError as error:
            raise self._unwritable(error) from None

    def _create(self, data: bytes) -> None:
        try:
            file = self.path.open("xb")
        except FileExistsError:
            raise self._exists() from None
        try:
            with file:
                file.write(data)
        except BaseException:
            # Half a set would stop the whole bench from loading.
            self.path.unlink()
            raise

    def _exists(self) -> UsageError:
        return UsageError(f"{self.path} exists, and is never overwritten. Give another --out.")

    def _unwritable(self, error: OSError) -> UsageError:
        return UsageError(f"{self.path} cannot be written: {error.strerror}. Give another --out.")


def _sets_folder(folder: Path) -> Path | None:
    """The bench's `scenarios` folder, if `folder` is that or lies in it."""
    if folder.name == "scenarios":
        return folder
    above = (each for each in folder.parents if each.name == "scenarios")
    # Any folder may have this name, so one further up counts only with a harness beside it.
    return next((each for each in above if each.with_name(HARNESS_FILE).exists()), None)


def id_from(words: str, source_id: str) -> str:
    """A scenario's id: the user's first words, and the end of the id of what it was made from."""
    # The end, because a UUID of version 7 starts with the time.
    ending = re.sub(r"[\W_]", "", source_id)[-8:]
    opening = "-".join(re.findall(r"[^\W_]+", re.sub("['\u2019]", "", words.lower()))[:5])[:40]
    return "-".join(filter(None, (opening.strip("-"), ending)))


def refuse_all(heading: str, reasons: Sequence[str]) -> UsageError:
    """The error for when nothing can be written, with the reason for each thing that was tried."""
    lines = [f"- {reason}" for reason in reasons[:MAX_REPORTED]]
    more = [f"And {len(reasons) - MAX_REPORTED:,} more."] * (len(reasons) > MAX_REPORTED)
    return UsageError("\n".join([heading, *lines, *more]))


def _ids_in(file: Path) -> list[str]:
    data = read_data(FileLocation([], file), SET_FILE.hint, {})
    entries = data.get("scenarios") if isinstance(data, dict) else data
    entries = entries if isinstance(entries, list) else []
    return [str(entry.get("id")) for entry in entries if isinstance(entry, dict)]
