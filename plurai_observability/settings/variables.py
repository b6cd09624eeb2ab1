"""Reads variables from arguments, the environment and env files, and notes where each came from."""

import io
import os
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from plurai_observability.records.credentials import secrets_in
from plurai_observability.util.errors import UsageError

ENV_FILE = ".env"
MAX_ENV_CHARACTERS = 1_000_000
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"


EnvFiles: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
"""A path, several of which the last wins, or None to read no file."""


class Variables:
    """An argument wins over the environment, which wins over the env files.

    Names are upper case, values are stripped, and an empty value counts as unset.
    """

    def __init__(
        self, env_file: EnvFiles = ENV_FILE, arguments: Mapping[str, str] | None = None
    ) -> None:
        self._paths = (
            [env_file] if isinstance(env_file, str | os.PathLike) else list(env_file or ())
        )
        self.arguments = _normal(arguments or {})
        self.doubts: list[str] = []
        """Lines of an env file that cannot do what their writer meant. No value is quoted."""
        self._files: dict[str, str] = {}
        from_files: dict[str, str] = {}
        for path in map(Path, self._paths):
            file = _EnvFile(path)
            self.doubts += file.doubts
            from_files |= (values := _normal(file.values))
            self._files |= dict.fromkeys(values, str(path))
        self.layers = [from_files, _normal(os.environ)]
        """What the env files hold, then the environment."""
        merged = from_files | self.layers[1] | self.arguments
        self.values = {name: value for name, value in merged.items() if value}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled settings carry none of this machine's other variables. They are read again."""
        return Variables, (self._paths, self.arguments)

    def origin(self, name: str) -> str:
        if name in self.arguments:
            return "an argument"
        return "the environment" if name in self.layers[1] else self._files.get(name, ENV_FILE)

    def secrets(self) -> set[str]:
        """A key in `.env` is still a key when the environment overrides it."""
        return {secret for layer in self.layers for secret in secrets_in(layer)}


def _normal(values: Mapping[str, str]) -> dict[str, str]:
    return {name.upper(): value.strip() for name, value in values.items()}


class _EnvFile:
    """Other programs share the file, so a line that makes no sense to us stops nothing."""

    def __init__(self, path: Path) -> None:
        self.values: dict[str, str] = {}
        self.doubts: list[str] = []
        self._path = path
        self._room = MAX_ENV_CHARACTERS
        if path.is_file() or path.is_fifo():
            self._parse(self._text())
        elif str(path) != ENV_FILE:
            raise UsageError(f"The env file {path.resolve()} does not exist. Correct its path.")
        elif path.with_name(f"{path.name}.txt").is_file():
            self.doubts.append(f"{path}.txt is not read. Rename it to {path}.")

    def _text(self) -> str:
        not_utf8 = UsageError(f"{self._path.resolve()} is not UTF-8 text. Save it as UTF-8.")
        try:
            with self._path.open(encoding="utf-8") as file:
                text = file.read(MAX_ENV_CHARACTERS + 1)
        except UnicodeDecodeError:
            raise not_utf8 from None
        except OSError as error:
            raise UsageError(f"Cannot read {self._path.resolve()}: {error.strerror}.") from None
        if len(text) > MAX_ENV_CHARACTERS:
            raise self._too_long()
        # PowerShell's >> appends UTF-16, which also decodes as UTF-8.
        if "\0" in text:
            raise not_utf8
        # Files that were joined have a byte order mark each.
        return text.replace("\ufeff", "")

    def _parse(self, text: str) -> None:
        from dotenv.parser import parse_stream

        for name, value, (typed, line), unreadable in parse_stream(io.StringIO(text)):
            # The parser counts from the blank lines before a statement.
            line += typed.removesuffix(typed.lstrip()).count("\n")
            where = f"{self._path}, line {line}"
            if unreadable or (name and (value is None or not re.fullmatch(r"[\w.-]+", name))):
                self.doubts.append(f"{where} is ignored. Write NAME=value, and close any quote.")
            elif name and value is not None:
                self.values[name] = self._expanded(value, where if "__" in name else None)
                if "__" in name and (doubt := _doubt_about(value)):
                    self.doubts.append(f"{where}: {name} {doubt}")

    def _expanded(self, value: str, where: str | None) -> str:
        """Fills in each `${NAME}`. With `where`, one that is unset is a doubt."""
        from dotenv.variables import Variable, parse_variables

        known, parts = ChainMap(self.values, os.environ), []
        for atom in parse_variables(value):
            unset = isinstance(atom, Variable) and atom.default is None and atom.name not in known
            if where and unset:
                self.doubts.append(f"{where} uses a ${{...}} that is not set. Set it further up.")
            parts.append(atom.resolve(known))
            self._room -= len(parts[-1])
            if self._room < 0:
                raise self._too_long()
        return "".join(parts)

    def _too_long(self) -> UsageError:
        return UsageError(
            f"{self._path.resolve()} is over the limit of {MAX_ENV_CHARACTERS:,} characters, "
            "with each ${...} filled in. Keep only settings in it."
        )


def _doubt_about(value: str) -> str | None:
    if value.startswith(tuple(_CURLY_QUOTES)):
        return "keeps its curly quotes as part of the value. Use straight quotes."
    if re.fullmatch(r"\$[A-Z_][A-Z0-9_]*|%[A-Z_][A-Z0-9_]*%", value):
        return "is taken as typed. To use another variable, write ${NAME}."
    if re.search(r"[\x07-\x0d]", value.strip()):
        return (
            "holds a line break or a control character. "
            "Close its quote, or use single quotes around a backslash."
        )
    return None
