"""A Langfuse project on loopback, in any of three generations.

Requests are checked against the OpenAPI document of 4.16. Score arrays came later, so their rules
are those of the SDK's source.
"""

import base64
import json
import math
import operator
import time
import uuid
import zlib
from dataclasses import replace
from datetime import datetime

from tests.sinks.fake_server import FakeServer, Reply, route
from tests.sinks.langfuse_platform import ingestion
from tests.sinks.otlp_wire import decode_spans

V4, EARLY_V4, V3 = "4.60.0", "4.16.0", "3.100.0"
PUBLIC_KEY, SECRET_KEY = "pk-lf-1111-2222-3333", "sk-lf-4444-5555-6666"
PROJECT_ID, PROJECT_NAME = "cmproject1", "shop"
API = "/api/public"

_BODY_LIMITS = {
    f"{API}/otel/v1/traces": 5_000_000,
    f"{API}/scores": 1_000_000,
    f"{API}/ingestion": 3_500_000,
    f"{API}/dataset-items": 4_500_000,
}
_ONLY_V3 = (f"{API}/ingestion", f"{API}/dataset-run-items", f"{API}/traces", f"{API}/datasets/")
_ONLY_V4 = (f"{API}/v2/observations", f"{API}/v3/scores")
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_MADE = {"createdAt": ingestion.iso(0), "updatedAt": ingestion.iso(0)}


def _failure(status, message):
    return Reply(status, {"message": message})


