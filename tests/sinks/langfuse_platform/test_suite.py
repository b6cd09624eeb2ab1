from tests.sinks import suite


class TestLangfuse(suite.SinkSuite):
    pass
