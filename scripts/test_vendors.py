"""Installs the vendors' coding agents, once, and runs their tests. Arguments go to pytest.

The agents take about 900 MB. The tests need Linux and bubblewrap.
"""

import sys

from environments import MAIN, VENDORS

if __name__ == "__main__":
    VENDORS.install()
    sys.exit(MAIN.pytest("-m", "vendor", workers=2))
