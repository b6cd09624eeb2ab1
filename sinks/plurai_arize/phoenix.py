"""Phoenix: spans over OTLP, and everything else through its own client."""

import sys
from collections.abc import Sequence
from typing import Any

import httpx
from phoenix.client import Client

from plurai_arize.config import ArizeSinkConfig
from plurai_arize.openinference import outcome, to_otlp
from plurai_observability.bridge import (
    Experiment,
    HttpClient,
    Item,
    Score,
    SendError,
    Span,
    Trace,
    request_timeout,
    send_in_parts,
    send_otlp,
    stable_id,
)

_EXPERIMENT_KEY = "plurai_id"
_JOINED = "joined_experiment"
_OLDEST_SERVER = 15


class Phoenix:
    def __init__(self, config: ArizeSinkConfig, http: HttpClient) -> None:
        self._url, self._project, self._otlp = config.endpoint, config.project, http
        key = config.api_key and config.api_key.get_secret_value()
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        # With a connection of ours, the client reads neither the environment nor .env.phoenix.
        self._http = httpx.Client(
            base_url=self._url,
            headers=self._headers,
            event_hooks={"request": [_set_timeout], "response": [_require_an_answer]},
        )
        self._client = Client(http_client=self._http)
        self._is_recent = False

    def send_spans(self, spans: Sequence[Span]) -> None:
        send_otlp(
            self._otlp,
            f"{self._url}/v1/traces",
            map(to_otlp, spans),
            resource={"openinference.project.name": self._project},
            headers=self._headers,
        )

    def stored_span_ids(self, traces: Sequence[Trace]) -> list[str]:
        return [span["context"]["span_id"] for span in self._spans([each.id for each in traces])]

    def fetch_trace(self, trace_id: str) -> list[dict[str, Any]]:
        return self._spans([trace_id])

    def send_scores(self, traces: Sequence[Trace]) -> None:
        if scored := [trace for trace in traces if trace.scores]:
            self._annotate(scored)
        for trace in traces:
            experiment = trace.experiment
            # Each trace takes several requests, so a failure must not undo the earlier ones.
            if experiment and trace.item and trace.state.get(_JOINED) != experiment["id"]:
                example_id = experiment["examples"][trace.item.id]
                self._evaluate(trace, self._log_run(trace, experiment["id"], example_id))
                trace.state[_JOINED] = experiment["id"]

    def trace_url(self, trace: Trace) -> str:
        return f"{self._url}/redirects/traces/{trace.id}"

    def sync_experiment(self, experiment: Experiment) -> str:
        """Never trusts `state`: Phoenix's ids are row numbers, which a new database uses again."""
        item_ids = sorted(item.id for item in experiment.items)
        # An experiment's examples and repetitions are fixed, and so is the trace of each run.
        key = stable_id(experiment.name, self._project, item_ids, experiment.trials)
        self._require_a_recent_server()
        others = self._experiments(experiment.dataset)
        found = next((e for e in others if e["metadata"].get(_EXPERIMENT_KEY) == key), None)
        found = found or self._create(experiment, key, {other["name"] for other in others})
        dataset = self._client.datasets.get_dataset(
            dataset={"id": found["dataset_id"]}, version_id=found["dataset_version_id"]
        )
        rows = {example["id"]: example["node_id"] for example in dataset.examples}
        examples = {item.id: rows[_example_id(item)] for item in experiment.items}
        experiment.state.update(id=found["id"], examples=examples)
        return f"{self._url}/datasets/{found['dataset_id']}/compare?experimentId={found['id']}"

    def probe(self) -> None:
        self._project_id()
        self._require_a_recent_server()
        self.send_spans([])

    def close(self) -> None:
        self._http.close()

    def _require_a_recent_server(self) -> None:
        """Older ones drop the ids of examples, or cannot read spans back by trace."""
        if not self._is_recent:
            version = self._http.get("arize_phoenix_version").text.strip()
            major = version.partition(".")[0]
            if major.isdecimal() and int(major) < _OLDEST_SERVER:
                reason = f"the server is Phoenix {version}. Upgrade it to {_OLDEST_SERVER} or later"
                raise SendError(reason, "refused")
            self._is_recent = True

    def _spans(self, trace_ids: list[str]) -> list[dict[str, Any]]:
        # By id, because a project's name may hold characters that Phoenix's routes cannot.
        if not (project_id := self._project_id()):
            return []
        self._require_a_recent_server()
        spans = self._client.spans.get_spans(
            project_identifier=project_id, trace_ids=trace_ids, limit=sys.maxsize
        )
        return [dict(span) for span in spans]

    def _project_id(self) -> str | None:
        projects = self._client.projects.list(name_contains=self._project)
        return next((each["id"] for each in projects if each["name"] == self._project), None)

    def _annotate(self, traces: Sequence[Trace]) -> None:
        annotations: list[Any] = [
            {
                "span_id": trace.root.id,
                # Phoenix keeps that name for people's notes.
                "name": "note (eval)" if score.name == "note" else score.name,
                "annotator_kind": "CODE",
                "result": _result(score),
            }
            for trace in traces
            for score in trace.scores
        ]
        try:
            self._client.spans.log_span_annotations(span_annotations=annotations, sync=True)
        except SendError as error:
            if error.status != 404:
                raise
            # They were read back, so one has been deleted since, or the database is a new one.
            stored = set(self.stored_span_ids(traces))
            for trace in (trace for trace in traces if trace.root.id not in stored):
                trace.state.pop(_JOINED, None)
                self.send_spans(trace.spans)
            reason = "Phoenix no longer has a trace, so it was sent again"
            raise SendError(reason, "not_ready", retry_after=2) from error

    def _log_run(self, trace: Trace, experiment_id: str, example_id: str) -> str:
        root = trace.root
        try:
            return self._client.experiments.log_run(
                experiment_id=experiment_id,
                dataset_example_id=example_id,
                repetition_number=trace.trial,
                trace_id=trace.id,
                output=outcome(root),
                error=root.error and f"{trace.status}: {root.error}",
                start_time=root.started_at,
                end_time=root.ended_at,
            )["id"]
        except SendError as error:
            if error.kind != "duplicate":
                raise
        # The client has no call for this alone. Without a limit, one page holds every run.
        runs = self._http.get(f"v1/experiments/{experiment_id}/runs").json()["data"]
        ids = {(run["dataset_example_id"], run["repetition_number"]): run["id"] for run in runs}
        return str(ids[example_id, trace.trial])

    def _evaluate(self, trace: Trace, run_id: str) -> None:
        for score in trace.scores:
            self._client.experiments.log_evaluation(
                experiment_run_id=run_id,
                name=score.name,
                start_time=trace.root.ended_at,
                **_result(score),
            )

    def _experiments(self, dataset: str) -> list[Any]:
        named = self._http.get("v1/datasets", params={"name": dataset}).json()["data"]
        return self._client.experiments.list(dataset_id=named[0]["id"]) if named else []

    def _create(self, experiment: Experiment, key: str, taken: set[str]) -> Any:
        dataset_ids = []

        def add(examples: Sequence[dict[str, Any]]) -> None:
            # A bare name could be mistaken for an id.
            named = {"name": experiment.dataset}
            added = self._client.datasets.add_examples_to_dataset(dataset=named, examples=examples)
            dataset_ids.append(added.id)

        send_in_parts([_example(item) for item in experiment.items], add)
        names = (experiment.name, *(f"{experiment.name} ({n + 2})" for n in range(len(taken))))
        return self._client.experiments.create(
            dataset_id=dataset_ids[0],
            experiment_name=next(name for name in names if name not in taken),
            experiment_description=experiment.metadata.get("agent_version"),
            experiment_metadata=experiment.metadata
            | {"project": self._project, _EXPERIMENT_KEY: key},
            repetitions=experiment.trials,
        )


def _example(item: Item) -> dict[str, Any]:
    content = {"input": item.input, "output": item.expected, "metadata": item.metadata}
    return {"id": _example_id(item)} | content


def _example_id(item: Item) -> str:
    """Phoenix labels each row of an experiment with it."""
    # Phoenix would read the text before base64's padding as one of its own ids.
    return f"{item.scenario_id[:60].replace('=', '_')} · {item.id[:12]}".strip()


def _result(score: Score) -> dict[str, Any]:
    result = {"score": score.value, "label": score.label, "explanation": score.comment or None}
    return {name: value for name, value in result.items() if value is not None}


def _set_timeout(request: httpx.Request) -> None:
    """Several of the client's methods take no timeout, and others make many requests with one."""
    request.extensions["timeout"] = httpx.Timeout(request_timeout()).as_dict()


def _require_an_answer(response: httpx.Response) -> None:
    response.read()
    if not response.is_success:
        raise SendError.from_status(response.status_code, response.text, response.headers)
    if "html" in response.headers.get("content-type", ""):
        raise SendError.from_status(response.status_code, "a web page, not Phoenix's API")
