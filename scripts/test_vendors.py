"""Installs the vendors' coding agents, once, and runs their tests. Arguments go to pytest.

Run scripts/test.py first. The tests need Linux and bubblewrap.
"""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PINS = ROOT / "requirements/vendors.txt"
# Hermes pins libraries that we need in other versions.
ENVIRONMENT = ROOT / ".venv-vendors"
UV = "uv==0.13.15"
PYTHON = ROOT / ".venv/bin/python"


def install() -> None:
    stamp = ENVIRONMENT / "installed"
    if stamp.exists() and stamp.read_bytes() == PINS.read_bytes():
        return
    print(f"Installing {ENVIRONMENT.name}, about 900 MB.", flush=True)
    venv.create(ENVIRONMENT, symlinks=True, clear=True)
    pip = [PYTHON, "-m", "pip", "--python", ENVIRONMENT / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", UV], check=True)
    # It downloads and unpacks side by side, in a fraction of pip's time.
    uv = [ENVIRONMENT / "bin/uv", "pip", "install", "--python", ENVIRONMENT]
    subprocess.run([*uv, "--quiet", "--no-deps", "--compile-bytecode", "-r", PINS], check=True)
    stamp.write_bytes(PINS.read_bytes())


def main() -> int:
    install()
    pytest = [PYTHON, "-m", "pytest", "-q", "-m", "vendor", "-n", "2", "--dist", "loadgroup"]
    return subprocess.run([*pytest, *sys.argv[1:]], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main())
