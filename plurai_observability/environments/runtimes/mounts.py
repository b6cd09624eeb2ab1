"""What of this machine an isolated Harness can see."""

import importlib.util
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

OUR_PACKAGES = ("plurai_observability", "plurai", "plural", "cloudpickle")
LIBRARY = "/plurai/lib"
PROXY_SOCKET = "/plurai/proxy"
WORKSPACE = "/workspace"
_INSTALLED = {"site-packages", "dist-packages"}


@dataclass(kw_only=True)
class Exposure:
    """What an isolated Runtime shows to one Harness, and what it hides."""

    folder: Path | None = None
    """The Harness's own folder, shown read-only at the same path."""
    hidden: list[Path] = field(default_factory=list)
    """Folders to cover with an empty one, if they lie within anything that is shown."""
    proxy: Path | None = None
    """The socket that leads to the allowed hosts."""


def our_packages() -> dict[str, Path]:
    """The folder of each of our packages, by the path at which the Runtime shows it."""
    found = {}
    for name in OUR_PACKAGES:
        spec = importlib.util.find_spec(name)
        assert spec is not None and spec.origin is not None
        found[f"{LIBRARY}/{name}"] = Path(spec.origin).resolve().parent
    return found


def entry_command(exposure: Exposure) -> list[str]:
    """The arguments with which Python is started inside the Runtime."""
    proxy = [PROXY_SOCKET] if exposure.proxy else []
    return ["-P", "-m", f"{__package__}.inside", *proxy]


def installed_folders() -> list[str]:
    return [entry for entry in sys.path if Path(entry).name in _INSTALLED and os.path.isdir(entry)]


def is_library(file: str) -> bool:
    standard = file.startswith(os.path.join(os.path.dirname(os.__file__), ""))
    return standard or not _INSTALLED.isdisjoint(Path(file).parts)