class FakeLangfuse(FakeServer):
    def __init__(self, spec, version=V4):
        super().__init__()
        self.spec = spec
        self.version = version
        self.delay = 0.05
        """Seconds until a span or a dataset run's item can be read."""
        self.days_later = 0
        """Moves the clock that dates a score which has no date of its own."""
        self.refuses_score = lambda score: False
        self.observations = []
        self.stored_scores = {}
        """By id, name and date: only a repeat that matches all three replaces one."""
        self.datasets = {}
        self.dataset_items = {}
        self.run_items = []
        self.comments = []

    def handle(self, request):
        token = base64.b64encode(f"{PUBLIC_KEY}:{SECRET_KEY}".encode()).decode()
        known = request.headers.get("authorization") == f"Basic {token}"
        if not known and request.path != f"{API}/health":
            return _failure(401, "Invalid credentials. Confirm that you've configured the host.")
        if request.path.startswith(_ONLY_V4 if self.version == V3 else _ONLY_V3):
            self.violations.append(f"{request.path} does not work on {self.version}")
            return _failure(404, "not found")
        if len(request.body) > _BODY_LIMITS.get(request.path, 1_000_000):
            return _failure(413, "Body exceeded its limit")
        # A batch is checked row by row, in its handler.
        batched = request.path in (f"{API}/scores", f"{API}/ingestion")
        self.violations += self.spec.problems(replace(request, headers={}) if batched else request)
        return super().handle(request)

    @route("GET", f"{API}/health")
    def health(self, request):
        return {"status": "OK", "version": self.version}

    @route("GET", f"{API}/projects")
    def projects(self, request):
        project = {"id": PROJECT_ID, "name": PROJECT_NAME, "metadata": {}}
        if self.version != V3:
            project["organization"] = {"id": "cmorg1", "name": "Shop Inc"}
        return {"data": [project]}

    @route("POST", f"{API}/otel/v1/traces")
    def export(self, request):
        """It keeps a span as often as it gets it."""
        assert request.headers["x-langfuse-ingestion-version"] == "4"
        visible_at = time.monotonic() + self.delay
        for span in decode_spans(request):
            self.violations += ingestion.problems(span)
            self.observations.append(ingestion.observe(span, PROJECT_ID, visible_at))
        return {"id": str(uuid.uuid4()), "name": "otel-ingestion-job"}

    @route("GET", f"{API}/v2/observations")
    def list_observations(self, request):
        query = _single(request.query)
        found = _newest_first(self._visible(query.get("traceId")))
        for condition in json.loads(query.get("filter", "[]")):
            found = _matching(found, **condition)
        groups = query.get("fields", "core,basic").split(",")
        expanded = query.get("expandMetadata", "").split(",")
        if len(found) > 1000 and "cursor" not in query:
            # A scan that runs out of time gives an empty page, and a cursor.
            return {"data": [], "meta": {"cursor": "0"}}
        page = _after_cursor(found, query, 1000)
        return page | {"data": [ingestion.as_v4(each, groups, expanded) for each in page["data"]]}

    @route("GET", f"{API}/traces/([^/]+)")
    def get_trace(self, request, trace_id):
        if found := self._visible(trace_id):
            observations = list(map(ingestion.as_v3, _newest_first(found)))
            return {
                "id": trace_id,
                "sessionId": found[0].row["sessionId"],
                "observations": observations,
                "scores": self._scores_of(trace_id),
            }
        return _failure(404, f"Trace {trace_id} not found within authorized project")

    @route("GET", f"{API}/traces")
    def list_traces(self, request):
        tags = set(request.query.get("tags", ()))
        query = _single({name: values for name, values in request.query.items() if name != "tags"})
        assert query["orderBy"] == "timestamp.desc"
        since = datetime.fromisoformat(query.get("fromTimestamp", ingestion.iso(0))).timestamp()
        found = [
            {"id": each.row["traceId"], "environment": each.row["environment"]}
            for each in _newest_first(self._visible(None))
            if not each.row["parentObservationId"]
            and each.start >= since
            and tags <= set(each.row["tags"])
        ]
        return _page(found, query)

    @route("GET", f"{API}/comments")
    def list_comments(self, request):
        query = _single(request.query)
        wanted = {key: query[key] for key in ("objectType", "objectId") if key in query}
        return _page([each for each in self.comments if wanted.items() <= each.items()], query)

    @route("GET", f"{API}/v2/datasets/([^/]+)")
    def get_dataset(self, request, name):
        return self.datasets.get(name) or _failure(404, "Dataset not found")

    @route("GET", f"{API}/dataset-items/([^/]+)")
    def get_item(self, request, item_id):
        return self.dataset_items.get(item_id) or _failure(404, "Dataset item not found")

    @route("GET", f"{API}/datasets/([^/]+)/runs/([^/]+)")
    def get_run(self, request, dataset, name):
        run = (self.datasets[dataset]["id"], name)
        if any((row["datasetId"], row["runName"]) == run for row in self.run_items):
            return {"id": "/".join(run)}
        return _failure(404, "Dataset run not found")

    @route("POST", f"{API}/scores")
    def create_scores(self, request):
        body, now = request.json, ingestion.iso(time.time() + self.days_later * 86400)
        if isinstance(body, dict):
            if not self._keep_score(body, now):
                return _failure(400, "Invalid score")
            return {"id": body["id"]}
        if self.version != V4:
            return _failure(400, "Invalid request data: expected object, received array")
        kept = [self._keep_score(score, score.pop("timestamp", now)) for score in body]
        if all(kept):
            return Reply(202, {"message": "Accepted"})
        errors = [{"message": "Invalid score"}] * kept.count(False)
        return Reply(207, {"accepted": sum(kept), "rejected": len(errors), "errors": errors})

    @route("POST", f"{API}/ingestion")
    def ingest(self, request):
        answer = {"successes": [], "errors": []}
        for event in request.json["batch"]:
            assert event["type"] == "score-create" and uuid.UUID(event["id"]).version == 4
            if self._keep_score(event["body"], event["timestamp"], "ScoreBody"):
                answer["successes"].append({"id": event["id"], "status": 201})
            else:
                refusal = {"id": event["id"], "status": 400, "message": "Invalid score"}
                answer["errors"].append(refusal)
        return Reply(207, answer)

    @route("GET", f"{API}/v3/scores")
    def list_scores(self, request):
        query = _single(request.query)
        shown = ["id", "name", "value", "dataType", "source", "environment"]
        shown += ["comment"] * ("details" in query.get("fields", ""))
        found = [
            {key: score.get(key) for key in shown}
            for trace_id in query["traceId"].split(",")
            for score in self._scores_of(trace_id)
        ]
        return _after_cursor(found, query, 100)

    @route("POST", f"{API}/v2/datasets")
    def upsert_dataset(self, request):
        blank = dict.fromkeys(("description", "metadata", "inputSchema", "expectedOutputSchema"))
        new = {"id": uuid.uuid4().hex, "projectId": PROJECT_ID} | blank | _MADE
        dataset = self.datasets.setdefault(request.json["name"], new)
        dataset |= request.json
        return dataset

    @route("POST", f"{API}/dataset-items")
    def upsert_item(self, request):
        # As Postgres and JavaScript would: keys change places, and 1.0 becomes 1.
        body = json.loads(
            request.body,
            object_pairs_hook=lambda pairs: dict(sorted(pairs, reverse=True)),
            parse_float=lambda text: int(float(text)) if float(text) % 1 == 0 else float(text),
        )
        if not (dataset := self.datasets.get(body["datasetName"])):
            return _failure(404, "Dataset not found")
        new = {"datasetId": dataset["id"], "status": "ACTIVE"} | _MADE
        item = self.dataset_items.setdefault(body["id"], new)
        if item["datasetId"] != dataset["id"] or len(body["id"]) > 255:
            return _failure(400, "The item's id is too long, or is in another dataset")
        item |= body | ({} if self.version == V3 else {"mediaReferences": []})
        if self.version == V4:
            item["version"] = ingestion.iso(time.time())
        return item

    @route("GET", f"{API}/dataset-items")
    def list_items(self, request):
        query = _single(request.query)
        if (name := query["datasetName"]) not in self.datasets:
            return _failure(404, "Dataset not found")
        newest_first = reversed(self.dataset_items.values())
        return _page([item for item in newest_first if item["datasetName"] == name], query)

    @route("POST", f"{API}/dataset-run-items")
    def create_run_item(self, request):
        """Each request adds a row."""
        item = self.dataset_items.get(request.json["datasetItemId"])
        if not item or item["status"] != "ACTIVE":
            return _failure(404, "Dataset item not found or not active")
        row = request.json | {"id": uuid.uuid4().hex, "datasetId": item["datasetId"]}
        self.run_items.append(row | {"visibleAt": time.monotonic() + self.delay})
        return row

    @route("GET", f"{API}/dataset-run-items")
    def list_run_items(self, request):
        query, now = _single(request.query), time.monotonic()
        run = (query["datasetId"], query["runName"])
        if not (rows := [r for r in self.run_items if (r["datasetId"], r["runName"]) == run]):
            return _failure(404, "Dataset run not found")
        return _page([row for row in rows if row["visibleAt"] <= now], query)

    def _scores_of(self, trace_id):
        return [
            {"source": "API"} | {key: value for key, value in score.items() if key != "at"}
            for score in self.stored_scores.values()
            if score.get("traceId") == trace_id
        ]

    def _visible(self, trace_id):
        now = time.monotonic()
        return [
            each
            for each in self.observations
            if trace_id in (None, each.row["traceId"]) and each.visible_at <= now
        ]

    def _keep_score(self, score, timestamp, schema="CreateScoreRequest"):
        self.violations += self.spec.mismatches(score, schema)
        assert (
            score.keys() <= self.spec.document["components"]["schemas"][schema]["properties"].keys()
        )
        assert ingestion.ENVIRONMENT.fullmatch(score["environment"])
        assert score["dataType"] == "NUMERIC" and math.isfinite(score["value"])
        assert ("traceId" in score) != ("datasetRunId" in score)
        if self.refuses_score(score):
            return False
        moment = datetime.fromisoformat(timestamp)
        assert moment.tzinfo
        self.stored_scores[score["id"], score["name"], moment.date()] = score | {"at": moment}
        return True


