"""The `docker` Runtime: a container for each trial, started with the Docker CLI."""

import asyncio
import csv
import io
import os
import shutil
import sys
from pathlib import Path

from plurai_observability.environments.runtimes import mounts
from plurai_observability.environments.runtimes.mounts import Exposure
from plurai_observability.environments.runtimes.spec import Runtime
from plurai_observability.util.errors import UsageError

# A packed Harness is bytecode, which only the same minor version can run.
PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_CLI_SECONDS = 60


def image_of(runtime: Runtime) -> str:
    return runtime.image or f"python:{PYTHON_VERSION}-slim"


async def require_docker(runtime: Runtime) -> None:
    if shutil.which("docker") is None:
        raise UsageError("The docker Runtime needs Docker, and there is no docker on PATH.")
    if problem := await _docker("version", "--format", "{{.Server.Version}}"):
        raise UsageError(f"The docker Runtime needs a running Docker engine. Start it. {problem}")
    if await _docker("image", "inspect", "--", image := image_of(runtime)):
        raise UsageError(f"Docker does not have the image {image}. Run: docker pull {image}")


def docker_command(runtime: Runtime, exposure: Exposure, container: str) -> list[str]:
    command = ["docker", "run", "--rm", "--interactive", "--init", "--pull", "never"]
    command += ["--name", container, "--log-driver", "none"]
    command += ["--cap-drop", "ALL", "--security-opt", "no-new-privileges"]
    command += ["--network", "none"] * (runtime.network != "open")
    if sys.platform != "win32":
        # The owner of the files that are mounted, and of the proxy's socket.
        command += ["--user", f"{os.getuid()}:{os.getgid()}"]
    if runtime.read_only_root:
        command += ["--read-only", "--tmpfs", f"{mounts.WORKSPACE}:ro"]
    else:
        command += ["--tmpfs", f"{mounts.WORKSPACE}:exec,mode=1777"]
    command += ["--tmpfs", "/tmp:exec,mode=1777", "--workdir", mounts.WORKSPACE]
    shown = mounts.our_packages()
    if exposure.proxy:
        shown[mounts.PROXY_SOCKET] = exposure.proxy
    if folder := exposure.folder:
        shown[str(folder)] = folder
    for inside, outside in shown.items():
        command += ["--mount", _mount("bind", inside, outside)]
    for hidden in exposure.hidden:
        if folder and hidden.is_relative_to(folder) and hidden.is_dir():
            command += ["--mount", _mount("tmpfs", str(hidden))]
    command += ["--env", f"PYTHONPATH={mounts.LIBRARY}", "--env", f"HOME={mounts.WORKSPACE}"]
    command += ["--entrypoint", f"python{PYTHON_VERSION}"]
    return [*command, "--", image_of(runtime), *mounts.entry_command(exposure)]


async def remove_container(container: str) -> None:
    """Stops the container, which would go on running after the CLI's process has ended."""
    await _docker("rm", "--force", container)


def _mount(kind: str, target: str, source: Path | None = None) -> str:
    """Docker reads this flag as a line of CSV, so a comma in a path needs quotes."""
    fields = [f"type={kind}", f"target={target}", *[f"source={source}"] * bool(source), "readonly"]
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return line.getvalue()


async def _docker(*arguments: str) -> str | None:
    """Runs the Docker CLI. Returns what went wrong, or None if it succeeded."""
    quiet, pipe = asyncio.subprocess.DEVNULL, asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        "docker", *arguments, stdin=quiet, stdout=quiet, stderr=pipe, start_new_session=True
    )
    try:
        _, said = await asyncio.wait_for(process.communicate(), _CLI_SECONDS)
    except TimeoutError:
        process.kill()
        await process.wait()
        return f"Docker gave no answer in {_CLI_SECONDS} seconds."
    return f"Docker said: {said.decode(errors='replace').strip()}" if process.returncode else None
