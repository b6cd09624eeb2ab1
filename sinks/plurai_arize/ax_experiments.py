"""Datasets and experiments on Arize AX, which takes no ids of ours and drops no repeats."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from plurai_arize.ax_api import AxApi, Row
from plurai_arize.openinference import outcome
from plurai_observability.bridge import (
    DatasetRow,
    Experiment,
    Item,
    SendError,
    Trace,
    send_in_parts,
    stable_id,
    to_text,
)

_ITEM_KEY = "plurai_id"
_TRACE_COLUMN = "result.trace.id"
_LONGEST_NAME = 255
_BOOKKEEPING = ("id", "created_at", "updated_at", "annotations", _ITEM_KEY)
# A row is a flat set of columns. These are the usual names of the one that holds the answer.
_EXPECTED_COLUMNS = (
    "expected",
    "expected_output",
    "reference",
    "answer",
    "output",
    "attributes.output.value",
)
_INPUT_COLUMNS = ("input", "attributes.input.value")


class AxExperiments:
    def __init__(self, api: AxApi, space_id: str, project: str) -> None:
        self._api, self._space_id, self._project = api, space_id, project

    def sync(self, experiment: Experiment) -> str:
        """Returns the dataset's id. An experiment cannot be empty, so its first runs make it."""
        examples = [_example(item) for item in experiment.items]
        fingerprint = stable_id(examples)
        dataset_id = self._dataset_id(experiment.dataset)
        state = experiment.state
        # Once is enough: a later run may have edited these scenarios since.
        if dataset_id and (state.get("dataset"), state.get("synced")) == (dataset_id, fingerprint):
            return dataset_id
        listed = self._examples(dataset_id)
        present = {example["id"] for example in listed}
        pulled = {i.id: i.source_row for i in experiment.items if i.source_row in present}
        examples = [example for example in examples if example[_ITEM_KEY] not in pulled]
        stored = _ours(listed)
        edited = [
            example | {"id": old["id"]}
            for example in examples
            if (old := stored.get(example[_ITEM_KEY]))
            and any(old.get(column) != value for column, value in example.items())
        ]
        send_in_parts(edited, partial(self._edit, dataset_id, experiment.run_id))
        new = [example for example in examples if example[_ITEM_KEY] not in stored]
        send_in_parts(new, partial(self._add_examples, experiment.dataset))

        dataset_id = dataset_id or self._dataset_id(experiment.dataset)
        ids = {key: row["id"] for key, row in _ours(self._examples(dataset_id)).items()} | pulled
        if not dataset_id or any(item.id not in ids for item in experiment.items):
            raise SendError("AX does not show the new examples yet", retry_after=2)
        state.update(
            dataset=dataset_id,
            synced=fingerprint,
            name=_allowed_name(f"{experiment.name} in {self._project}"),
            examples={item.id: ids[item.id] for item in experiment.items},
        )
        return dataset_id

    def rows(self, dataset: str) -> list[DatasetRow] | None:
        if not (dataset_id := self._dataset_id(dataset)):
            return None
        listed = sorted(self._examples(dataset_id), key=lambda row: row.get("created_at") or "")
        return [_dataset_row(example, dataset) for example in listed]

    def add_runs(self, traces: Sequence[Trace]) -> None:
        runs: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for trace in traces:
            if (state := trace.experiment) and trace.item:
                run = _run(trace, state["examples"][trace.item.id])
                runs[state["dataset"], state["name"]].append(run)
        for (dataset_id, name), rows in runs.items():
            experiment_id = self._api.id_of("experiments", name, dataset_id=dataset_id)
            if not experiment_id:
                body = {"name": name, "dataset_id": dataset_id, "experiment_runs": rows}
                self._create("experiments", body)
                continue
            path = f"experiments/{experiment_id}/runs"
            if any(trace.maybe_scored for trace in traces):
                stored = self._api.rows(path, "experiment_runs", limit=500)
                linked = {run.get(_TRACE_COLUMN) for run in stored}
                rows = [row for row in rows if row[_TRACE_COLUMN] not in linked]
            if rows:
                self._api.call("POST", path, {"experiment_runs": rows})

    def _dataset_id(self, name: str) -> str | None:
        return self._api.id_of("datasets", name, space_id=self._space_id)

    def _examples(self, dataset_id: str | None) -> list[Row]:
        if not dataset_id:
            return []
        return list(self._api.rows(f"datasets/{dataset_id}/examples", "examples", limit=500))

    def _edit(self, dataset_id: str | None, run_id: str, examples: Sequence[Row]) -> None:
        # In a new version, so that earlier experiments keep the scenarios that they played.
        version = f"run {run_id} {stable_id(examples)[:8]}"
        body = {"examples": examples, "new_version": version}
        self._api.call("PATCH", f"datasets/{dataset_id}/examples", body)

    def _add_examples(self, dataset: str, examples: Sequence[Row]) -> None:
        if dataset_id := self._dataset_id(dataset):
            self._api.call("POST", f"datasets/{dataset_id}/examples", {"examples": examples})
        else:
            body = {"name": dataset, "space_id": self._space_id, "examples": examples}
            self._create("datasets", body)

    def _create(self, collection: str, body: Row) -> None:
        try:
            self._api.call("POST", collection, body)
        except SendError as error:
            if error.kind != "duplicate":
                raise
            # It was made after the look-up, so the next try finds it.
            raise SendError(str(error), retry_after=1) from error


