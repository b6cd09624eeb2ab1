"""One test's corner of the real Phoenix: a project and datasets of its own, behind a proxy."""

import json
import uuid
from datetime import datetime

import httpx

from tests.sinks.arize.stored import stored_span
from tests.sinks.fake_server import Proxy, Reply
from tests.sinks.platform import Platform, StoredItem, StoredRow, StoredScore


class RealPhoenix(Proxy, Platform):
    """The server runs without authentication, so the proxy checks the key."""

    prefix = "ARIZE"
    credential = "ARIZE__API_KEY"
    secret = "phoenix-k3y"
    tuning = (("settle_seconds", 3.0),)

    def __init__(self, upstream):
        super().__init__(upstream)
        self.server = self
        self.direct = httpx.Client(base_url=upstream, timeout=120, verify=False)
        self._mark = uuid.uuid4().hex[:8]
        self.project = f"project-{self._mark}"

    def __exit__(self, *details):
        self.direct.close()
        super().__exit__(*details)

    def handle(self, request):
        if request.headers.get("authorization") != f"Bearer {self.secret}":
            return Reply(401, "Invalid token")
        return super().handle(request)

    def environment(self):
        return {
            "ARIZE__ENABLED": "true",
            "ARIZE__ENDPOINT": self.url,
            "ARIZE__API_KEY": self.secret,
            "ARIZE__PROJECT": self.project,
        }

    def carries_spans(self, request):
        return request.path == "/v1/traces"

    def dataset_name(self, name):
        return f"{name} {self._mark}"

    def get(self, path, **query):
        return self.direct.get(f"/v1/{path}", params=query).raise_for_status().json()

    def pages(self, path, **query):
        page = self.get(path, **query)
        later = page.get("next_cursor") and self.pages(
            path, **query | {"cursor": page["next_cursor"]}
        )
        return page["data"] + (later or [])

    def graphql(self, query, **variables):
        """What Phoenix's own pages call."""
        answer = self.direct.post("/graphql", json={"query": query, "variables": variables}).json()
        assert not answer.get("errors"), answer
        return answer["data"]

    def project_id(self):
        found = self.pages("projects", name_contains=self.project, include_experiment_projects=True)
        return next((each["id"] for each in found if each["name"] == self.project), None)

    def raw_spans(self, **query):
        project = self.project_id()
        return self.pages(f"projects/{project}/spans", limit=1000, **query) if project else []

    def datasets(self):
        return [each for each in self.pages("datasets", limit=100) if self._mark in each["name"]]

    def experiments(self):
        """Oldest first."""
        return [
            experiment
            for dataset in self.datasets()
            for experiment in self.pages(f"datasets/{dataset['id']}/experiments")[::-1]
        ]

    def annotations(self):
        roots = {
            span["context"]["span_id"]: span["context"]["trace_id"]
            for span in self.raw_spans(parent_id="null")
        }
        path, ids = f"projects/{self.project_id()}/span_annotations", list(roots)
        return [
            annotation | {"trace_id": roots[annotation["span_id"]]}
            for first in range(0, len(ids), 100)
            for annotation in self.pages(path, span_ids=ids[first : first + 100], limit=1000)
        ]

    def spans(self):
        return [
            stored_span(
                span["span_kind"],
                span["attributes"],
                span,
                id=span["context"]["span_id"],
                trace_id=span["context"]["trace_id"],
                parent_id=span["parent_id"],
                name=span["name"],
                start=datetime.fromisoformat(span["start_time"]).timestamp(),
                end=datetime.fromisoformat(span["end_time"]).timestamp(),
                error=span["status_code"] == "ERROR",
            )
            for span in self.raw_spans()
        ]

    def scores(self):
        return [
            StoredScore(
                trace_id=annotation["trace_id"],
                name=annotation["name"],
                value=annotation["result"]["score"],
                comment=annotation["result"]["explanation"] or "",
            )
            for annotation in self.annotations()
        ]

    def items(self):
        return [
            StoredItem(id=row["node_id"], dataset=dataset["name"], text=json.dumps(row))
            for dataset in self.datasets()
            for row in self.get(f"datasets/{dataset['id']}/examples")["data"]["examples"]
        ]

    def runs(self, experiment):
        """Phoenix's export, which holds the runs that the experiment's page shows."""
        response = self.direct.get(f"/v1/experiments/{experiment['id']}/json")
        return [] if response.status_code == 404 else response.raise_for_status().json()

    def rows(self):
        return [
            StoredRow(
                experiment=experiment["id"],
                item_id=run["example_id"],
                trace_id=run["trace_id"],
                scores={each["name"]: each["score"] for each in run["annotations"]},
                seconds=run["latency_ms"] / 1000,
            )
            for experiment in self.experiments()
            for run in self.runs(experiment)
        ]

    def results(self):
        return [experiment["metadata"] for experiment in self.experiments()]

    def add_row(self, dataset, given, expected):
        body = {"action": "append", "name": dataset, "inputs": [given], "outputs": [expected]}
        made = self.direct.post("/v1/datasets/upload?sync=true", json=body).raise_for_status()
        rows = self.get(f"datasets/{made.json()['data']['dataset_id']}/examples")
        return next(row["id"] for row in rows["data"]["examples"] if row["input"] == given)

    def review(self, trace_id, name, score, comment):
        span_id = self.raw_spans(trace_id=trace_id)[0]["context"]["span_id"]
        mark = {"trace_id": trace_id, "name": name, "annotator_kind": "HUMAN"}
        body = {"data": [mark | {"result": {"score": score}}]}
        self.direct.post("/v1/trace_annotations?sync=true", json=body).raise_for_status()
        note = {"data": {"span_id": span_id, "note": comment}}
        self.direct.post("/v1/span_notes", json=note).raise_for_status()
