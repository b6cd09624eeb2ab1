"""Checks that the last commit installs and works, each time in a new environment.

Needs git, a package index, and ../shared for the sinks' fakes.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from environments import ROOT, uv

MAX_BASE_MEGABYTES = 40
TEST_TOOLS = ["pytest", "pytest-timeout", "pytest-xdist", "jsonschema"]
# These need no extra and no agent framework.
CORE_TESTS = [
    "tests/simulation/files",
    "tests/properties",
    "tests/evals/test_checks.py",
    "tests/evals/test_judge.py",
    "tests/evals/test_python.py",
    "tests/bridge/test_delivery.py",
    "tests/bridge/test_span_tree.py",
    "tests/cli/test_run.py",
    "tests/reports/test_compare.py",
    "tests/mocks/test_service.py",
    "tests/examples/test_support_desk.py",
]
_SINK_TESTS = ["-k", "(is_a_tree or four_trials or refused_key or read) and not current_sdk"]
TESTS_BY_EXTRA = {
    "langsmith": ["tests/sinks/langsmith_platform", *_SINK_TESTS],
    "langfuse": ["tests/sinks/langfuse_platform", *_SINK_TESTS],
    "arize": ["tests/sinks/arize/test_ax.py", "tests/sinks/arize/test_phoenix.py", *_SINK_TESTS],
    "braintrust": ["tests/sinks/braintrust_platform", *_SINK_TESTS],
    "otlp": ["tests/sinks/test_otlp.py", *_SINK_TESTS],
    "models": ["tests/models/test_prices.py", "tests/models/test_cache.py"],
    "server": ["tests/simulation/backend/test_serving.py"],
    "any-llm": ["tests/models/test_clients.py", "-k", "past_the_limit"],
    "apps": ["tests/environments/apps/test_mcp_apps.py"],
    "files": ["tests/harness/turns/test_file_row.py"],
    "dask": ["tests/api/test_dask.py", "-k", "verdicts_equal"],
}
IMPORT_PUBLIC_NAMES = """
from plurai import *
from plurai.observability import *
from plurai.orchestrator import *
from plurai.testing import *
from plural import *
from plurai_observability import *
from plurai_observability.bridge import *
"""


class CheckFailed(Exception):
    pass


def run(*command: object, cwd: Path, expect: int = 0, **variables: str) -> str:
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    if done.returncode != expect:
        raise CheckFailed(f"{command} exited with {done.returncode}:\n{done.stdout[-6000:]}")
    return done.stdout


class Release:
    """A clone of the last commit, and what it builds."""

    def __init__(self, folder: Path, python: str) -> None:
        self.folder, self.clone = folder, folder / "clone"
        run("git", "clone", "--quiet", ROOT, self.clone, cwd=folder)
        run(uv(), "build", "--python", python, "--out-dir", "dist", self.clone, cwd=folder)
        (self.wheel,) = folder.glob("dist/*.whl")
        (self.sdist,) = folder.glob("dist/*.tar.gz")
        self.settings = tomllib.loads((self.clone / "pyproject.toml").read_text("utf-8"))
        # The tests without the source beside them, so that they meet the installed package.
        self.suite = folder / "suite"
        source = shutil.ignore_patterns(".git", "plurai_observability", "facades")
        shutil.copytree(self.clone, self.suite, ignore=source)
        (folder / "shared").symlink_to(ROOT.parent / "shared")

    def lower_bounds(self, *extras: str) -> list[str]:
        """The lower bounds of these extras, or with none of the base install, as exact versions."""
        project = self.settings["project"]
        groups = [project["optional-dependencies"][extra] for extra in extras]
        wanted = [line for group in groups or [project["dependencies"]] for line in group]
        return [line.replace(">=", "==") for line in wanted if not line.startswith(project["name"])]


class Environment:
    """A new environment, in place of the last check's. Its path has a space, as many do."""

    def __init__(self, release: Release, python: str, *, with_pip: bool = False) -> None:
        self._release, self._with_pip = release, with_pip
        self.home = release.folder / "a user"
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir()
        self._scripts = self.home / "env" / ("Scripts" if os.name == "nt" else "bin")
        self.python = self._scripts / "python"
        run(python, "-m", "venv", *([] if with_pip else ["--without-pip"]), "env", cwd=self.home)

    def install(self, *requirements: object) -> None:
        pip = [self.python, "-m", "pip", "install", "--no-compile"]
        by_uv = [uv(), "pip", "install", "--python", self.home / "env"]
        run(*(pip if self._with_pip else by_uv), *requirements, cwd=self.home)

    def plurai(self, *arguments: str, expect: int = 0, **variables: str) -> str:
        return run(self._scripts / "plurai", *arguments, cwd=self.home, expect=expect, **variables)

    def play_a_new_bench(self) -> None:
        self.plurai("init", "my bench")
        self.plurai("run", "my bench", "--out", "my run")
        self.plurai("report", "my run")

    def test(self, selection: list[str]) -> str:
        """pytest's last line. Under CI, a test that skips fails."""
        self.install(*TEST_TOOLS)
        pytest = [self.python, "-m", "pytest", "-q", "--tb=short", *selection]
        return run(*pytest, cwd=self._release.suite, CI="true").splitlines()[-1]


