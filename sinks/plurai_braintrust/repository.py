"""The git commit that is checked out, by which Braintrust chooses an experiment's baseline."""

import subprocess

from plurai_braintrust.rows import Json

_SECONDS = 5


def repo_info() -> Json | None:
    """None outside a repository. No author, message or diff is sent."""
    if not (head := _git("show", "--no-patch", "--no-show-signature", "--format=%H %cI")):
        return None
    commit, _, commit_time = head.partition(" ")
    changes = _git("status", "--porcelain", "--untracked-files=no")
    return {
        "commit": commit,
        "commit_time": commit_time,
        "branch": _git("branch", "--show-current") or None,
        "dirty": None if changes is None else bool(changes),
    }


def _git(*arguments: str) -> str | None:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()
