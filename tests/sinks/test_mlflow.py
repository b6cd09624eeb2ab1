"""The OTLP sink against a real MLflow server, set up as docs/platforms/otlp.md says."""

import json
from pathlib import Path

import httpx2
import pytest

from plurai_observability.records.events import ModelCall
from plurai_observability.testing.samples import new_run_id, sample_trial, write_run
from tests.support import EXAMPLES
from tests.support.benches import plurai, run_bench
from tests.support.mlflow import MLFLOW_PYTHON, running_mlflow

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("mlflow")]


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    if not MLFLOW_PYTHON.exists():
        pytest.skip("needs MLflow in .venv-mlflow; scripts/test_heavy.py installs it")
    with (
        running_mlflow(tmp_path_factory.mktemp("mlflow")) as url,
        httpx2.Client(base_url=url, timeout=120) as client,
    ):
        yield client


def new_experiment(mlflow, monkeypatch, name):
    """Makes an experiment, and points the sink at it."""
    made = mlflow.post("/api/2.0/mlflow/experiments/create", json={"name": name})
    experiment_id = made.raise_for_status().json()["experiment_id"]
    monkeypatch.setenv("OTLP__ENABLED", "true")
    monkeypatch.setenv("OTLP__ENDPOINT", str(mlflow.base_url))
    monkeypatch.setenv("OTLP__HEADERS", f"x-mlflow-experiment-id={experiment_id}")
    return experiment_id


def traces_in(mlflow, experiment_id):
    place = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": experiment_id}}
    found = mlflow.post("/api/3.0/mlflow/traces/search", json={"locations": [place]})
    return found.raise_for_status().json().get("traces", [])


def test_a_failed_trial_is_an_error_and_a_second_experiment_gets_the_run(mlflow, monkeypatch):
    first = new_experiment(mlflow, monkeypatch, "first")
    chosen = ("--scenario-id", "gateway-timeout", "--scenario-id", "order-status")
    bug = {"SUPPORT_DESK_BUG": "1"}
    run = run_bench(EXAMPLES / "support_desk", *chosen, "--require-delivery", env=bug)
    assert run.code == 1, run.output
    states = {trace["trace_id"]: trace["state"] for trace in traces_in(mlflow, first)}
    assert states == {
        f"tr-{run.transcript('gateway-timeout')['trace_id']}": "ERROR",
        f"tr-{run.transcript('order-status')['trace_id']}": "OK",
    }

    second = new_experiment(mlflow, monkeypatch, "second")
    for _ in range(2):
        assert plurai("sync", run.folder).returncode == 0
        assert [len(traces_in(mlflow, each)) for each in (first, second)] == [2, 2]


def test_mlflow_shows_the_agents_tokens_its_spans_and_the_session(mlflow, monkeypatch):
    experiment = new_experiment(mlflow, monkeypatch, "tokens")
    trial = sample_trial(new_run_id())
    trial.result.support_calls = [ModelCall(role="judge", model="gpt-4o", input_tokens=7000)]
    assert plurai("sync", write_run(Path("run"), [trial])).returncode == 0

    (trace,) = traces_in(mlflow, experiment)
    facts = trace["trace_metadata"]
    assert json.loads(facts["mlflow.trace.tokenUsage"])["total_tokens"] == 1050
    assert facts["mlflow.trace.session"] == trial.start.thread_id
    assert "Where is order o1?" in trace["request_preview"]
    whole = mlflow.get("/api/3.0/mlflow/traces/get", params={"trace_id": trace["trace_id"]})
    names = {span["name"] for span in whole.raise_for_status().json()["trace"]["spans"]}
    assert {"execute_tool get_order", "chat gpt-4o", "judge: gpt-4o"} <= names
