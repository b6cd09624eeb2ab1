"""Reads one of a bench's files as JSON data, whichever format it is in."""

import io
import json
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plurai_observability.evals.mistakes import Steps
from plurai_observability.records.config import EntityType
from plurai_observability.simulation.files import limits
from plurai_observability.simulation.files.json_files import parse_json, parse_json_lines
from plurai_observability.simulation.files.mistakes import FileLocation, FileMistake

if TYPE_CHECKING:
    from plurai_observability.simulation.files.yaml import Node

YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (*YAML_SUFFIXES, ".json", ".jsonl")
UNREADABLE = object()


def read_data(
    location: FileLocation,
    hint: Any,
    entity_types: Mapping[str, EntityType],
    rearrange: Callable[["Node"], None] | None = None,
    collection: Callable[[], Any] = list,
) -> Any:
    """The data in `location.file`, or UNREADABLE. Teaches `location` the file's lines.

    `hint` is the file's format. A JSON Lines file gives a `collection` of its values.
    """
    suffix = location.file.suffix.lower()
    try:
        if suffix not in SUFFIXES:
            raise FileMistake(f"the name must end in one of {', '.join(SUFFIXES)}.")
        if suffix in YAML_SUFFIXES:
            from plurai_observability.simulation.files.yaml import parse_yaml
            from plurai_observability.simulation.files.yaml_values import YamlValues

            with _open_text(location.file, limits.YAML_BYTES, "Save it as JSON.") as file:
                root = parse_yaml(file.read())
            if rearrange:
                rearrange(root)
            location.line_of = root.line_of
            return YamlValues(location, entity_types).data(root, hint)
        with _open_text(location.file, limits.JSON_BYTES, "Split it into several files.") as file:
            if suffix == ".json":
                return parse_json(text) if (text := file.read()).strip() else None
            values, lines = collection(), array("q")
            for number, value in parse_json_lines(file):
                values.append(value)
                lines.append(number)

        def line_of(steps: Steps) -> int | None:
            return next((lines[step] for step in steps if isinstance(step, int)), None)

        location.line_of = line_of
        return values
    except FileMistake as mistake:
        location.report((), str(mistake), mistake.line)
        return UNREADABLE


def read_bytes(path: Path, limit: int, remedy: str) -> bytes:
    with _open_bytes(path, limit, remedy) as file:
        return file.read()


def read_text(path: Path, limit: int, remedy: str, how_to_save: str) -> str:
    with _open_text(path, limit, remedy, how_to_save) as file:
        return file.read()


def beside(file: Path, typed: str) -> Path:
    """The path that `file` means by `typed`, with either kind of slash."""
    return file.parent / typed.replace("\\", "/")


@contextmanager
def _open_bytes(path: Path, limit: int, remedy: str) -> Iterator[io.BufferedReader]:
    try:
        # Also refuses a pipe or a device, which could be read for ever.
        if not path.is_file():
            raise FileMistake("no such file. Check the path.")
        if (size := path.stat().st_size) > limit:
            raise FileMistake(
                f"the file has {size / limits.MEGABYTE:,.1f} MB, and the limit is "
                f"{limit // limits.MEGABYTE} MB. {remedy}"
            )
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise FileMistake(f"cannot be read: {error.strerror}. Check the file.") from None


@contextmanager
def _open_text(
    path: Path, limit: int, remedy: str, how_to_save: str = ""
) -> Iterator[io.TextIOWrapper]:
    with _open_bytes(path, limit, remedy) as file:
        text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]))
        try:
            yield text
        except UnicodeDecodeError as error:
            position = file.tell() - len(error.object) + error.start
            file.seek(0)
            line = file.read(position).count(b"\n") + 1
            message = f"the text is not UTF-8. Save the file as UTF-8. {how_to_save}"
            raise FileMistake(message.strip(), line) from None
