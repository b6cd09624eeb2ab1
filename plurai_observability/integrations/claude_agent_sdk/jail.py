"""Starts the Claude Code CLI under bubblewrap, so that a shell sees no more than the file tools."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from plurai_observability.integrations.claude_agent_sdk.folders import View
from plurai_observability.mocks.session import HarnessFault

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/run/systemd/resolve")
_CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE")
_OPT_OUT = "Or pass sandbox=False, and accept that the agent can read the bench."


def jailed_program(sdk: Any, options: Any, view: View, stand_ins: Path | None, tool: str) -> Path:
    """A script to give the SDK as `cli_path`. The network is left as it is."""
    if (bubblewrap := shutil.which("bwrap")) is None:
        raise HarnessFault(
            f"Granting {tool} needs Linux with bubblewrap. Install it, on Debian or Ubuntu with: "
            f"apt-get install bubblewrap. {_OPT_OUT}"
        )
    program = _find_cli(sdk, options)
    variables = os.environ | options.env
    needed: list[Any] = [*_SYSTEM, sys.prefix, sys.base_prefix, os.path.realpath(sys.base_prefix)]
    needed += [*variables.get("PATH", "").split(os.pathsep), *map(variables.get, _CERTIFICATES)]
    needed += [program.parent, stand_ins, *view.shown]
    shown = {Path(path) for path in needed if path and os.path.isabs(path) and os.path.exists(path)}
    command = [bubblewrap, "--unshare-all", "--share-net", "--die-with-parent", "--cap-drop", "ALL"]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", *_mounts(shown, view)]
    _try(command)
    # Outside the trial's folder, which the agent can write to.
    script = view.root.with_name(f"{view.root.name}-{os.urandom(4).hex()}")
    script.write_text(
        f'#!/bin/sh\nexec {shlex.join([*command, str(program)])} "$@"\n', encoding="utf-8"
    )
    script.chmod(0o700)
    return script


def _mounts(shown: set[Path], view: View) -> list[str]:
    mounts = {path: ["--ro-bind", str(path), str(path)] for path in shown - {Path("/")}}
    for path in shown:
        real = path.resolve()
        for folder in view.hidden:
            if folder.is_relative_to(real) and folder.exists():
                covered = path / folder.relative_to(real)
                cover = ["--tmpfs"] if folder.is_dir() else ["--ro-bind", os.devnull]
                mounts[covered] = [*cover, str(covered)]
    mounts[view.root] = ["--bind", str(view.root), str(view.root)]
    # Parents first, so that the nearest enclosing folder decides.
    return [word for path in sorted(mounts) for word in mounts[path]]


def _find_cli(sdk: Any, options: Any) -> Path:
    bundled = Path(sdk.__file__).with_name("_bundled") / "claude"
    found = shutil.which(options.cli_path or (bundled if bundled.exists() else "claude"))
    if found is None:
        raise HarnessFault(
            "The Claude Code CLI was not found. Correct cli_path, or install it with: "
            "npm install -g @anthropic-ai/claude-code"
        )
    return Path(found).resolve()


def _try(command: list[str]) -> None:
    """Otherwise a sandbox that cannot start would look like the agent's own crash."""
    done = subprocess.run([*command, "/bin/sh", "-c", ""], capture_output=True, text=True)
    if done.returncode:
        raise HarnessFault(
            f"bubblewrap does not work here: {done.stderr.strip()}. Allow user namespaces. "
            f"{_OPT_OUT}"
        )
