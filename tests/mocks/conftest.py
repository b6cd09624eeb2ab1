import pytest


@pytest.fixture(autouse=True)
def fresh_process(unconfigured):
    """These tests register mocks in the test process itself."""