def eval_names(trace: Trace) -> dict[str, str]:
    """Each score's name in the letters, digits, spaces and underscores that AX allows."""
    names = {score.name: re.sub(r"[^A-Za-z0-9_ ]", "_", score.name) for score in trace.scores}
    # The suffix keeps `a-b` apart from `a.b`, and is the same in every trial.
    return {
        name: name if name == allowed else f"{allowed}_{stable_id(name)[:4]}"
        for name, allowed in names.items()
    }


def eval_columns(trace: Trace) -> Row:
    names = eval_names(trace)
    return {
        f"eval.{names[score.name]}.{part}": value
        for score in trace.scores
        for part, value in (
            ("score", score.value),
            ("label", score.label),
            ("explanation", score.comment or None),
        )
        if value is not None
    }


def _example(item: Item) -> Row:
    """Every column is text, which comes back as it went."""
    return {
        _ITEM_KEY: item.id,
        "scenario_id": item.scenario_id,
        "input": to_text(item.input),
        "expected": to_text(item.expected),
        "tags": to_text(item.tags),
    }


def _run(trace: Trace, example_id: str) -> Row:
    output = outcome(trace.root)
    error = trace.root.error and f"{trace.status}: {trace.root.error}"
    run = {
        "example_id": example_id,
        "output": trace.status if output is None else to_text(output),
        _TRACE_COLUMN: trace.id,
        "result.trace.timestamp": trace.root.start_us // 1000,
        "latency": trace.agent_seconds * 1000,
        "token_count": _total([span.total_tokens for span in trace.spans]),
        "total_cost": _total([span.cost for span in trace.spans]),
        "error": error,
        "execution_status": "FAILED" if error else "COMPLETED",
        "trial": trace.trial,
        "status": trace.status,
        "agent_version": trace.agent_version,
    }
    return {column: v for column, v in run.items() if v is not None} | eval_columns(trace)


def _total(amounts: Sequence[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _ours(examples: Sequence[Row]) -> dict[str, Row]:
    """By item id. Where someone has duplicated a row, the older one is ours."""
    newest_first = sorted(examples, key=lambda row: row.get("created_at") or "")[::-1]
    return {example[_ITEM_KEY]: example for example in newest_first if example.get(_ITEM_KEY)}


def _dataset_row(example: Row, dataset: str) -> DatasetRow:
    columns = {k: _parsed(v) for k, v in example.items() if k not in _BOOKKEEPING and v is not None}
    tags = columns.pop("tags") if isinstance(columns.get("tags"), list) else []
    expected = next((columns.pop(name) for name in _EXPECTED_COLUMNS if name in columns), None)
    if not (name := next((name for name in _INPUT_COLUMNS if name in columns), None)):
        return DatasetRow(example["id"], columns, expected, tags=tags)
    given = columns.pop(name)
    if example.get(_ITEM_KEY):
        columns |= {"scenario_id": example.get("scenario_id"), "set_id": dataset}
    return DatasetRow.of(example["id"], given, expected, columns, tags)


def _parsed(value: Any) -> Any:
    """A column holds a structure as its JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) and value[:1] in "{[" else value
    except (ValueError, RecursionError):
        return value


def _allowed_name(name: str) -> str:
    allowed = re.sub(r'["\\]', "_", name)
    if allowed == name and len(name) <= _LONGEST_NAME:
        return name
    return f"{allowed[: _LONGEST_NAME - 9]} {stable_id(name)[:8]}"
