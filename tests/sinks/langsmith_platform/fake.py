"""One LangSmith workspace. It checks requests against the OpenAPI document and `wire`'s rules."""

import json
import re
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tests.sinks.fake_server import FakeServer, Reply, route
from tests.sinks.langsmith_platform import wire
from tests.sinks.langsmith_platform.wire import Refusal, moment, require

TENANT = "7d1e6c0a-52b4-4f0e-9c35-0b6a1f6f2a11"
_TEXT = r'"(?:[^"\\]|\\.)*"'
EXAMPLES = f"/v1/platform/datasets/({wire.UUID})/examples"


class FakeLangSmith(FakeServer):
    secret = "lsv2_pt_k3y"

    def __init__(self, spec):
        super().__init__()
        self.spec = spec
        self.sessions, self.datasets, self.examples, self.runs = {}, {}, {}, {}
        self.feedback = []
        self.example_ids_ever = set()
        self.extended_traces = set()
        """Those that feedback has moved to the dearer retention tier."""
        self.clock_ahead = timedelta()
        self.has_v2 = True
        self.needs_workspace = False
        self.keeps_repeated_feedback = True
        """What the real service does is not documented. False answers 409."""

    def now(self):
        return datetime.now(UTC) + self.clock_ahead

    def handle(self, request):
        # A self-hosted server has the same routes under /api or /api/v1.
        target = re.sub("^/api(/v1)?", "", request.target)
        request = replace(request, target=re.sub("^/platform", "/v1/platform", target))
        unprefixed = re.match("/v[12]/|/runs/(batch|multipart)", request.path)
        documented = request.path if unprefixed else f"/api/v1{request.path}"
        self.violations += self.spec.problems(request, documented)
        try:
            require(request.headers.get("x-api-key") == self.secret, 401, "Invalid token")
            if self.needs_workspace and request.headers.get("x-tenant-id") != TENANT:
                return Reply(403, {"error": "org_scoped_key_requires_workspace"})
            require(len(request.body) <= wire.LARGEST_BODY, 413, "too large")
            return super().handle(request)
        except Refusal as refusal:
            return refusal.reply

    @route("GET", "/info")
    def info(self, request):
        return {"version": "0.16.0", "instance_flags": {"dataset_examples_multipart_enabled": True}}

    @route("GET", "/(sessions|datasets)")
    def list_named(self, request, kind):
        query = request.query
        metadata = json.loads(query.get("metadata", ["{}"])[0])
        found = [
            each
            for each in reversed(getattr(self, kind).values())
            if each["name"] in query.get("name", [each["name"]])
            and metadata.items() <= (each.get("extra") or {}).get("metadata", {}).items()
        ]
        return _page(found, request)

    @route("POST", "/(sessions|datasets)")
    def create_named(self, request, kind):
        known, body = getattr(self, kind), request.json
        require(all(each["name"] != body["name"] for each in known.values()), 409, "name is taken")
        require(body.get("reference_dataset_id") in (None, *self.datasets), 404, "no such dataset")
        at = self.now().isoformat()
        made = {"id": str(uuid.uuid4()), "tenant_id": TENANT, "created_at": at, "start_time": at}
        made |= {"modified_at": at, "session_count": 0, "reference_dataset_id": None} | body
        known[made["id"]] = made
        return made

    @route("PATCH", "/sessions/(.+)")
    def update_session(self, request, session_id):
        if "end_time" in request.json:
            assert not self.sessions[session_id].get("end_time"), "it was complete already"
        self.sessions[session_id] |= request.json
        return self.sessions[session_id]

    @route("GET", "/examples")
    def list_examples(self, request):
        query = request.query
        found = [
            example
            for example in self.examples.values()
            if [example["dataset_id"]] == query["dataset"]
            and example["id"] in query.get("id", [example["id"]])
        ]
        return _page(found, request)

    @route("POST", EXAMPLES)
    def create_examples(self, request, dataset_id):
        examples = self._examples_in(request, dataset_id)
        require(not examples.keys() & self.example_ids_ever, 409, "example already exists")
        self.example_ids_ever |= examples.keys()
        return self._store_examples(examples)

    @route("PATCH", EXAMPLES)
    def update_examples(self, request, dataset_id):
        examples = self._examples_in(request, dataset_id)
        require(examples.keys() <= self.examples.keys(), 404, "no such example")
        return self._store_examples(examples)

    @route("POST", "/runs/batch")
    def ingest(self, request):
        """The worst reading of what is known: one repeated id fails the whole batch."""
        runs = request.json["post"]
        for run in runs:
            wire.check_run(run, self.now())
            require(run["session_id"] in self.sessions, 404, "no such project")
            if example := run.get("reference_example_id"):
                dataset = self.sessions[run["session_id"]]["reference_dataset_id"]
                assert self.examples[example]["dataset_id"] == dataset
        require(not any(run["id"] in self.runs for run in runs), 409, "payloads already received")
        self.runs |= {run["id"]: run for run in runs}
        for run in runs:
            if parent := self.runs.get(run.get("parent_run_id")):
                assert run["dotted_order"].rpartition(".")[0] == parent["dotted_order"]
        return Reply(202, {"message": "Runs batch ingested"})

    @route("POST", "/runs/multipart")
    def ingest_feedback(self, request):
        parts = wire.form_parts(request, with_lengths=True)
        for name, feedback in parts.items():
            assert name == f"feedback.{feedback['id']}" and feedback["trace_id"]
            self.violations += self.spec.mismatches(feedback, "FeedbackCreateSchema")
        self._store_feedback(parts.values(), extend=True)
        return Reply(202, b"")

    @route("POST", "/feedback")
    def create_feedback(self, request):
        feedback = request.json
        require(feedback["run_id"] in self.runs, 404, "no such run")
        self._store_feedback([feedback], extend=feedback.get("extend_trace_retention", True))
        return feedback

    @route("GET", "/feedback")
    def list_feedback(self, request):
        runs = set(request.query["run"])
        return _page([each for each in self.feedback if each["run_id"] in runs], request)

    @route("POST", "/v2/runs/query")
    def query(self, request):
        require(self.has_v2, 404, "Not Found")
        query = request.json
        since = moment(query.get("min_start_time") or str(self.now() - timedelta(days=1)))
        runs = self._matching(query["project_ids"], query.get("ids"), query.get("trace_id"))
        runs = _filtered(runs, query, since)
        page, cursor = _from_cursor(runs, query.get("cursor"), query.get("page_size", 100))
        fields = [field.lower() for field in query.get("selects", ["ID"])]
        items = [{key: v for key, v in _as_v2(run).items() if key in fields} for run in page]
        return {"items": items} | ({"has_more": True, "next_cursor": cursor} if cursor else {})

    @route("POST", "/runs/query")
    def old_query(self, request):
        query = request.json
        runs = self._matching(query["session"], query.get("id"), query.get("trace"))
        runs = _filtered(runs, query, moment(query["start_time"]))
        page, cursor = _from_cursor(runs, query.get("cursor"), query.get("limit", 100))
        return {"runs": page, "cursors": {"next": cursor}}

    def _matching(self, session_ids, ids, trace_id):
        ids = self.runs.keys() if ids is None else set(ids)
        return [
            run
            for run in reversed(self.runs.values())
            if run["session_id"] in session_ids
            and run["id"] in ids
            and trace_id in (None, run["trace_id"])
        ]

    def _examples_in(self, request, dataset_id):
        require(dataset_id in self.datasets, 404, "no such dataset")
        examples = {}
        for name, value in wire.form_parts(request, with_lengths=False).items():
            example_id, _, field = name.partition(".")
            assert re.fullmatch(wire.UUID, example_id) and field in ("", "inputs", "outputs")
            require(isinstance(value, dict), 422, f"{name} must be an object")
            example = examples.setdefault(example_id, {"id": example_id, "dataset_id": dataset_id})
            example |= {field: value or None} if field else value
        return examples

    def _store_examples(self, examples):
        at = self.now().isoformat()
        for example_id, example in examples.items():
            example["metadata"] = {"dataset_split": ["base"]} | example.get("metadata", {})
            before = self.examples.get(example_id, {"created_at": at})
            self.examples[example_id] = before | example | {"modified_at": at}
        return Reply(201, {"as_of": at, "count": len(examples), "example_ids": list(examples)})

    def _store_feedback(self, rows, *, extend):
        for feedback in rows:
            wire.check_feedback(feedback)
            run = self.runs[feedback["run_id"]]
            assert feedback["session_id"] == run["session_id"]
            assert moment(feedback.get("start_time", run["start_time"])) == moment(
                run["start_time"]
            )
        if not self.keeps_repeated_feedback:
            stored = {each["id"] for each in self.feedback}
            require(not any(row["id"] in stored for row in rows), 409, "feedback already exists")
        at = self.now().isoformat()
        self.feedback += [{"created_at": at, "modified_at": at} | row for row in rows]
        self.extended_traces |= {row["trace_id"] for row in rows if extend}


