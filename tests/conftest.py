"""Keeps every test offline and away from the developer's own settings."""

import os
import re
import tempfile
from pathlib import Path

import pytest

from tests.support import REPOSITORY
from tests.support.offline import sitecustomize as offline

pytest.register_assert_rewrite(
    "tests.sinks.rig",
    "tests.sinks.suite_content",
    "tests.sinks.suite_datasets",
    "tests.sinks.suite_failures",
)

pytest_plugins = ["tests.support.fixtures"]

LIVE = os.environ.get("PLURAI_LIVE_TESTS") == "1"
_SETTINGS = re.compile(
    r"(LANGSMITH|LANGCHAIN|LANGFUSE|ARIZE|PHOENIX|BRAINTRUST|OTLP|OTEL|SIMULATOR|JUDGE|BACKEND"
    r"|OPENAI|ANTHROPIC|GOOGLE|GEMINI)_.*|PLURAI__.*|(HTTPS?|ALL)_PROXY|FORCE_COLOR",
    re.IGNORECASE,
)
_connection_log = pytest.StashKey[Path]()


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory(prefix="plurai-tests-")
    config.add_cleanup(folder.cleanup)
    log = config.stash[_connection_log] = Path(folder.name, "connections.log")
    log.touch()
    # Hundreds of child processes would otherwise compile the package anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if LIVE:
        return
    for name in [name for name in os.environ if _SETTINGS.fullmatch(name)]:
        del os.environ[name]
    os.environ[offline.LOG_VARIABLE] = str(log)
    os.environ["PYTHONPATH"] = str(Path(offline.__file__).parent)
    offline.install(log)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("live") and not LIVE:
            item.add_marker(pytest.mark.skip(reason="needs an account; set PLURAI_LIVE_TESTS=1"))
        elif LIVE and not item.get_closest_marker("live"):
            item.add_marker(pytest.mark.skip(reason="runs only without PLURAI_LIVE_TESTS"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("live"):
        report.outcome = "failed"
        report.longrepr = f"Only live-account tests may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def connection_log(request, tmp_path, monkeypatch):
    """Runs the test in an empty folder, and fails it if anything tried to leave loopback."""
    monkeypatch.chdir(tmp_path)
    log = request.config.stash[_connection_log]
    yield log
    attempts = log.read_text(encoding="utf-8")
    log.write_text("")
    assert not attempts, f"Connections beyond loopback were attempted:\n{attempts}"


@pytest.fixture(scope="session")
def shared():
    """The public data and platform specifications that sit beside the checkout."""
    folder = REPOSITORY.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the public test data in ../shared")
    return folder
