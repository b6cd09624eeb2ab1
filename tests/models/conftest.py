import pytest


@pytest.fixture(autouse=True)
def quick_retries(short_waits):
    """These tests make the model layer retry."""
