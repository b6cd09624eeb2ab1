from tests.sinks import suite


class TestLangSmith(suite.SinkSuite):
    pass
