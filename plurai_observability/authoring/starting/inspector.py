"""Has a child process import the agent, so that nothing it does can reach this one."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from pydantic import TypeAdapter

from plurai_observability.authoring.starting.agents import Agent, Target
from plurai_observability.integrations.vendor_tracing import SWITCHED_OFF
from plurai_observability.process.pool import IMPORT_SECONDS
from plurai_observability.records.redaction import Redactor
from plurai_observability.settings.settings import Settings
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_json

_SHOWN_LOG_CHARACTERS = 2000


def inspect_agent(spec: str, folder: Path) -> Agent:
    target = _locate(spec, folder.resolve())
    settings = Settings()
    private = settings.private_prefixes()
    environment = {k: v for k, v in os.environ.items() if not k.upper().startswith(private)}
    with tempfile.TemporaryDirectory(prefix="plurai-") as scratch:
        answer, log = Path(scratch, "answer.json"), Path(scratch, "log")
        ending = _probe([to_json(target), str(answer)], environment | SWITCHED_OFF, log)
        if answer.exists():
            found = json.loads(answer.read_bytes())
        else:
            found = {"problem": f"{ending}\n{log.read_text('utf-8', 'backslashreplace')}"}
    if "problem" in found:
        problem = Redactor(settings.secrets()).text(found["problem"]).strip()
        first, _, rest = problem.partition("\n")
        raise UsageError(f"--from {spec}: {first}\n{rest[-_SHOWN_LOG_CHARACTERS:]}".strip())
    agent = TypeAdapter(Agent).validate_python(found)
    agent.notes = list(map(Redactor(settings.secrets()).text, agent.notes))
    return agent


def _locate(spec: str, folder: Path) -> Target:
    """Takes `package.module:agent`, or `path/to/file.py:agent` as langgraph.json has it."""
    where, _, attribute = spec.strip().rpartition(":")
    if not where or "/" in attribute or "\\" in attribute:
        where, attribute = spec.strip(), ""
    project = Path.cwd()
    if where.endswith(".py"):
        if not os.path.isfile(where):
            raise UsageError(f"--from {spec}: there is no file {where}. Give its path from here.")
        file = Path(os.path.abspath(where))
        home = next(parent for parent in file.parents if not (parent / "__init__.py").is_file())
        where = ".".join(file.relative_to(home).with_suffix("").parts).removesuffix(".__init__")
        roots = [home, project]
    elif all(part.replace("-", "_").isidentifier() for part in where.split(".")):
        top = where.partition(".")[0]
        homes = (project, project / "src", folder, folder.parent)
        holding = (h for h in homes if (h / top).is_dir() or (h / f"{top}.py").is_file())
        roots = [next(holding, project), project]
    else:
        raise UsageError(
            f"--from {spec}: that names no module. Write package.module:agent, or file.py:agent."
        )
    return Target(module=where, attribute=attribute, roots=list(dict.fromkeys(map(str, roots))))


def _probe(arguments: list[str], environment: dict[str, str], log: Path) -> str:
    """Returns what to say if the child has left no answer."""
    with log.open("wb") as output:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.probe", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
        )
    try:
        code = child.wait(IMPORT_SECONDS)
    except subprocess.TimeoutExpired:
        return (
            f"the import did not finish in {IMPORT_SECONDS:g} seconds. Put what the module runs "
            'under if __name__ == "__main__".'
        )
    finally:
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.wait()
    return f"the process that imported it ended with code {code}. Fix this first:"
