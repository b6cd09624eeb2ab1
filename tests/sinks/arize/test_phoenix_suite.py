"""The tests of every sink, against the real Phoenix."""

import pytest

from tests.sinks import suite

pytestmark = pytest.mark.xdist_group("phoenix")


class TestPhoenix(suite.SinkSuite):
    pass
