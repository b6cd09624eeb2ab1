import pytest

pytest.register_assert_rewrite(
    "tests.sinks.rig",
    "tests.sinks.suite_content",
    "tests.sinks.suite_datasets",
    "tests.sinks.suite_failures",
)


@pytest.fixture
def rig(platform, monkeypatch):
    from tests.sinks.rig import Rig

    rig = Rig(platform, monkeypatch)
    yield rig
    rig.close()


@pytest.fixture
def sink(rig):
    return rig.sink()
