"""A scenario set as a Phoenix dataset, and a run as an experiment on it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any
from uuid import uuid4

from plurai_arize.openinference import outcome
from plurai_arize.phoenix_api import Json, PhoenixApi, score_fields
from plurai_observability.bridge import (
    Experiment,
    Item,
    Score,
    SendError,
    Trace,
    eval_names,
    send_in_parts,
    stable_id,
)

JOINED = "joined_experiment"
"""In a trace's state: the id of the experiment that has its run and all its evaluations."""
_KEY = "plurai_id"
_HOLDS_ITS_TRACES = "plurai_own_project"
_CHARTS_ON_SCREEN = 3


class PhoenixExperiments:
    """An experiment's traces go to its own project, which its Traces button opens.

    They go to `project` instead if the user `chose_project`, or if release 0.1 began there.
    """

    def __init__(self, api: PhoenixApi, project: str, *, chose_project: bool) -> None:
        self._api, self._project, self._chose_project = api, project, chose_project

    def sync(self, experiment: Experiment) -> Json:
        """Never trusts `state`: Phoenix's ids are row numbers, which a new database uses again."""
        api = self._api
        api.require_a_recent_server()
        item_ids = sorted(item.id for item in experiment.items)
        # An experiment's examples and repetitions are fixed, and so is the trace of each run.
        key = stable_id(experiment.name, self._project, item_ids, experiment.trials)
        dataset_id = api.dataset_id(experiment.dataset)
        others = list(api.rows(f"v1/datasets/{dataset_id}/experiments")) if dataset_id else []
        found = next((each for each in others if each["metadata"].get(_KEY) == key), None)
        found = found or self._create(experiment, dataset_id, key, {e["name"] for e in others})

        examples = api.examples(found["dataset_id"], version_id=found["dataset_version_id"])
        played = _played_examples(experiment.items, examples)
        experiment.state.update(
            id=found["id"],
            examples={item_id: example["node_id"] for item_id, example in played.items()},
        )
        if experiment.id_scheme > 1:
            holds_traces = found["metadata"].get(_HOLDS_ITS_TRACES)
            folded, moved = _chart_plan(experiment.items, played, examples)
            experiment.state.update(
                project=found["project_name"] if holds_traces else None,
                folded=folded,
                moved=moved,
            )
        if experiment.results:
            self._show_results(found, experiment.results)
        return found

    def add_run(self, trace: Trace) -> None:
        state = trace.experiment
        # Each trace takes several requests, so a failure must not repeat those of earlier ones.
        if not (state and trace.item) or trace.state.get(JOINED) == state["id"]:
            return
        run_id = self._log_run(trace, state["id"], state["examples"][trace.item.id])
        for score in _evaluations(trace, state.get("folded")):
            self._api.client.experiments.log_evaluation(
                experiment_run_id=run_id,
                name=f"test: {score.name}" if score.name in state.get("moved", ()) else score.name,
                start_time=trace.root.ended_at,
                **score_fields(score),
            )
        trace.state[JOINED] = state["id"]

    def _log_run(self, trace: Trace, experiment_id: str, example_id: str) -> str:
        root = trace.root
        try:
            return self._api.client.experiments.log_run(
                experiment_id=experiment_id,
                dataset_example_id=example_id,
                repetition_number=trace.trial,
                trace_id=trace.id,
                output=_output(trace),
                error=root.error and f"{trace.status}: {root.error}",
                start_time=root.started_at,
                end_time=root.started_at + timedelta(seconds=trace.agent_seconds),
            )["id"]
        except SendError as error:
            if error.kind != "duplicate":
                raise
        runs = self._api.rows(f"v1/experiments/{experiment_id}/runs", limit=200)
        ids = {(run["dataset_example_id"], run["repetition_number"]): run["id"] for run in runs}
        return str(ids[example_id, trace.trial])

    def _create(
        self, experiment: Experiment, dataset_id: str | None, key: str, taken: set[str]
    ) -> Json:
        dataset_id = self._write_examples(experiment, dataset_id)
        name = experiment.name
        if version := experiment.metadata.get("agent_version"):
            # First, because the comparison's columns cut a name short.
            name = f"{version} · {name}"
        names = (name, *(f"{name} ({n + 2})" for n in range(len(taken))))
        holds_traces = not self._chose_project and experiment.id_scheme > 1
        place = {_HOLDS_ITS_TRACES: True} if holds_traces else {"project": self._project}
        created = self._api.client.experiments.create(
            dataset_id=dataset_id,
            experiment_name=next(name for name in names if name not in taken),
            experiment_metadata=experiment.metadata | place | {_KEY: key},
            splits=self._split_for(experiment, dataset_id),
            repetitions=experiment.trials,
        )
        return dict(created)

    def _write_examples(self, experiment: Experiment, dataset_id: str | None) -> str:
        """Adds or updates those that were not pulled from this dataset. Returns its id."""
        pulled = dataset_id and any(item.source_row for item in experiment.items)
        present = {e["id"] for e in self._api.examples(dataset_id)} if dataset_id and pulled else ()
        dataset_ids = [dataset_id] if dataset_id else []

        def add(examples: Sequence[Json]) -> None:
            # A bare name could be mistaken for an id.
            named = {"name": experiment.dataset}
            datasets = self._api.client.datasets
            dataset_ids.append(
                datasets.add_examples_to_dataset(dataset=named, examples=examples).id
            )

        send_in_parts([_example(i) for i in experiment.items if i.source_row not in present], add)
        return dataset_ids[-1]

    def _split_for(self, experiment: Experiment, dataset_id: str) -> list[str] | None:
        """Confines a run of some scenarios to them, or the others would show as missing runs."""
        examples = self._api.examples(dataset_id)
        played = _played_examples(experiment.items, examples)
        node_ids = sorted({example["node_id"] for example in played.values()})
        if len(node_ids) == len(examples):
            return None
        first = min(item.scenario_id for item in experiment.items)[:40]
        more = f" and {len(node_ids) - 1} more" if len(node_ids) > 1 else ""
        # Names are server-wide, and the same scenarios use the same split again.
        name = f"{first}{more} · {stable_id(experiment.dataset, node_ids)[:6]}".strip()
        path = f"v1/datasets/{dataset_id}/splits"
        try:
            for split in self._api.rows(path):
                if (split["name"], split["example_count"]) == (name, len(node_ids)):
                    return [split["id"]]
            return [self._new_split(path, name, node_ids)]
        except SendError as error:
            # An earlier server has no such routes, and answers with its web page or a 404.
            if error.status not in (200, 404, 405):
                raise
            return None

    def _new_split(self, path: str, name: str, node_ids: list[str]) -> str:
        body = {"name": name, "example_ids": node_ids, "description": "Played without the rest."}
        try:
            return str(self._api.call("POST", path, body)["data"]["id"])
        except SendError as error:
            if error.kind != "duplicate":
                raise
        # Someone has changed that split, or it outlived a deleted dataset.
        body["name"] = f"{name} {uuid4().hex[:4]}"
        return str(self._api.call("POST", path, body)["data"]["id"])

    def _show_results(self, found: Json, results: dict[str, float]) -> None:
        if (metadata := found["metadata"] | results) == found["metadata"]:
            return
        try:
            self._api.call("PATCH", f"v1/experiments/{found['id']}", {"metadata": metadata})
        except SendError as error:
            # An earlier server cannot edit an experiment. The mean of `passed` is still there.
            if error.status != 405:
                raise


