"""Runs `plurai` where a vendor's program can find no credential and reach no other host.

The network holds only loopback, the environment is empty, HOME is new, and the files are the
system's, this repository's and the test's own. The scripted model is started in there too.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support import REPOSITORY
from tests.support.benches import PLURAI, Run

VENDORS = REPOSITORY / ".venv-vendors"
PACKAGES = VENDORS / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/passwd")


@dataclass
class JailedRun(Run):
    requests: dict
    """What the model was sent, by script."""


def run_jailed(folder, arguments, api, scripts, env=None):
    """`plurai run` in `folder`. MODEL_URL is a server that speaks `api` and plays `scripts`."""
    assert PACKAGES.is_dir(), "Install the vendors' programs: python scripts/test_vendors.py"
    home = folder / "home"
    home.mkdir(exist_ok=True)
    # Within a /proc of bubblewrap's own making, the product's sandboxes could not mount theirs.
    command = ["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    command += ["bwrap", "--unshare-net", "--die-with-parent", "--clearenv"]
    command += ["--bind", "/proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for path in (*_SYSTEM, "/etc/hosts", sys.base_prefix, sys.prefix, VENDORS):
        command += ["--ro-bind-try", path, path]
    for name in ("plurai_observability", "facades", "sinks", "tests"):
        command += ["--ro-bind", REPOSITORY / name, REPOSITORY / name]
    command += ["--bind", folder, folder, "--chdir", folder]
    variables = {"HOME": home, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", **(env or {})}
    for name, value in variables.items():
        command += ["--setenv", name, value]
    job = {"command": [PLURAI, "run", *arguments, "--out", "out"], "api": api, "scripts": scripts}
    start = f"import sys; sys.path.append({str(REPOSITORY)!r}); import {_SERVER} as s; s.main()"
    done = subprocess.run(
        [*map(os.fspath, command), sys.executable, "-c", start],
        input=json.dumps(job),
        capture_output=True,
        encoding="utf-8",
        env={"PATH": os.environ["PATH"]},
        timeout=280,
    )
    output, sent = done.stdout + done.stderr, Path(folder, "requests.json")
    assert sent.exists() and (folder / "out/summary.json").exists(), output
    return JailedRun(folder / "out", done.returncode, output, json.loads(sent.read_bytes()))


_SERVER = "tests.environments.agent.coding.vendor_model"
