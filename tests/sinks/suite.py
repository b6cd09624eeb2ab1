"""The tests that every built-in sink passes.

A platform's test module defines a `platform` fixture that yields a `Platform`, and subclasses
`suite.SinkSuite` as `Test…`. One with no datasets subclasses `suite.TraceSuite`.
"""

from plurai.testing import SinkConformance
from tests.sinks.suite_content import ContentTests
from tests.sinks.suite_datasets import DatasetTests
from tests.sinks.suite_failures import FailureTests
from tests.sinks.suite_reading import ReadingTests


class TraceSuite(SinkConformance, ContentTests, FailureTests):
    pass


class SinkSuite(TraceSuite, DatasetTests, ReadingTests):
    pass
