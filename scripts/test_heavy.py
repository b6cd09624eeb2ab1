"""Installs the Phoenix and MLflow servers, once, and runs the tests that are marked `heavy`.

Arguments go to pytest.
"""

import sys

from environments import MAIN, MLFLOW, PHOENIX

if __name__ == "__main__":
    PHOENIX.install()
    MLFLOW.install()
    sys.exit(MAIN.pytest("-m", "heavy and not vendor"))
