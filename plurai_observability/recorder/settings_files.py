"""Finds the credentials in an application's settings files, which no variable may ever hold."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from plurai_observability.process.agent_files import (
    LARGEST_SETTINGS_FILE,
    SETTINGS_SUFFIXES,
    is_env_file,
    secrets_of_file,
)

_SECONDS_BETWEEN_LOOKS = 5.0
_FOLDERS = ("config", "conf", "settings", "instance", ".streamlit")
_SECRET_FOLDERS = ("secrets", ".secrets", "/run/secrets")
_NAMES = ("config", "conf", "setting", "secret", "credential", "key", "application")
_FILE_OPTIONS = ("env_file", "json_file", "yaml_file", "toml_file")


class SettingsFiles:
    """Looks where settings are kept, since most are read before there is a recorder to see it.

    That is the working folder, its usual subfolders, and whatever a pydantic-settings class names.
    """

    def __init__(self) -> None:
        self._versions: dict[Path, tuple[int, int]] = {}
        self._next_look = 0.0
        self._classes = 0

    def new_secrets(self) -> set[str]:
        """Those of the files that are new or have changed since the last call."""
        classes = list(_settings_classes())
        if len(classes) == self._classes and time.monotonic() < self._next_look:
            return set()
        self._classes, self._next_look = len(classes), time.monotonic() + _SECONDS_BETWEEN_LOOKS
        found: set[str] = set()
        for path in dict.fromkeys(self._candidates(classes)):
            with suppress(OSError, ValueError):
                status = path.stat()
                version = (status.st_mtime_ns, status.st_size)
                is_small = path.is_file() and status.st_size <= LARGEST_SETTINGS_FILE
                if is_small and self._versions.get(path) != version:
                    self._versions[path] = version
                    found |= secrets_of_file(path, path.read_text("utf-8-sig", errors="replace"))
        return found

    def _candidates(self, classes: list[Any]) -> Iterator[Path]:
        for path in _listing(Path()):
            is_named = any(word in path.stem.lower() for word in _NAMES)
            if is_env_file(path) or (is_named and path.suffix in SETTINGS_SUFFIXES):
                yield path
        for name in _FOLDERS:
            files = _listing(Path(name))
            yield from (p for p in files if is_env_file(p) or p.suffix in SETTINGS_SUFFIXES)
        for name in _SECRET_FOLDERS:
            yield from _listing(Path(name))
        for kind in classes:
            for option in _FILE_OPTIONS:
                yield from self._paths(kind.model_config.get(option))
            for folder in self._paths(kind.model_config.get("secrets_dir")):
                yield from _listing(folder)

    def _paths(self, given: object) -> Iterator[Path]:
        for each in given if isinstance(given, list | tuple) else [given]:
            if isinstance(each, str | os.PathLike):
                yield Path(os.path.expanduser(each))


def _settings_classes() -> Iterator[Any]:
    base = getattr(sys.modules.get("pydantic_settings"), "BaseSettings", None)
    waiting = [base] if base else []
    while waiting:
        waiting += (children := waiting.pop().__subclasses__())
        yield from children


def _listing(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except (OSError, ValueError):
        return []
