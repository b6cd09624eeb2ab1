import pytest

from tests.sinks.rig import Rig


@pytest.fixture
def rig(platform, monkeypatch):
    rig = Rig(platform, monkeypatch)
    yield rig
    rig.close()


@pytest.fixture
def sink(rig):
    return rig.sink()


@pytest.fixture
def read_back(rig):
    """Every span, since some platforms give a trace an id of their own."""
    return lambda trace_id: rig.platform.spans()
