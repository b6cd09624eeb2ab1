"""Runs one of the small benches in ../shared/faults, and checks it against its expected.json."""

import contextlib
import json
import shutil
from pathlib import Path

from tests.support.benches import run_bench


def check_case(source):
    case = Path(shutil.copytree(source, "case", copy_function=shutil.copyfile)).resolve()
    for folder in (case, *filter(Path.is_dir, case.rglob("*"))):
        folder.chmod(0o755)
    expected = json.loads((case / "expected.json").read_text(encoding="utf-8"))
    with contextlib.chdir(case):
        run = run_bench(expected.get("path", "."), *expected.get("flags", ()))
    assert not (case / expected.get("absent", "nothing")).exists()
    best = {scenario: statuses[0] for scenario, statuses in expected["statuses"].items()}
    return run, best, expected["statuses"]
