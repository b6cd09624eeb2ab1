import pytest

from plurai.observability import Recorder
from plurai.testing import MemorySink
from plurai_observability.bridge import deadlines
from plurai_observability.bridge.delivery import worker
from tests.sinks.fake_collector import FakeCollector
from tests.sinks.rig import PATIENCE


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(deadlines, "FIRST_BACKOFF", 0.002)
    monkeypatch.setattr(worker, "POLL_SECONDS", 0.02)


@pytest.fixture
def sink():
    return MemorySink()


@pytest.fixture
def recorder(sink):
    with Recorder(sink=sink) as recorder:
        yield recorder


@pytest.fixture
def sent(recorder, sink):
    """Gives the conversations that have reached the sink."""

    def sent():
        assert recorder.flush(PATIENCE)
        return sink.trials

    return sent


@pytest.fixture
def collector(monkeypatch):
    with FakeCollector() as collector:
        for name, value in collector.environment().items():
            monkeypatch.setenv(name, value)
        yield collector