def _single(query):
    return {name: value for name, (value,) in query.items()}


def _newest_first(observations):
    """Within a millisecond, the order has nothing to do with which began first."""
    shuffled = sorted(observations, key=lambda each: zlib.crc32(each.row["id"].encode()))
    return sorted(shuffled, key=lambda each: each.row["startTime"], reverse=True)


def _matching(observations, type, column, operator, value):
    if (type, operator) == ("stringOptions", "any of"):
        wanted = set(value)
        return [each for each in observations if each.row[column] in wanted]
    if (type, operator) == ("stringOptions", "none of"):
        return [each for each in observations if each.row[column] not in value]
    if (type, column, operator) == ("arrayOptions", "traceTags", "all of"):
        return [each for each in observations if set(value) <= set(each.row["tags"])]
    if (type, column, operator) == ("boolean", "isRootObservation", "="):
        return [each for each in observations if (not each.row["parentObservationId"]) == value]
    assert (type, column) == ("datetime", "startTime")
    bound = datetime.fromisoformat(value).timestamp()
    return [each for each in observations if _COMPARISONS[operator](each.start, bound)]


def _after_cursor(rows, query, most):
    first, limit = int(query.get("cursor", 0)), int(query.get("limit", 50))
    assert limit <= most
    more = {"cursor": str(first + limit)} if first + limit < len(rows) else {}
    return {"data": rows[first : first + limit], "meta": more}


def _page(rows, query):
    page, limit = int(query.get("page", 1)), int(query.get("limit", 50))
    assert limit <= 100
    pages = math.ceil(len(rows) / limit)
    meta = {"page": page, "limit": limit, "totalItems": len(rows), "totalPages": pages}
    return {"data": rows[(page - 1) * limit : page * limit], "meta": meta}
