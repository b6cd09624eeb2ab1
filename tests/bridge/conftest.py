import pytest

from plurai_observability.bridge import deadlines
from plurai_observability.bridge.delivery import worker


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(deadlines, "FIRST_BACKOFF", 0.002)
    monkeypatch.setattr(worker, "POLL_SECONDS", 0.02)