def _evaluations(trace: Trace, folded: list[str] | None) -> Iterator[Score]:
    """Each name becomes a chart and a column, so the `folded` ones go into `passed` instead."""
    if folded is None:
        yield from trace.scores
        return
    hidden = sorted((s for s in trace.scores if s.name in folded), key=lambda score: score.value)
    lines = [": ".join(filter(None, (f"{s.label} · {s.name}", s.comment))) for s in hidden]
    for score in trace.scores:
        if score.name == "passed":
            yield replace(score, comment="\n".join(filter(None, (score.comment, *lines))))
        # The run's own latency is the agent's already.
        elif score.name not in folded and score.name != "latency_seconds":
            yield score


def _chart_plan(
    items: Sequence[Item], played: dict[str, Json], examples: list[Json]
) -> tuple[list[str], list[str]]:
    """The evals to fold into `passed`, and those to move behind it with a prefix.

    Charts are in alphabetical order, and `passed` must be among the first. The plan looks at the
    whole dataset, so that a run of a few scenarios shows the same charts as a full one.
    """
    names = {example["id"]: eval_names(example["output"]) for example in examples}
    names |= {played[item.id]["id"]: item.eval_names for item in items}
    counts = Counter(name for own in names.values() for name in set(own))
    folded = {name for name, count in counts.items() if count == 1 and len(names) > 1}
    ahead = [name for name in counts.keys() - folded if name.casefold() < "passed"]
    return sorted(folded), sorted(ahead) if len(ahead) >= _CHARTS_ON_SCREEN else []


def _output(trace: Trace) -> Any:
    """A cell shows only its start, so a conversation that failed opens with the reason."""
    shown = outcome(trace.root)
    if trace.failure and isinstance(shown, str):
        return f"❌ FAILED: {trace.failure}\n\n{shown}"
    return shown


def _played_examples(items: Sequence[Item], examples: list[Json]) -> dict[str, Json]:
    """By item id: the example that it was pulled from, or else our own."""
    by_id = {example["id"]: example for example in examples}
    return {item.id: by_id.get(item.source_row) or by_id[_example_id(item)] for item in items}


def _example(item: Item) -> Json:
    content = {"input": item.input, "output": item.expected, "metadata": item.metadata}
    return {"id": _example_id(item)} | content


def _example_id(item: Item) -> str:
    """Phoenix labels each row of an experiment with it."""
    # Phoenix would read the text before base64's padding as one of its own ids.
    return f"{item.scenario_id[:60].replace('=', '_')} · {item.id[:12]}".strip()
