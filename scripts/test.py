"""Installs what the tests need, once, and runs them. Arguments go to pytest.

The other scripts named test_*.py run the tests that need more than this one environment.
"""

import sys

from environments import MAIN

if __name__ == "__main__":
    sys.exit(MAIN.pytest())
