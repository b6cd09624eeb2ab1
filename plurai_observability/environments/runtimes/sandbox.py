"""The `sandbox` Runtime: bubblewrap, with an empty root that holds the system and Python."""

import os
import shutil
import sys
from pathlib import Path

from plurai_observability.environments.runtimes import mounts
from plurai_observability.environments.runtimes.mounts import Exposure
from plurai_observability.environments.runtimes.spec import Runtime
from plurai_observability.util.errors import UsageError

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types"),
    *("/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/ca-trust", "/etc/pki/tls/certs"),
)


def find_bubblewrap() -> str:
    if sys.platform != "linux":
        raise UsageError('The sandbox Runtime needs Linux. Use "kind": "docker" on this system.')
    if (program := shutil.which("bwrap")) is None:
        raise UsageError(
            "The sandbox Runtime needs bubblewrap, and there is no bwrap on PATH. "
            "Install it, on Debian or Ubuntu with: apt-get install bubblewrap"
        )
    return program


def sandbox_environment() -> dict[str, str]:
    """Given to bubblewrap itself, whose own variables can be read from inside."""
    return {
        "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
        "HOME": mounts.WORKSPACE,
        "LANG": "C.UTF-8",
        "PYTHONPATH": os.pathsep.join([mounts.LIBRARY, *mounts.installed_folders()]),
    }


def sandbox_command(runtime: Runtime, exposure: Exposure) -> list[str]:
    command = [find_bubblewrap(), "--unshare-all", "--die-with-parent", "--new-session"]
    # Root would keep its capabilities, and could mount the root writable again.
    command += ["--cap-drop", "ALL"]
    command += ["--share-net"] * (runtime.network == "open")
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", mounts.WORKSPACE]
    shown = _shown(exposure)
    covered = _covered(shown, exposure.hidden)
    # Parents first: a virtual environment may lie within a folder that is covered.
    for path in sorted({*shown, *covered}):
        command += (
            ["--tmpfs", str(path)] if path in covered else ["--ro-bind", str(path), str(path)]
        )
    for inside, outside in mounts.our_packages().items():
        command += ["--ro-bind", str(outside), inside]
    if exposure.proxy:
        command += ["--ro-bind", str(exposure.proxy), mounts.PROXY_SOCKET]
    for path in [*covered, Path("/")] if runtime.read_only_root else []:
        command += ["--remount-ro", str(path)]
    # A `..` in the path would lead through a folder that the sandbox does not show.
    python = os.path.normpath(sys.executable)
    return [*command, "--chdir", mounts.WORKSPACE, python, *mounts.entry_command(exposure)]


def _shown(exposure: Exposure) -> set[Path]:
    python = (sys.prefix, sys.base_prefix, *mounts.installed_folders())
    # A virtual environment may reach its interpreter through a link to the real folder.
    paths = {*_SYSTEM, *python, os.path.realpath(sys.base_prefix)} - {"/"}
    return {Path(path) for path in [*paths, exposure.folder] if path and os.path.exists(path)}


def _covered(shown: set[Path], hidden: list[Path]) -> set[Path]:
    """Where each hidden folder would appear."""
    covered = set()
    for path in shown:
        real = path.resolve()
        for folder in hidden:
            if folder == real:
                raise UsageError(
                    f"The sandbox must hide {folder}, where the Benchmark or its run is, and needs "
                    "that folder to run Python. Move them to a folder of their own."
                )
            if folder.is_relative_to(real) and folder.is_dir():
                covered.add(path / folder.relative_to(real))
    return covered
