"""A trial's own folders, and what else of this machine its agent may read."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from plurai_observability.mocks import context
from plurai_observability.mocks.session import HarnessFault, Session

# What shapes the agent's behaviour in the folder where it usually works. The rest of `.claude`
# may hold credentials, or a worktree with the bench in it.
_SETTINGS = ("CLAUDE.md", "settings.json", "skills", "agents", "commands", "rules", "hooks")
_PROJECT_FILES = ("CLAUDE.md", *(f".claude/{name}" for name in _SETTINGS))
_LARGE_FOLDERS = (".git", "node_modules", "site-packages", "__pycache__")

_by_session: "WeakKeyDictionary[Session, Folders]" = WeakKeyDictionary()


@dataclass(frozen=True)
class View:
    """Every path is absolute, with its links followed."""

    root: Path
    """The trial's own."""
    work: Path
    shown: list[Path]
    """To read only."""
    hidden: list[Path]
    """The nearest enclosing folder decides, so a shown folder may lie within a hidden one."""

    def may_read(self, path: Path) -> bool:
        for folder in (path, *path.parents):
            if folder in self.hidden:
                return False
            if folder == self.root or folder in self.shown:
                return True
        return False

    def may_search(self, path: Path) -> bool:
        below = (each for each in self.hidden if each.is_relative_to(path))
        return self.may_read(path) and not any(map(os.path.exists, below))


class Folders:
    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="trial-")).resolve()
        atexit.register(shutil.rmtree, self.root, ignore_errors=True)
        self.work, self._config, self._temporary = (
            self.root / name for name in ("work", "config", "tmp")
        )
        for folder in (self.work, self._config, self._temporary):
            folder.mkdir()
        self._runs: dict[Path, list[Path]] = {}

    def variables(self) -> dict[str, str]:
        temporary = dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), str(self._temporary))
        return {"CLAUDE_CONFIG_DIR": str(self._config), **temporary}

    def copy_in(self, file: str) -> str:
        try:
            return shutil.copy(file, str(self.root))
        except OSError as error:
            raise HarnessFault(f"The agent's options name {file}: {error.strerror}.") from None

    def view(self, added: Iterable[str]) -> View:
        shown = [Path(folder).resolve() for folder in added]
        # A repository's history holds the scenarios too. Other trials are beside this one.
        hidden = [Path("runs"), self.root.parent, *(folder / ".git" for folder in shown)]
        hidden += [db.parent for db in Path().glob("*/run.sqlite")]
        for folder in shown:
            if folder not in self._runs:
                self._runs[folder] = list(_run_folders(folder))
            hidden += self._runs[folder]
        if bench := context.bench_folder:
            hidden += [bench, bench / "scenarios", bench / "evals", *context.data_files]
        return View(self.root, self.work, shown, [folder.resolve() for folder in hidden])


def _run_folders(top: Path) -> Iterator[Path]:
    """Those of this run and of earlier ones, at any depth."""
    for folder, folders, files in os.walk(top):
        if "run.sqlite" in files:
            folders.clear()
            yield Path(folder)
        folders[:] = [name for name in folders if name not in _LARGE_FOLDERS]


def folders_of(session: Session, project: str | Path | None) -> Folders:
    """The same for each turn of a trial, so that files last and a session can be resumed."""
    if session not in _by_session:
        folders = _by_session[session] = Folders()
        (folders.work / ".claude").mkdir()
        for name in _PROJECT_FILES:
            source, copy = Path(project or ".", name), folders.work / name
            if source.is_dir():
                shutil.copytree(source, copy, ignore_dangling_symlinks=True)
            elif source.is_file():
                shutil.copy(source, copy)
    return _by_session[session]