def check_contents(release: Release, python: str) -> str:
    tracked = run("git", "ls-files", cwd=release.clone).splitlines()
    packages = release.settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    expected = {f"{Path(package).name}/py.typed" for package in packages} | {
        Path(package).name + name.removeprefix(package)
        for package in packages
        for name in tracked
        if name.startswith(f"{package}/")
    }
    with zipfile.ZipFile(release.wheel) as wheel, tarfile.open(release.sdist) as sdist:
        in_wheel = {name for name in wheel.namelist() if ".dist-info/" not in name}
        in_sdist = {name.partition("/")[2] for name in sdist.getnames()}
    if wrong := (in_wheel ^ expected) | (in_sdist - {*tracked, "PKG-INFO"}):
        raise CheckFailed(f"Missing or stray files: {sorted(wrong)}")
    return f"{len(in_wheel)} files in the wheel, {len(in_sdist)} in the sdist"


def check_source(kind: str, release: Release, python: str) -> str:
    sources = {"wheel": release.wheel, "sdist": release.sdist}
    environment = Environment(release, python, with_pip=True)
    environment.install(sources.get(kind, f"git+{release.clone.as_uri()}"))
    environment.play_a_new_bench()
    if kind == "wheel":
        _follow_install_advice(environment)
    return "installed by pip; init, run and report work"


def check_base(release: Release, python: str) -> str:
    environment = Environment(release, python)
    environment.install(release.wheel)
    (site,) = environment.home.glob("env/**/site-packages")
    size = sum(file.stat().st_size for file in site.rglob("*") if file.suffix != ".pyc") / 1e6
    if size >= MAX_BASE_MEGABYTES:
        raise CheckFailed(f"The base install takes {size:.1f} MB.")
    run(environment.python, "-c", IMPORT_PUBLIC_NAMES, cwd=environment.home)
    environment.play_a_new_bench()
    _follow_install_advice(environment)
    return f"{run(python, '-V', cwd=ROOT).strip()}, {size:.1f} MB"


def _follow_install_advice(environment: Environment) -> None:
    # Nothing listens there, so a working sink ends with undelivered trials.
    sink = {"OTLP__ENABLED": "true", "OTLP__ENDPOINT": "http://127.0.0.1:1"}
    sync = partial(environment.plurai, "sync", "my run", "--timeout", "1", **sink)
    advice = sync(expect=2)
    if not (command := re.search("from any folder: (.*)", advice)):
        raise CheckFailed(f"No install command in: {advice}")
    subprocess.run(command[1], shell=True, cwd=environment.home, capture_output=True)
    sync(expect=4)


def check_core(release: Release, python: str, *, lowest: bool = False) -> str:
    environment = Environment(release, python)
    environment.install(release.wheel, *(release.lower_bounds() if lowest else []))
    environment.play_a_new_bench()
    return f"{run(python, '-V', cwd=ROOT).strip()}, {environment.test(CORE_TESTS)}"


def check_extra(extra: str, release: Release, python: str, *, lowest: bool = False) -> str:
    environment = Environment(release, python)
    bounds = release.lower_bounds(extra) if lowest else []
    environment.install(f"{release.wheel}[{extra}]", *bounds)
    return environment.test(TESTS_BY_EXTRA[extra])


def plan(pythons: list[str]) -> list[tuple[str, Callable[[Release, str], str], str]]:
    oldest, newest = pythons[0], pythons[-1]
    return [
        ("contents", check_contents, oldest),
        *((kind, partial(check_source, kind), oldest) for kind in ("wheel", "sdist", "git")),
        *(("base", check_base, python) for python in pythons),
        ("core", check_core, newest),
        ("lowest-core", partial(check_core, lowest=True), oldest),
        *((extra, partial(check_extra, extra), newest) for extra in TESTS_BY_EXTRA),
        *(
            (f"lowest-{extra}", partial(check_extra, extra, lowest=True), oldest)
            for extra in TESTS_BY_EXTRA
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", help="interpreters, from the oldest to the newest")
    parser.add_argument("--only", default=".*", help="a regular expression for the checks' names")
    arguments = parser.parse_args()
    pythons = [shutil.which(python) for python in arguments.pythons or [sys.executable]]
    if None in pythons:
        parser.error("one of the interpreters was not found")
    pythons = [os.path.abspath(python) for python in pythons]
    if not (checks := [each for each in plan(pythons) if re.fullmatch(arguments.only, each[0])]):
        parser.error("--only matches no check")
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV"):
        os.environ.pop(name, None)
    # The install command that we advise is run as it is printed, and may begin with `uv`.
    os.environ["PATH"] += os.pathsep + str(uv().parent)
    failures = 0
    with tempfile.TemporaryDirectory(prefix="plurai-installs-") as folder:
        release = Release(Path(folder), pythons[0])
        for name, check, python in checks:
            try:
                print(f"ok      {name}: {check(release, python)}", flush=True)
            except CheckFailed as failure:
                failures += 1
                print(f"FAILED  {name}: {failure}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
