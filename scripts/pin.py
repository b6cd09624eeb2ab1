"""Writes requirements/NAME.txt from each NAME.in and pyproject.toml.

A version that is pinned already stays if it can. Arguments go to `uv pip compile`, so
`--upgrade-package NAME` moves one library and `--upgrade` moves all.
"""

import subprocess
import sys

from environments import ROOT, uv

OPTIONS = [
    *("--quiet", "--no-annotate", "--python-version", "3.11"),
    *("--no-emit-package", "plurai-observability"),
    *("--custom-compile-command", "python3 scripts/pin.py"),
]


def main() -> int:
    for source in sorted(ROOT.glob("requirements/*.in")):
        command = [uv(), "pip", "compile", source, "-o", source.with_suffix(".txt"), *OPTIONS]
        if failed := subprocess.run([*command, *sys.argv[1:]], cwd=ROOT).returncode:
            return failed
    return 0


if __name__ == "__main__":
    sys.exit(main())
