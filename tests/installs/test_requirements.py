"""The files in requirements/ agree with pyproject.toml, and the scripts with the tree."""

import re
import runpy
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]
SOURCES = sorted((REPOSITORY / "requirements").glob("*.in"))


@pytest.fixture
def script(monkeypatch):
    """Gives the names that a script defines."""
    monkeypatch.syspath_prepend(REPOSITORY / "scripts")
    return lambda name: runpy.run_path(str(REPOSITORY / "scripts" / name))


def lines_of(path):
    lines = (line.partition("#")[0].strip() for line in path.read_text("utf-8").splitlines())
    return list(filter(None, lines))


def pins_of(name):
    pins = (line.split("==") for line in lines_of(REPOSITORY / "requirements" / name))
    return {canonicalize_name(name): version for name, version in pins}


def ours(source, script):
    """The package's own requirements, with the extras that `source` asks for."""
    extras = re.search(r"^-e \.\[(.*)\]", source.read_text("utf-8"), re.MULTILINE)[1]
    return script("check_resolves.py")["requirements_of"](extras.split(","))


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_the_pins_meet_every_requirement(source, script):
    pins = pins_of(f"{source.stem}.txt")
    lines = ours(source, script) + [line for line in lines_of(source) if line[0] != "-"]
    unmet = [
        str(wanted)
        for wanted in map(Requirement, lines)
        if (version := pins.get(canonicalize_name(wanted.name))) is None
        or not wanted.specifier.contains(version, prereleases=True)
    ]
    assert not unmet, "Run python3 scripts/pin.py"


def test_the_oldest_environment_holds_each_lower_bound(script):
    source = REPOSITORY / "requirements/oldest.in"
    assert {line.replace(">=", "==") for line in ours(source, script)} <= set(lines_of(source))


def test_no_library_of_the_agents_is_capped_or_brought_in(script):
    extras = PROJECT["optional-dependencies"].keys() - {"any-llm"}
    wanted = list(map(Requirement, script("check_resolves.py")["requirements_of"](extras)))
    assert {each.operator for line in wanted for each in line.specifier} == {">="}
    assert not {line.name for line in wanted} & {"any-llm-sdk", "anthropic", "openai"}


def test_each_environment_has_exact_versions_and_no_addresses(script):
    for environment in script("environments.py")["ALL"]:
        path = REPOSITORY / "requirements" / environment.pins
        assert pins_of(path.name)
        assert "://" not in path.read_text("utf-8")


def test_the_tests_that_scripts_name_exist():
    for path in (REPOSITORY / "scripts").glob("*.py"):
        named = re.findall(r'"(tests/[\w/.]+)"', path.read_text("utf-8"))
        assert not [name for name in named if not (REPOSITORY / name).exists()], path.name
