"""Installs what the tests need, once, and runs them. Arguments go to pytest."""

import hashlib
import os
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Phoenix's server pins libraries that the sinks need in other versions.
ENVIRONMENTS = {
    ".venv": ["-e", ".[all]", "-r", "requirements/dev.txt", "-c", "requirements/pins.txt"],
    ".venv-phoenix": ["--no-deps", "--no-compile", "-r", "requirements/phoenix.txt"],
}


def python_of(environment: str) -> Path:
    return ROOT / environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(environment: str) -> int:
    recipes = [ROOT / "pyproject.toml", *sorted(ROOT.glob("requirements/*.txt"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in recipes)).hexdigest()
    stamp = ROOT / environment / "installed"
    if stamp.exists() and stamp.read_text() == digest:
        return 0
    print(f"Installing {environment}; this takes a few minutes the first time.", flush=True)
    if not python_of(environment).exists():
        venv.create(ROOT / environment, with_pip=True, symlinks=os.name != "nt")
    command = [str(python_of(environment)), "-m", "pip", "install", *ENVIRONMENTS[environment]]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        sys.stderr.buffer.write(done.stdout)
    else:
        stamp.write_text(digest)
    return done.returncode


def main() -> int:
    with ThreadPoolExecutor() as pool:
        if failed := max(pool.map(install, ENVIRONMENTS)):
            return failed
    # Many tests wait on a child or a server, so one worker more than cores keeps them all busy.
    workers = str(min((os.cpu_count() or 1) + 1, 8))
    pytest = [str(python_of(".venv")), "-m", "pytest", "-q", "-n", workers, "--dist", "loadgroup"]
    return subprocess.run([*pytest, *sys.argv[1:]], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main())
