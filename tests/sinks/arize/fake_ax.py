"""Arize AX as the generated client of its SDK (arize 8.61) describes it. It drops no repeats."""

import json
import re
import time
import uuid
from datetime import UTC, datetime

from tests.sinks.arize.stored import stored_span
from tests.sinks.fake_server import FakeServer, Reply, route
from tests.sinks.otlp_wire import decode_spans, export_reply
from tests.sinks.platform import Platform, StoredItem, StoredRow, StoredScore

SPACE = "U3BhY2U6MQ=="
_EVAL_COLUMN = re.compile(r"eval\.([a-zA-Z0-9_\s]+)\.(score|label|explanation)")
_SEARCH_FIELDS = {
    "project_id",
    "start_time",
    "end_time",
    "filter",
    "truncate_string_length",
    "included_columns",
}
_ARRIVAL_MARGIN = 3 * 3600
_CONFLICT = Reply(409, {"title": "the name is taken"})


def _evals(columns):
    found = {}
    for column in (column for column in columns if column.startswith("eval.")):
        name, part = _EVAL_COLUMN.fullmatch(column).groups()
        found.setdefault(name, {})[part] = columns[column]
    return found


def _page(request, key, rows, most):
    limit = int(request.query.get("limit", [50])[0])
    assert limit <= most
    first = int(request.query.get("cursor", [0])[0])
    more = first + limit < len(rows)
    pagination = {"has_more": more} | ({"next_cursor": str(first + limit)} if more else {})
    return {key: rows[first : first + limit], "pagination": pagination}


def _named(request, key, records, **scope):
    part = request.query.get("name", [""])[0].lower()
    assert all(request.query[name] == [value] for name, value in scope.items())
    rows = [{"id": i, "name": r["name"]} for i, r in records.items() if part in r["name"].lower()]
    return _page(request, key, rows[::-1], 100)


def _with_ids(rows):
    assert 1 <= len(rows) <= 1000
    assert all(row and not row.keys() & {"id", "created_at", "updated_at"} for row in rows)
    return [row | {"id": uuid.uuid4().hex} for row in rows]


def _new_runs(runs):
    assert all(run["example_id"] and isinstance(run["output"], str) for run in runs)
    assert all(
        run["execution_status"] == ("FAILED" if "error" in run else "COMPLETED") for run in runs
    )
    return _with_ids(runs)


