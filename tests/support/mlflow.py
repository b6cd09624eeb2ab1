"""Starts the real MLflow server, from an environment of its own, on loopback only."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support import REPOSITORY
from tests.support.phoenix import free_ports, wait_until_healthy

MLFLOW_PYTHON = REPOSITORY / ".venv-mlflow/bin/python"
_OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "1",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


@contextmanager
def running_mlflow(folder):
    """Yields the base URL of a server that keeps its data and its log in `folder`."""
    (port,) = free_ports(1)
    url, log = f"http://127.0.0.1:{port}", Path(folder, "server.log")
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    options += ["--backend-store-uri", "sqlite:///mlflow.db"]
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [MLFLOW_PYTHON, "-m", "mlflow", "server", *options],
            cwd=folder,
            env=os.environ | _OFFLINE,
            stdout=output,
            stderr=output,
            # The command starts its web server as a child, which must end with it.
            start_new_session=True,
        ) as server,
    ):
        try:
            wait_until_healthy(server, f"{url}/health", log)
            yield url
        finally:
            os.killpg(server.pid, signal.SIGKILL)
