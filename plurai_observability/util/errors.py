"""The error for anything that the user must put right before a command can start."""

import os
import sys


class UsageError(ValueError):
    """A mistake in arguments, files or settings. The message names the cause and the remedy.

    The command line prints it without a traceback and exits with 2.
    """


def missing_extra(feature: str, extra: str) -> UsageError:
    message = (
        f"{feature} needs the '{extra}' extra. "
        f'In your clone of plurai-observability, install it with: pip install ".[{extra}]"'
    )
    if command := _install_command(extra):
        message += f"\nOr, from any folder: {command}"
    return UsageError(message)


def _install_command(extra: str) -> str | None:
    """Names the extra's libraries, because no index has this package under its own name."""
    import shlex
    from importlib import metadata

    try:
        installed = metadata.distribution("plurai-observability")
    except metadata.PackageNotFoundError:
        return None
    requirements = (line.partition(";") for line in installed.requires or ())
    libraries = [f'"{name}"' for name, _, marker in requirements if f"'{extra}'" in marker]
    if not libraries:
        return None
    if os.name == "nt":
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    else:
        python = shlex.quote(sys.executable)
    # An environment that uv made has no pip.
    by_uv = (installed.read_text("INSTALLER") or "").strip() == "uv"
    installer = f"uv pip install --python {python}" if by_uv else f"{python} -m pip install"
    return " ".join([installer, *libraries])
