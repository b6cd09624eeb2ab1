"""Runs the extras' tests on the oldest libraries that pyproject.toml allows.

Arguments go to pytest.
"""

import sys

from environments import OLDEST

TESTS = [
    "tests/sinks/arize",
    "tests/sinks/braintrust_platform",
    "tests/sinks/langfuse_platform",
    "tests/sinks/langsmith_platform",
    "tests/sinks/test_otlp.py",
    "tests/environments/apps/test_mcp_apps.py",
    "tests/models/test_prices.py",
    "tests/simulation/backend/test_serving.py",
]
# The first is slow and shows nothing about an SDK. The second compares us with the newest SDK.
LEFT_OUT = "not 200_trials and not current_sdk"

if __name__ == "__main__":
    sys.exit(OLDEST.pytest(*TESTS, "-k", LEFT_OUT))
