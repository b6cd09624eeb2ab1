"""Follows the files that an agent reads, so that one run never mixes two versions of it."""

import asyncio
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from plurai_observability.process.frames import Frame
from plurai_observability.process.preload import search_roots
from plurai_observability.records.credentials import secrets_in
from plurai_observability.util.errors import UsageError
from plurai_observability.util.wording import listed

_MODEL_CACHE = f"{os.sep}model_cache{os.sep}"
_HIDDEN_IN_HOME = os.path.join(os.path.expanduser("~"), ".")
LARGEST_SETTINGS_FILE = 100_000
# Hashing more would hold up the event loop, so a larger file is known by its size.
_LARGEST_HASHED_FILE = 50 * 2**20
_NOT_PART_OF_AN_AGENT = (".log", ".db", ".sqlite", ".lock", ".pid", ".pem", ".key", ".crt")
# Hidden folders in which tools keep their own state, or credentials.
_TOOLS_FOLDER = re.compile(r"\.(git|hg|svn|jj|v?env|tox|nox|te?mp|ssh|aws|secrets?|.*cache.*)")
SETTINGS_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties")
_SOURCE_SUFFIXES = (
    *(".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".go", ".rs", ".rb"),
    *(".java", ".kt", ".scala", ".cs", ".php", ".ex", ".exs", ".swift", ".c", ".cpp", ".h"),
)
# A service may build these as it starts, or they hold its libraries.
_NOT_SOURCE_FOLDER = re.compile(r"\..*|node_modules|vendor|dist|_?build|target|obj|__pycache__")
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_LIBRARY = "library:"
# Time for another child's notice to arrive, which may say that the agent wrote the file itself.
_NOTICE_SECONDS = 0.25
_ASSIGNMENT = re.compile(
    r"""^[ \t]*+(?:export )?"?([\w.-]++)"?[ \t]*+[=:][ \t]*+(?:"([^"\n]*)"|'([^'\n]*)'|(\S++))""",
    re.MULTILINE,
)


class AgentFiles:
    """Takes the `files` notices of a run's children.

    A file in the user's project is part of the agent from the first time that it is read, and must
    then keep its contents. It stops being part of the agent for good once the agent writes it.
    An installed library is known by its version.
    Credentials may change freely. Those in any small file that is read go to `on_secrets`.
    """

    def __init__(
        self, harness: Path, scratch: str, on_secrets: Callable[[Iterable[str]], None]
    ) -> None:
        self.digests: dict[str, str | None] = {}
        """By path from the harness's folder. None marks a file that the agent writes.

        A library's version is under `library:` and its name.
        """
        self._folder = harness.parent
        self._roots = tuple(os.path.join(root, "") for root in search_roots(harness))
        self._scratch = os.path.join(scratch, "")
        self._on_secrets = on_secrets
        self._versions: dict[str, list[int]] = {}
        self._variables: set[tuple[str, ...]] = set()
        self._written: set[str] = set()
        self._changed: set[str] = set()
        self._starts_processes = False

    def take(self, notice: Frame) -> None:
        self._starts_processes |= "starts_processes" in notice
        for name, value in set(map(tuple, notice["variables"])) - self._variables:
            self._variables.add((name, value))
            self._on_secrets(secrets_in({name: value}))
        for path in notice["written"]:
            if name := self._name(path):
                self._written.add(name)
                if name in self.digests:
                    self.digests[name] = None
        for path, version in notice["read"].items():
            is_ours = path.startswith(self._scratch) or _MODEL_CACHE in path
            if self._versions.get(path) != version and not is_ours:
                self._versions[path] = version
                self._take_read(path)

    def continue_from(self, earlier: Mapping[str, str | None]) -> list[str]:
        """Takes over an interrupted run's files, and describes those that have changed since."""
        self.digests |= earlier
        changed = []
        for name, digest in earlier.items():
            if name.startswith(_LIBRARY):
                if all(found.get(name) != digest for found in self._installed.values()):
                    changed.append(f"the library {name.removeprefix(_LIBRARY)} (it was {digest})")
            elif digest is not None and digest != self._digest(self._folder / name):
                changed.append(f"the file {name}")
        return changed

    def add(self, digests: Mapping[str, str | None]) -> None:
        """Takes what another machine has found in its copy of the files, but not its libraries."""
        files = {n: d for n, d in digests.items() if not n.startswith(_LIBRARY)}
        self.digests |= {n: d for n, d in files.items() if d is None or n not in self.digests}

    async def require_unchanged(self, *, look_at_all: bool) -> None:
        """Raises UsageError if a trial may have met another version of a file than earlier ones.

        `look_at_all` also finds a file that is gone, which no child could report as read.
        """
        if look_at_all:
            self._changed |= {
                name
                for name, digest in self.digests.items()
                if digest
                and not (name.startswith(_LIBRARY) or os.path.exists(f"{self._folder}/{name}"))
            }
        if not self._changed:
            return
        await asyncio.sleep(_NOTICE_SECONDS)
        for name in self._changed:
            # What a process of the agent's writes cannot be seen, so it may have been that.
            if self._starts_processes and not name.endswith(".py"):
                self.digests[name] = None
        self._changed = {name for name in self._changed if self.digests[name] is not None}
        if self._changed:
            raise UsageError(
                f"The agent changed while the run was playing: {listed(sorted(self._changed))}. "
                "No trial of the new version was kept. Undo the change and continue with "
                "--resume, or start a new run."
            )

    @cached_property
    def _installed(self) -> dict[str, dict[str, str]]:
        return _installed_libraries()

    def _take_read(self, path: str) -> None:
        folder, name = os.path.split(path)
        if os.path.basename(folder) in _LIBRARY_FOLDERS:
            self.digests |= self._installed.get(name, {})
        elif name:
            self._look_at(path)
        elif path.startswith(self._roots):
            for file in _source_files(folder):
                self._look_at(file)

    def _look_at(self, path: str) -> None:
        digest = self._digest(Path(path))
        if (name := self._name(path)) is None or digest is None:
            return
        first = self.digests.setdefault(name, None if name in self._written else digest)
        if first not in (None, digest):
            self._changed.add(name)

    def _name(self, path: str) -> str | None:
        """None for a file that is not part of the agent."""
        if not path.startswith(self._roots) or path.startswith(self._scratch):
            return None
        name = Path(os.path.relpath(path, self._folder))
        # What is hidden in the home folder belongs to other programs, unless the bench is there.
        in_home = path.startswith(_HIDDEN_IN_HOME) and not is_env_file(name)
        if in_home and not str(self._folder).startswith(_HIDDEN_IN_HOME):
            return None
        if any(map(_TOOLS_FOLDER.fullmatch, name.parts[:-1])):
            return None
        if name.suffix in _NOT_PART_OF_AN_AGENT and not is_env_file(name):
            return None
        return name.as_posix()

    def _digest(self, path: Path) -> str | None:
        """None for what cannot be read. Secrets are reported on the way, and left out."""
        try:
            if not path.is_file():
                return None
            if (size := path.stat().st_size) > _LARGEST_HASHED_FILE:
                return f"{size} bytes"
            data = path.read_bytes()
        except OSError:
            return None
        if size <= LARGEST_SETTINGS_FILE and path.suffix not in _SOURCE_SUFFIXES:
            text = data.decode("utf-8-sig", errors="replace")
            secrets = secrets_of_file(path, text)
            self._on_secrets(secrets)
            if is_env_file(path):
                text = repr(model_variables(dict(_assignments(text))))
            for secret in sorted(secrets, key=lambda secret: (-len(secret), secret)):
                text = text.replace(secret, "")
            data = text.encode() if secrets or is_env_file(path) else data
        return hashlib.sha256(data).hexdigest()[:32]


def _installed_libraries() -> dict[str, dict[str, str]]:
    """The name and version of each distribution, by the top-level files and folders that it has.

    `importlib.metadata` would hold up the event loop for many times as long.
    """
    versions: dict[str, str] = {}
    installed: dict[str, dict[str, str]] = {}
    folders = (Path(entry) for entry in sys.path if os.path.basename(entry) in _LIBRARY_FOLDERS)
    for record in (each for folder in folders for each in folder.glob("*.dist-info/RECORD")):
        name, _, version = record.parent.stem.lower().partition("-")
        # The first on the path is the one that is imported. A run may outlive an upgrade of ours.
        if versions.setdefault(name, version) == version and not name.startswith("plurai"):
            with suppress(OSError):
                for top in set(re.findall(rb"\n([^/,\n]+)", b"\n" + record.read_bytes())):
                    installed.setdefault(os.fsdecode(top), {})[_LIBRARY + name] = version
    return installed


def _source_files(top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        if "pyvenv.cfg" in files or "conda-meta" in folders or "run.sqlite" in files:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not _NOT_SOURCE_FOLDER.fullmatch(name)]
        yield from (os.path.join(folder, name) for name in files if name.endswith(_SOURCE_SUFFIXES))


def model_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Those that name a model, such as OPENAI_MODEL or AZURE_DEPLOYMENT_NAME."""
    named = r"(?:\A|_)(?:MODEL|(?:AZURE|OPENAI)\w*DEPLOYMENT)(?:_NAME|_ID|_VERSION)?\Z"
    return {
        name: value
        for name, value in sorted(variables.items())
        if re.search(named, name.upper()) and not secrets_in({name: value})
    }


def is_env_file(path: Path) -> bool:
    return "env" in path.name.lower().split(".") and path.suffix not in (".py", *SETTINGS_SUFFIXES)


def _assignments(text: str) -> list[tuple[str, str]]:
    return [(name, "".join(values)) for name, *values in _ASSIGNMENT.findall(text)]


def secrets_of_file(path: Path, text: str) -> set[str]:
    """Reads a file as settings of any kind, or as one secret, as in a folder of mounted secrets."""
    found = secrets_in({path.stem if len(text.split()) == 1 else "": text})
    for name, value in _assignments(text):
        # In a file of data, a bare `key` is an identifier.
        if name.lower() not in ("key", "keys") and not name.lower().endswith("page_token"):
            found |= secrets_in({name: value})
    return found
