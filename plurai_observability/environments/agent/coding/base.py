"""What all vendor Harnesses share."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from plurai_observability.environments.agent.coding.gateway import Gateway
from plurai_observability.environments.agent.harnesses import (
    Harness,
    HarnessResult,
    paragraphs,
    unavailable_notice,
)
from plurai_observability.environments.agent.views import AgentView, EnvironmentView, TaskView
from plurai_observability.environments.runtimes.mounts import WORKSPACE
from plurai_observability.mocks.errors import AgentFault
from plurai_observability.mocks.session import HarnessFault
from plurai_observability.util.errors import UsageError

Api = Literal["messages", "responses", "chat/completions"]
SERVER = "environment"
"""The MCP server's name, which the programs put before each action's."""
PROGRAM_TIMEOUT_SECONDS = 86_400
"""The value for the programs' own timeouts, so long that only the runner's ever apply."""

# No credential and no setting of the developer's own reaches the program, or its shell.
_INHERITED = ("PATH", "LANG", "LC_ALL", "TZ", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")
_PROXIES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
_RUN_ANYTHING = ("shell", "code_execution")
_WITHIN_THEIR_REACH = (*_RUN_ANYTHING, "file_read", "file_edit", "network_fetch")
_SHOWN_CHARACTERS = 1000
_SECONDS_TO_STOP = 2


@dataclass(kw_only=True)
class ProgramSettings:
    """What a vendor's program is told for one episode."""

    model: str
    instructions: str
    prompt: str
    denied: set[str]
    home: Path
    model_url: str
    """What goes before `/v1`."""
    actions_url: str


@dataclass(kw_only=True)
class ProgramInvocation:
    """How a vendor's program is started."""

    arguments: list[str]
    stdin: str = ""
    variables: dict[str, str] = field(default_factory=dict)


class VendorHarness(Harness):
    api: ClassVar[Api]
    provider: ClassVar[str]
    command: ClassVar[str]
    install: ClassVar[str]
    bundled: ClassVar[tuple[str, str] | None] = None
    """A Python package that ships the program, and its path in there."""
    tools: ClassVar[Mapping[str, tuple[str, ...]]]
    """The program's own tools, by the capability that they need."""
    sign_of_actions: ClassVar[str] = ""
    """Text in the first request that shows the model was offered the actions, if any does."""
    inseparable: ClassVar[Mapping[str, str]] = {}
    """A capability that can be switched off only along with another."""

    def __init__(self) -> None:
        self.program = self._find()

    def invocation(self, given: ProgramSettings) -> ProgramInvocation:
        """May write the program's settings to `given.home`."""
        raise NotImplementedError

    def response(self, output: str) -> str:
        """Raises AgentFault if the output reports a failure."""
        raise NotImplementedError

    def run(self, task: TaskView, agent: AgentView, environment: EnvironmentView) -> HarnessResult:
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
            Gateway(self.api, self.sign_of_actions, agent, environment) as gateway,
        ):
            given = ProgramSettings(
                model=str(agent.model).partition("/")[2],
                instructions=paragraphs(agent.instructions, unavailable_notice(environment)),
                prompt=paragraphs(task.instructions, task.observation),
                denied=set(environment._listing["removals"]),
                home=Path(home),
                model_url=gateway.url,
                actions_url=f"{gateway.url}/mcp",
            )
            code, output, log = self._run_program(self.invocation(given), given.home, gateway)
        print(log, end="", file=sys.stderr)
        if environment.done:
            return HarnessResult()
        said = (log.strip() or output.strip())[-_SHOWN_CHARACTERS:]
        if not gateway.began:
            raise HarnessFault(
                f"{self.name} did not get as far as calling its model with the Environment's "
                f"actions. Check its version, or install it with: {self.install}\n{said}"
            )
        response = self.response(output)
        if code:
            raise AgentFault(f"{self.name} exited with status {code}. {said}")
        return HarnessResult(response)

    def locate(self) -> str:
        """The program's path. It is looked up again in a container, which has its own copy."""
        found = self.program if self.program and os.path.exists(self.program) else self._find()
        if found is None:
            raise UsageError(
                f"The Harness {self.name!r} needs the program {self.command}, which is not on "
                f"PATH. Install it with: {self.install}"
            )
        return found

    def installation(self) -> Path | None:
        """The folder that a sandbox must show for the program to run."""
        if self.program is None:
            return None
        program = Path(self.program)
        modules = [folder for folder in program.parents if folder.name == "node_modules"]
        above = program.parent.parent
        is_whole = any((above / name).exists() for name in ("pyvenv.cfg", "codex-package.json"))
        return modules[-1] if modules else above if is_whole else program

    def unenforceable(self, denied: set[str], by_runtime: set[str]) -> Iterator[tuple[str, str]]:
        """Each denial that would not hold, with the granted capability that undoes it.

        A shell cannot undo a denial in `by_runtime`, because the Runtime itself enforces those.
        """
        granted = [name for name in self.capabilities if name not in denied]
        for name in (name for name in self.capabilities if name in denied):
            if (partner := self.inseparable.get(name, "")) in granted:
                yield name, partner
        for name in (name for name in _WITHIN_THEIR_REACH if name in denied - by_runtime):
            yield from ((name, other) for other in _RUN_ANYTHING if other in granted)

    def _find(self) -> str | None:
        folders = [os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)]
        found = shutil.which(self.command, path=os.pathsep.join(folders))
        if not found and self.bundled and (spec := importlib.util.find_spec(self.bundled[0])):
            found = spec.origin and shutil.which(Path(spec.origin).parent / self.bundled[1])
        return os.path.realpath(found) if found else None

    def _run_program(
        self, invocation: ProgramInvocation, home: Path, gateway: Gateway
    ) -> tuple[int, str, str]:
        work = Path(WORKSPACE) if os.getcwd() == WORKSPACE else home / "work"
        work.mkdir(exist_ok=True)
        variables = {k: v for k, v in os.environ.items() if k in (*_INHERITED, *_PROXIES)}
        variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1")
        (home / "tmp").mkdir()
        variables |= {"HOME": str(home), "TMPDIR": str(home / "tmp"), **invocation.variables}
        # Files, since a process that the program leaves running would hold a pipe open.
        stdin, stdout, stderr = (home / name for name in ("stdin", "stdout", "stderr"))
        stdin.write_text(invocation.stdin, encoding="utf-8")
        with stdin.open("rb") as given, stdout.open("w+b") as out, stderr.open("w+b") as log:
            command = [self.locate(), *invocation.arguments]
            try:
                process = subprocess.Popen(
                    command, cwd=work, env=variables, stdin=given, stdout=out, stderr=log
                )
            except (OSError, ValueError) as error:
                raise HarnessFault(f"{self.name} cannot be started: {error}.") from None
            _wait(process, gateway)
            out.seek(0)
            log.seek(0)
            output, said = (file.read().decode(errors="replace") for file in (out, log))
        return process.returncode, output, said


def _wait(process: "subprocess.Popen[bytes]", gateway: Gateway) -> None:
    """Waits until the program or the episode ends. SIGTERM lets it stop its own shells first."""
    while process.poll() is None and not gateway.over.wait(0.02):
        pass
    process.terminate()
    try:
        process.wait(_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
