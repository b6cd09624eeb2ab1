"""Installs Phoenix, MLflow and the Vercel AI SDK, once, and runs the tests marked `heavy`.

Arguments go to pytest.
"""

import sys

from environments import MAIN, MLFLOW, PHOENIX, install_node_packages

if __name__ == "__main__":
    PHOENIX.install()
    MLFLOW.install()
    install_node_packages("examples/vercel_ai")
    sys.exit(MAIN.pytest("-m", "heavy and not vendor"))
