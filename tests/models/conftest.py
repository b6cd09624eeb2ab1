import contextlib

import pytest

from plurai_observability.models import failures
from tests.support.model_server import ModelServer


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(failures, "FIRST_WAIT", 0.001)


@pytest.fixture
def serve(monkeypatch):
    """Starts a scripted model and makes it the simulator's, and so the judge's."""
    with contextlib.ExitStack() as servers:

        def start(script):
            server = servers.enter_context(ModelServer(script))
            monkeypatch.setenv("SIMULATOR__MODEL", "openai/gpt-4o-mini")
            monkeypatch.setenv("SIMULATOR__BASE_URL", server.url)
            return server

        yield start
