"""Fixtures that tests in several folders use. `tests/conftest.py` loads this as a plugin."""

import contextlib
import sys
from pathlib import Path

import pytest

import plurai
from plurai_observability.mocks import context
from plurai_observability.mocks.registry import Registry, registry
from plurai_observability.mocks.session import active
from plurai_observability.models import failures
from tests.support.model_server import ModelServer

ORDERS = {
    "o1": {"_entity_type": "order", "status": "shipped", "total": 40},
    "o2": {"_entity_type": "order", "status": "open", "total": 15},
}


@pytest.fixture
def unconfigured(monkeypatch):
    """This process as it is before any harness has run in it."""
    for name, value in vars(Registry()).items():
        monkeypatch.setattr(registry, name, value)
    monkeypatch.setattr(context, "_hosted", None)
    monkeypatch.setattr(context, "_client", None)
    monkeypatch.setattr(active, "in_process", None)
    token = active.in_context.set(None)
    yield
    active.in_context.reset(token)
    if context._hosted:
        context._hosted.stop()


@pytest.fixture
def session(unconfigured):
    plurai.configure(mode="local")
    plurai.start_session("s1", {"entities": ORDERS}, {"customer_id": "c1"})
    return active.session()


@pytest.fixture
def install_sink(monkeypatch):
    """Registers an entry point as an installed distribution does."""

    def install(name, target, source=None):
        site = Path("site").resolve()
        info = site / f"{name}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[plurai_observability.sinks]\n{name} = {target}\n")
        modules.append(target.partition(":")[0])
        if source is not None:
            (site / f"{modules[-1]}.py").write_text(source)
        monkeypatch.syspath_prepend(site)

    modules = []
    yield install
    for module in modules:
        sys.modules.pop(module, None)


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(failures, "FIRST_WAIT", 0.001)


@pytest.fixture
def serve(monkeypatch, short_waits):
    """Starts a scripted model and makes it the simulator's, and so the judge's.

    In this process the judge is spared its test, unless `test_judge` is set.
    """

    async def fit(caller):
        return None

    with contextlib.ExitStack() as servers:

        def start(script, test_judge=False):
            if not test_judge:
                monkeypatch.setattr("plurai_observability.evals.judge.why_unfit", fit)
            server = servers.enter_context(ModelServer(script))
            monkeypatch.setenv("SIMULATOR__MODEL", "openai/gpt-4o-mini")
            monkeypatch.setenv("SIMULATOR__BASE_URL", server.url)
            return server

        yield start
