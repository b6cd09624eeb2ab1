"""Installs the environments that the tests use, and runs pytest in them.

Run alone, it installs those that are named, or all of them. It needs only Python and pip.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UV_VERSION = "0.13.15"
# Many tests wait on a child or a server, so one worker more than cores keeps them all busy.
WORKERS = min((os.cpu_count() or 1) + 1, 8)


@dataclass(frozen=True)
class Environment:
    name: str
    pins: str
    """A file in requirements/."""
    has_package: bool = True
    """False for one that only holds a program which the tests start."""
    compiled: bool = True
    """False where the tests import so little of it that compiling all of it would be slower."""

    @property
    def python(self) -> Path:
        return _program(self.name, "python")

    def install(self) -> None:
        """Does nothing if neither the pins nor the package's dependencies have changed."""
        pins = ROOT / "requirements" / self.pins
        sources = [pins, ROOT / "pyproject.toml"] if self.has_package else [pins]
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        stamp = ROOT / self.name / "installed"
        if stamp.exists() and stamp.read_text() == digest:
            return
        print(f"Installing {self.name}.", flush=True)
        if not self.python.exists():
            venv.create(ROOT / self.name, symlinks=os.name != "nt")
        options = ["--editable", "."] if self.has_package else ["--no-deps"]
        options += ["--compile-bytecode"] if self.compiled else []
        _must(uv(), "pip", "install", "--quiet", "--python", self.python, "-r", pins, *options)
        stamp.write_text(digest)

    def pytest(self, *arguments: str, workers: int = WORKERS) -> int:
        """Installs this environment if need be. The script's own arguments go to pytest too."""
        self.install()
        command = [self.python, "-m", "pytest", "-q", "-n", str(workers), "--dist", "loadgroup"]
        # Each worker and child would otherwise compile whatever it imports anew.
        variables = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        done = subprocess.run([*command, *arguments, *sys.argv[1:]], cwd=ROOT, env=variables)
        return done.returncode


MAIN = Environment(".venv", "pins.txt")
# Each of these needs some library in a version that the others cannot have.
FRAMEWORKS = Environment(".venv-frameworks", "frameworks.txt")
CREWAI = Environment(".venv-crewai", "crewai.txt", compiled=False)
OLDEST = Environment(".venv-oldest", "oldest.txt", compiled=False)
PHOENIX = Environment(".venv-phoenix", "phoenix.txt", has_package=False, compiled=False)
MLFLOW = Environment(".venv-mlflow", "mlflow.txt", has_package=False, compiled=False)
VENDORS = Environment(".venv-vendors", "vendors.txt", has_package=False)
ALL = (MAIN, PHOENIX, MLFLOW, FRAMEWORKS, CREWAI, OLDEST, VENDORS)


def uv() -> Path:
    """pip installs the pinned uv on first use. uv installs the rest in a fraction of the time."""
    folder = ".venv-uv"
    stamp = ROOT / folder / "installed"
    if not (stamp.exists() and stamp.read_text() == UV_VERSION):
        venv.create(ROOT / folder, with_pip=True, symlinks=os.name != "nt", clear=True)
        _must(_program(folder, "python"), "-m", "pip", "install", "--quiet", f"uv=={UV_VERSION}")
        stamp.write_text(UV_VERSION)
    return _program(folder, "uv")


def install_node_packages(folder: str) -> None:
    """Installs what the folder's lock file pins, unless that has not changed."""
    digest = hashlib.sha256((ROOT / folder / "package-lock.json").read_bytes()).hexdigest()
    stamp = ROOT / folder / "node_modules" / "installed"
    if stamp.exists() and stamp.read_text() == digest:
        return
    if (npm := shutil.which("npm")) is None:
        sys.exit(f"The tests of {folder} need Node.js 20 or later, with npm. Install it.")
    print(f"Installing {folder}.", flush=True)
    _must(npm, "ci", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund")
    stamp.write_text(digest)


def _program(environment: str, name: str) -> Path:
    return ROOT / environment / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def _must(*command: str | Path) -> None:
    if subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))}")


def main() -> None:
    known = {environment.name: environment for environment in ALL}
    if unknown := set(sys.argv[1:]) - known.keys():
        sys.exit(f"There is no {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    for name in sys.argv[1:] or known:
        known[name].install()


if __name__ == "__main__":
    main()
