from tests.sinks import suite


class TestBraintrust(suite.SinkSuite):
    pass