class FakeAx(FakeServer, Platform):
    prefix = "ARIZE"
    credential = "ARIZE__API_KEY"
    secret = "ak-ax-k3y"
    tuning = (("settle_seconds", 0.05),)

    def __init__(self):
        super().__init__()
        self.server = self
        self.received = []
        """Each span, with the time that it arrived."""
        self.annotations = {}
        """By trace id."""
        self.projects, self.datasets, self.experiments = {}, {}, {}

    def handle(self, request):
        key = self.secret if self.carries_spans(request) else f"Bearer {self.secret}"
        if request.headers.get("authorization") != key:
            return Reply(401, {"title": "invalid API key"})
        return super().handle(request)

    @route("POST", "/v1/traces")
    def export(self, request):
        assert request.headers["arize-space-id"] == SPACE
        for span in decode_spans(request):
            name = span.resource["openinference.project.name"]
            self.projects[name.encode().hex()] = {"name": name}
            self.received.append((span, time.time()))
        return export_reply()

    @route("GET", "/v2/projects")
    def list_projects(self, request):
        return _named(request, "projects", self.projects, space_id=SPACE)

    @route("POST", "/v2/spans")
    def search_spans(self, request):
        search = request.json
        assert search.keys() <= _SEARCH_FIELDS
        project = self.projects[search["project_id"]]["name"]
        terms = search["filter"].split(" OR ") if "filter" in search else []
        wanted = {re.fullmatch(r"context\.trace_id = '([^']*)'", term)[1] for term in terms}
        start, end = (
            datetime.fromisoformat(search[k]).timestamp() for k in ("start_time", "end_time")
        )
        found = [
            {
                "name": span.name,
                "context": {"trace_id": span.trace_id, "span_id": span.id},
                "parent_id": span.parent_id,
                "start_time": datetime.fromtimestamp(span.start, UTC).isoformat(),
                "status_code": "OK" if span.error is None else "ERROR",
                "status_message": span.error,
                "attributes": {
                    name: value
                    for name, value in span.attributes.items()
                    if f"attributes.{name}"
                    in search.get("included_columns", [f"attributes.{name}"])
                },
                "trace_annotations": self.annotations.get(span.trace_id),
                "evaluations": [
                    {"name": name} | parts for name, parts in _evals(span.attributes).items()
                ],
            }
            for span, arrived in sorted(self.received, key=lambda each: -each[0].start)
            if (span.trace_id in wanted or not terms)
            and span.resource["openinference.project.name"] == project
            and start <= span.start <= end
            and arrived <= end + _ARRIVAL_MARGIN
        ]
        return _page(request, "spans", found, 500)

    @route("GET", "/v2/datasets")
    def list_datasets(self, request):
        return _named(request, "datasets", self.datasets, space_id=SPACE)

    @route("POST", "/v2/datasets")
    def create_dataset(self, request):
        body = request.json
        assert body.keys() == {"name", "space_id", "examples"} and body["space_id"] == SPACE
        if any(dataset["name"] == body["name"] for dataset in self.datasets.values()):
            return _CONFLICT
        dataset_id = uuid.uuid4().hex
        versions = {"first": _with_ids(body["examples"])}
        self.datasets[dataset_id] = {"name": body["name"], "versions": versions}
        return Reply(201, {"id": dataset_id})

    def examples(self, dataset_id):
        """Of the latest version."""
        return list(self.datasets[dataset_id]["versions"].values())[-1]

    @route("GET", r"/v2/datasets/(\w+)/examples")
    def list_examples(self, request, dataset_id):
        return _page(request, "examples", self.examples(dataset_id), 500)

    @route("POST", r"/v2/datasets/(\w+)/examples")
    def add_examples(self, request, dataset_id):
        self.examples(dataset_id).extend(_with_ids(request.json["examples"]))
        return Reply(201, {"id": dataset_id})

    @route("PATCH", r"/v2/datasets/(\w+)/examples")
    def edit_examples(self, request, dataset_id):
        body, versions = request.json, self.datasets[dataset_id]["versions"]
        assert 1 <= len(body["examples"]) <= 1000
        if body["new_version"] in versions:
            return _CONFLICT
        edits = {example["id"]: example for example in body["examples"]}
        edited = [old | edits.get(old["id"], {}) for old in self.examples(dataset_id)]
        versions[body["new_version"]] = edited
        return {"id": dataset_id}

    @route("GET", "/v2/experiments")
    def list_experiments(self, request):
        (dataset_id,) = request.query["dataset_id"]
        own = {i: e for i, e in self.experiments.items() if e["dataset_id"] == dataset_id}
        return _named(request, "experiments", own)

    @route("POST", "/v2/experiments")
    def create_experiment(self, request):
        body = request.json
        assert body.keys() == {"name", "dataset_id", "experiment_runs"}
        assert re.fullmatch(r'[^"\\]{1,255}', body["name"]) and body["dataset_id"] in self.datasets
        if any(
            (other["name"], other["dataset_id"]) == (body["name"], body["dataset_id"])
            for other in self.experiments.values()
        ):
            return _CONFLICT
        experiment_id = uuid.uuid4().hex
        runs = _new_runs(body.pop("experiment_runs"))
        self.experiments[experiment_id] = body | {"runs": runs}
        return Reply(201, {"id": experiment_id})

    @route("GET", r"/v2/experiments/(\w+)/runs")
    def list_runs(self, request, experiment_id):
        return _page(request, "experiment_runs", self.experiments[experiment_id]["runs"], 500)

    @route("POST", r"/v2/experiments/(\w+)/runs")
    def add_runs(self, request, experiment_id):
        self.experiments[experiment_id]["runs"] += _new_runs(request.json["experiment_runs"])
        return Reply(201, {"id": experiment_id})

    def environment(self):
        return {
            "ARIZE__ENABLED": "true",
            "ARIZE__ENDPOINT": self.url,
            "ARIZE__API_KEY": self.secret,
            "ARIZE__SPACE_ID": SPACE,
            "ARIZE__ORGANIZATION_ID": "T3JnOjE=",
        }

    def carries_spans(self, request):
        return request.path == "/v1/traces"

    def spans(self):
        return [
            stored_span(
                span.attributes["openinference.span.kind"],
                span.attributes,
                vars(span),
                id=span.id,
                trace_id=span.trace_id,
                parent_id=span.parent_id,
                name=span.name,
                start=span.start,
                end=span.end,
                error=span.error is not None,
            )
            for span, _ in self.received
        ]

    def scores(self):
        """Under the names that the root's metadata gives for those that had to change."""
        return [
            StoredScore(
                trace_id=span.trace_id,
                name=json.loads(span.attributes["metadata"]).get("eval_names", {}).get(name, name),
                value=parts["score"],
                comment=parts.get("explanation", ""),
            )
            for span, _ in self.received
            for name, parts in _evals(span.attributes).items()
        ]

    def items(self):
        return [
            StoredItem(id=example["id"], dataset=dataset["name"], text=json.dumps(example))
            for dataset_id, dataset in self.datasets.items()
            for example in self.examples(dataset_id)
        ]

    def rows(self):
        return [
            StoredRow(
                experiment=experiment_id,
                item_id=run["example_id"],
                trace_id=run["result.trace.id"],
                scores={name: parts["score"] for name, parts in _evals(run).items()},
                seconds=run["latency"] / 1000,
            )
            for experiment_id, experiment in self.experiments.items()
            for run in experiment["runs"]
        ]

    def add_row(self, dataset, given, expected):
        (dataset_id,) = (i for i, each in self.datasets.items() if each["name"] == dataset)
        (row,) = _with_ids([given | {"expected_output": json.dumps(expected)}])
        self.examples(dataset_id).append(row)
        return row["id"]

    def review(self, trace_id, name, score, comment):
        self.annotations[trace_id] = [{"name": name, "score": score, "text": comment}]