def _page(rows, request):
    offset, limit = (int(request.query.get(k, [d])[0]) for k, d in (("offset", 0), ("limit", 100)))
    require(1 <= limit <= 100, 422, "limit must be from 1 to 100")
    return rows[offset : offset + limit]


def _from_cursor(rows, cursor, size):
    end = int(cursor or 0) + size
    return rows[end - size : end], str(end) if end < len(rows) else None


def _filtered(runs, query, since):
    """Newest first. Of the filter language, it knows tags and one entry of the metadata."""
    text = query.get("filter", "")
    tags = [json.loads(tag) for tag in re.findall(rf"has\(tags, ({_TEXT})\)", text)]
    entries = re.findall(rf"eq\(metadata_key, ({_TEXT})\), eq\(metadata_value, ({_TEXT})\)", text)
    require(bool(text) == bool(tags or entries), 400, "invalid filter")
    found = [
        run
        for run in runs
        if moment(run["start_time"]) >= since
        and query.get("is_root") in (None, "parent_run_id" not in run)
        and set(tags) <= set(run.get("tags", ()))
        and all(run["extra"]["metadata"].get(json.loads(k)) == json.loads(v) for k, v in entries)
    ]
    return sorted(found, key=lambda run: run["start_time"], reverse=True)


def _as_v2(run):
    ancestors = [part.partition("Z")[2] for part in run["dotted_order"].split(".")[:-1]]
    metadata = run["extra"]["metadata"]
    return run | {
        "prompt_tokens": metadata.get("usage_metadata", {}).get("input_tokens"),
        "project_id": run["session_id"],
        "run_type": run["run_type"].upper(),
        "parent_run_ids": ancestors,
        "is_root": not ancestors,
        "metadata": metadata,
    }
