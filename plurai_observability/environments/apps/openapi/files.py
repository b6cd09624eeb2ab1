"""Reads the files of an OpenAPI document, within limits, and finds what a `$ref` points to."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import MAX_DEPTH, to_jsonable

MAX_MEGABYTES = 50
# YAML is parsed in pure Python, and a Benchmark has two minutes to import.
MAX_YAML_MEGABYTES = 5
MAX_FILES = 5_000
MAX_VALUES = 3_000_000
_SUFFIXES = (".json", ".yaml", ".yml")


class Located(NamedTuple):
    """A value, and the file that its relative `$ref`s start from. A dict has no file."""

    value: Any
    file: Path | None


class DocumentFiles:
    """One document: a dict or a first file, and the files that its `$ref`s lead to."""

    def __init__(self, document: Path | Mapping[str, Any]) -> None:
        self._data: dict[Path | None, Any] = {}
        self._bytes = self._yaml_bytes = self._values = 0
        if isinstance(document, Mapping):
            self.label, self._folder = "The document", Path.cwd()
            self._count(document, _children_of_data, self.label)
            self._data[None] = to_jsonable(document)
            self.root = Located(self._data[None], None)
        else:
            file = document.resolve()
            self.label, self._folder = str(document), file.parent
            self.root = Located(self._read(file, self.label), file)

    @property
    def paths(self) -> list[Path]:
        return [file for file in self._data if file]

    def resolved(self, at: Located, following: tuple[int, ...] = ()) -> Located:
        """Follows `$ref`s to an object. Keys beside a `$ref` override those of its target."""
        if (reference := reference_in(at.value)) is None:
            return at
        if id(at.value) in following or len(following) > MAX_DEPTH:
            raise self._bad(reference, at.file, "leads back to itself. Point it at a definition.")
        following = (*following, id(at.value))
        value, file = self.resolved(self.target(reference, at.file, following), following)
        beside = {key: each for key, each in at.value.items() if key != "$ref"}
        return Located(value | beside if beside and isinstance(value, dict) else value, file)

    def target(self, reference: str, file: Path | None, following: tuple[int, ...] = ()) -> Located:
        """What a `$ref` in `file` points to, which may be another `$ref`."""
        name, _, pointer = reference.partition("#")
        if name:
            other = self._neighbour(reference, unquote(name), file)
            at = Located(self._read(other, self._name(other)), other)
        else:
            at = Located(self._data[file], file)
        if pointer and not pointer.startswith("/"):
            raise self._bad(reference, file, "is no JSON pointer. Write it as file.yaml#/a/b.")
        for token in unquote(pointer).split("/")[1:]:
            key = token.replace("~1", "/").replace("~0", "~")
            if not (isinstance(at.value, dict) and key in at.value):
                at = self.resolved(at, following)
            if isinstance(at.value, dict) and key in at.value:
                at = Located(at.value[key], at.file)
            elif isinstance(at.value, list) and key.isdecimal() and int(key) < len(at.value):
                at = Located(at.value[int(key)], at.file)
            else:
                raise self._bad(reference, file, f"points at nothing: there is no {key!r}.")
        return at

    def _neighbour(self, reference: str, name: str, file: Path | None) -> Path:
        """A document may come from a stranger, and what it refers to is shown to a model."""
        if ":" in name or name.startswith(("/", "\\")) or not name.isprintable():
            remedy = "Nothing is downloaded: save that file beside the document, and name it so."
            raise self._bad(reference, file, f"is no relative path. {remedy}")
        path = ((file.parent if file else self._folder) / name).resolve()
        bounds = [self._folder]
        project = Path.cwd()
        if self._folder.is_relative_to(project) and not Path.home().is_relative_to(project):
            bounds.append(project)
        inside = next(
            (path.relative_to(each) for each in bounds if path.is_relative_to(each)), None
        )
        if inside is None:
            remedy = "Move that file inside, or run from a project folder that holds both files."
            raise self._bad(reference, file, f"leads out of {bounds[-1]}. {remedy}")
        if path.suffix.lower() not in _SUFFIXES or any(p.startswith(".") for p in inside.parts):
            remedy = "Name a .json, .yaml or .yml file that is not hidden."
            raise self._bad(reference, file, f"is not followed. {remedy}")
        if not path.is_file():
            raise self._bad(reference, file, f"points at nothing: there is no file {path}.")
        return path

    def _read(self, file: Path, label: str) -> Any:
        if file in self._data:
            return self._data[file]
        from ruamel.yaml.error import YAMLError

        is_json = file.suffix.lower() == ".json"
        try:
            with file.open("rb") as opened:
                content = opened.read(MAX_MEGABYTES * 2**20 + 1)
            self._admit(len(content), is_json)
            if is_json:
                self._count(data := json.loads(content), _children_of_data, label)
            else:
                data = self._parse_yaml(content, label)
        except UsageError:
            raise
        except RecursionError:
            raise _too_deep(label) from None
        except (OSError, ValueError, TypeError, YAMLError) as error:
            raise UsageError(
                f"{label} cannot be read: {error}. Name an OpenAPI file in JSON or YAML, as UTF-8."
            ) from None
        # This turns YAML's dates, and status codes written as numbers, into JSON's text.
        self._data[file] = to_jsonable(data)
        return self._data[file]

    def _parse_yaml(self, content: bytes, label: str) -> Any:
        from ruamel.yaml import YAML

        yaml = YAML(typ="safe", pure=True)
        if (node := yaml.compose(content)) is None:
            return None
        # Counted before it is built, because a few lines of aliases can stand for billions.
        self._count(node, _children_of_node, label)
        return yaml.constructor.construct_document(node)

    def _admit(self, size: int, is_json: bool) -> None:
        self._bytes += size
        self._yaml_bytes += 0 if is_json else size
        if self._bytes > MAX_MEGABYTES * 2**20:
            raise self._too_large(f"{MAX_MEGABYTES} MB")
        if self._yaml_bytes > MAX_YAML_MEGABYTES * 2**20:
            raise UsageError(
                f"{self.label} has over {MAX_YAML_MEGABYTES} MB of YAML, which is slow to read. "
                f"Save it as a .json file, which may have {MAX_MEGABYTES} MB."
            )
        if len(self._data) >= MAX_FILES:
            raise self._too_large(f"{MAX_FILES:,} files")

    def _count(self, top: Any, children: Callable[[Any], Iterable[Any] | None], label: str) -> None:
        """Adds up the values of a file, in which one that is used twice counts twice."""
        known: dict[int, tuple[int, int]] = {}

        def measure(value: Any, depth: int) -> tuple[int, int]:
            """How many values it has, and how many levels."""
            if (within := children(value)) is None:
                return 1, 0
            if id(value) not in known:
                if depth >= MAX_DEPTH:
                    raise _too_deep(label)
                parts = [measure(child, depth + 1) for child in within]
                levels = max((levels for _, levels in parts), default=0)
                known[id(value)] = 1 + sum(size for size, _ in parts), 1 + levels
            return known[id(value)]

        size, levels = measure(top, 0)
        if levels > MAX_DEPTH:
            raise _too_deep(label)
        self._values += size
        if self._values > MAX_VALUES:
            raise self._too_large(f"{MAX_VALUES:,} values, with each use of a YAML alias counted")

    def _name(self, file: Path | None) -> str:
        if file is None or file == self.root.file:
            return self.label
        return str(file.relative_to(self._folder) if file.is_relative_to(self._folder) else file)

    def _bad(self, reference: str, file: Path | None, problem: str) -> UsageError:
        return UsageError(f"{self._name(file)}: the $ref {reference!r:.200} {problem}")

    def _too_large(self, limit: str) -> UsageError:
        return UsageError(f"{self.label} has over {limit}. Keep only the paths that you need.")


def reference_in(value: object) -> str | None:
    reference = value.get("$ref") if isinstance(value, dict) else None
    return reference if isinstance(reference, str) else None


def _children_of_data(value: Any) -> Iterable[Any] | None:
    if isinstance(value, list | tuple):
        return value
    return value.values() if isinstance(value, Mapping) else None


def _children_of_node(node: Any) -> Iterable[Any] | None:
    if node.id == "mapping":
        return [part for pair in node.value for part in pair]
    return node.value if node.id == "sequence" else None


def _too_deep(label: str) -> UsageError:
    return UsageError(
        f"{label} is nested over {MAX_DEPTH} levels deep, or contains itself through a YAML alias. "
        "Use $ref for the inner schemas."
    )
