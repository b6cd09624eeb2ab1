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
