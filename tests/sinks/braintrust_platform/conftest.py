import pytest

from tests.sinks.braintrust_platform.views import BraintrustPlatform
from tests.sinks.openapi import load_spec


@pytest.fixture
def platform(shared):
    with BraintrustPlatform(load_spec(shared / "platforms/braintrust.openapi.json")) as fake:
        yield fake
