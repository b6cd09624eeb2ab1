import pytest

from tests.support.phoenix import PHOENIX_PYTHON, running_phoenix


@pytest.fixture(scope="session")
def phoenix_url(tmp_path_factory):
    if not PHOENIX_PYTHON.exists():
        pytest.skip("needs Phoenix in .venv-phoenix; scripts/test_heavy.py installs it")
    with running_phoenix(tmp_path_factory.mktemp("phoenix")) as url:
        yield url


@pytest.fixture
def platform(phoenix_url):
    """Real Phoenix. The tests of AX override it."""
    from tests.sinks.arize.real_phoenix import RealPhoenix

    with RealPhoenix(phoenix_url) as platform:
        yield platform
