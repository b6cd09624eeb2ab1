import pytest

from tests.sinks.langsmith_platform.views import LangSmithPlatform
from tests.sinks.openapi import load_spec


@pytest.fixture
def platform(shared):
    with LangSmithPlatform(load_spec(shared / "platforms/langsmith.openapi.json")) as fake:
        yield fake
