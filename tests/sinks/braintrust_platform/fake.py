"""Braintrust's API and its login route. It checks requests against the OpenAPI document."""

import itertools
import uuid
from collections import defaultdict
from datetime import UTC, datetime
from operator import itemgetter

from tests.sinks.fake_server import FakeServer, Reply, route

LARGEST_BODY = 6 * 2**20
# The SDK calls these, and the document leaves them out.
_UNDOCUMENTED = ("/api/apikey/login", "/btql")


class FakeBraintrust(FakeServer):
    secret = "sk-bt-k3y"

    def __init__(self, spec):
        super().__init__()
        self.spec = spec
        self.orgs = {"Acme & Co": str(uuid.uuid4())}
        self.api_url = self.url
        """What the login names as the organizations' API."""
        self.objects = {"project": {}, "dataset": {}, "experiment": {}}
        self.containers = defaultdict(dict)
        """The present version of each row by its id, under its container's type and id."""
        self.replaced = defaultdict(list)
        self.largest_page = 1000
        self._transactions = itertools.count(1000192656880881099)

    def handle(self, request):
        if request.headers.get("authorization") != f"Bearer {self.secret}":
            return Reply(401, "Invalid API key")
        if len(request.body) > LARGEST_BODY:
            return Reply(413, "Request Entity Too Large")
        if request.path not in _UNDOCUMENTED and (problems := self.spec.problems(request)):
            self.violations += problems
            return Reply(400, problems[0])
        return super().handle(request)

    @route("POST", "/api/apikey/login")
    def log_in(self, request):
        orgs = [{"id": i, "name": name, "api_url": self.api_url} for name, i in self.orgs.items()]
        return {"org_info": orgs}

    @route("GET", "/v1/organization/(.+)")
    def read_organization(self, request, org_id):
        return next({"id": i, "name": name} for name, i in self.orgs.items() if i == org_id)

    @route("POST", "/v1/(project|dataset|experiment)")
    def register(self, request, kind):
        """An existing name gives that object back unchanged."""
        body = request.json
        assert not body.get("ensure_new")
        if kind == "project":
            owner = "org_id"
            body[owner] = self.orgs[body.pop("org_name", next(iter(self.orgs)))]
        else:
            owner = "project_id"
            assert body[owner] in self.objects["project"]
        assert body.get("dataset_id") in (None, *self.objects["dataset"])
        for known in self.objects[kind].values():
            if (known["name"], known[owner]) == (body["name"], body[owner]):
                return known
        made = body | {"id": str(uuid.uuid4())}
        self.objects[kind][made["id"]] = made
        return made

    @route("GET", "/v1/(project|dataset|experiment)")
    def list_objects(self, request, kind):
        query = {name: value for name, (value,) in request.query.items()}
        wanted = {
            "name": query.get(f"{kind}_name"),
            "project_id": query.get("project_id"),
            "org_id": self.orgs.get(query.get("org_name")),
        }
        found = [
            each
            for each in reversed(self.objects[kind].values())
            if all(value in (None, each.get(key)) for key, value in wanted.items())
        ]
        return {"objects": found[: int(query["limit"])]}

    @route("PATCH", "/v1/experiment/(.+)")
    def update_experiment(self, request, experiment_id):
        self.objects["experiment"][experiment_id] |= request.json
        return self.objects["experiment"][experiment_id]

    @route("POST", "/v1/(project_logs|dataset|experiment)/(.+)/insert")
    def insert(self, request, kind, object_id):
        if object_id not in self.objects[kind.removesuffix("_logs")]:
            return Reply(403, f"Missing read access to {kind} id {object_id}, or it does not exist")
        events = request.json["events"]
        if any(event.get("tags") and event.get("span_parents") for event in events):
            return Reply(400, "Tags can only be logged to the root span")
        rows, version = self.containers[kind, object_id], str(next(self._transactions))
        for event in events:
            assert not event.get("_is_merge")
            if earlier := rows.pop(event["id"], None):
                self.replaced[kind, object_id].append(earlier)
            ids = {"span_id": event["id"], "root_span_id": event["id"]}
            filled_in = ids | {"created": datetime.now(UTC).isoformat(), "expected": None}
            stamped = {"_xact_id": version, "tags": event.get("tags") or None}
            stamped["is_root"] = not event.get("span_parents")
            rows[event["id"]] = filled_in | event | stamped
        return {"row_ids": [event["id"] for event in events]}

    @route("POST", "/v1/dataset/(.+)/fetch")
    def fetch(self, request, dataset_id):
        """Newest first, and then rows again in their older versions."""
        key = ("dataset", dataset_id)
        rows = [*reversed(self.containers[key].values()), *reversed(self.replaced[key])]
        return self._page("events", rows, request.json)

    @route("POST", "/btql")
    def btql(self, request):
        query = request.json["query"]
        assert query["from"]["op"] == "function"
        (kind,) = query["from"]["name"]["name"]
        rows = [
            row
            for source in query["from"]["args"]
            for row in reversed(self.containers[kind, source["value"]].values())
            if _holds(query["filter"], row)
        ]
        for order in query.get("sort", ()):
            (field,) = order["expr"]["name"]
            rows.sort(key=itemgetter(field), reverse=order["dir"] == "desc")
        if query["select"] != [{"op": "star"}]:
            fields = {each["alias"]: each["expr"]["name"][0] for each in query["select"]}
            rows = [{alias: row[name] for alias, name in fields.items()} for row in rows]
        return self._page("data", rows, query)

    def _page(self, name, rows, query):
        first = int(query.get("cursor") or 0)
        page = rows[first : first + min(query["limit"], self.largest_page)]
        return {name: page} | ({"cursor": str(first + len(page))} if page else {})


def _holds(condition, row):
    def value(name):
        operand = condition[name]
        return operand["value"] if operand["op"] == "literal" else row[operand["name"][0]]

    match condition["op"]:
        case "or" | "and" as joiner:
            combine = any if joiner == "or" else all
            return combine(_holds(child, row) for child in condition["children"])
        case "includes":
            return value("needle") in (value("haystack") or ())
        case "ge":
            return datetime.fromisoformat(value("left")) >= datetime.fromisoformat(value("right"))
    assert condition["op"] == "eq"
    return value("left") == value("right")
