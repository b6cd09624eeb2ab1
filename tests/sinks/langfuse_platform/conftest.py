import pytest

from tests.sinks.langfuse_platform.fake import V3, V4
from tests.sinks.langfuse_platform.views import LangfusePlatform


@pytest.fixture(params=[V4, V3])
def version(request):
    """A test that concerns other generations parametrizes this itself."""
    return request.param


@pytest.fixture
def platform(shared, version):
    with LangfusePlatform(shared, version) as langfuse:
        yield langfuse
