"""The fake's contents, as Langfuse's pages would show them."""

import json
import time
import uuid
from collections import defaultdict

from tests.sinks.langfuse_platform.fake import API, PUBLIC_KEY, SECRET_KEY, V3, V4, FakeLangfuse
from tests.sinks.langfuse_platform.ingestion import iso
from tests.sinks.openapi import load_spec
from tests.sinks.platform import Platform, StoredItem, StoredRow, StoredScore, StoredSpan

_KINDS = {"GENERATION": "model", "TOOL": "tool"}


class LangfusePlatform(FakeLangfuse, Platform):
    prefix = "LANGFUSE"
    credential = "LANGFUSE__SECRET_KEY"
    secret = SECRET_KEY
    tuning = (("settle_seconds", 0.1),)
    root_is_latency = True

    def __init__(self, shared, version=V4):
        super().__init__(load_spec(shared / "platforms/langfuse.openapi.json"), version)
        self.server = self

    def environment(self):
        return {
            "LANGFUSE__ENABLED": "true",
            "LANGFUSE__ENDPOINT": self.url,
            "LANGFUSE__PUBLIC_KEY": PUBLIC_KEY,
            "LANGFUSE__SECRET_KEY": SECRET_KEY,
        }

    def carries_spans(self, request):
        return request.path == f"{API}/otel/v1/traces"

    def posts(self, path):
        return [r for r in self.requests if (r.method, r.path) == ("POST", f"{API}/{path}")]

    def spans(self):
        return list(map(_span, self.observations))

    def scores(self):
        return [
            StoredScore(
                trace_id=score["traceId"],
                name=score["name"],
                value=score["value"],
                comment=score.get("comment", ""),
            )
            for score in self.stored_scores.values()
            if "traceId" in score
        ]

    def items(self):
        return [
            StoredItem(id=id, dataset=item["datasetName"], text=_text(item))
            for id, item in self.dataset_items.items()
        ]

    def rows(self):
        scores = defaultdict(dict)
        for score in self.stored_scores.values():
            scores[score.get("traceId"), score.get("observationId")][score["name"]] = score["value"]
        seconds = {
            each.row["traceId"]: each.end - each.start
            for each in self.observations
            if not each.row["parentObservationId"]
        }
        return [
            StoredRow(
                experiment=name,
                item_id=item,
                trace_id=trace,
                scores=scores[trace, root],
                seconds=seconds[trace],
            )
            for name, item, trace, root in self._links()
        ]

    def results(self):
        experiments = {each.experiment["id"] for each in self.observations if each.experiment}
        experiments |= {f"{row['datasetId']}/{row['runName']}" for row in self.run_items}
        scores = self.stored_scores.values()
        return [
            {s["name"]: s["value"] for s in scores if s.get("datasetRunId") == experiment}
            for experiment in experiments
        ]

    def add_row(self, dataset, given, expected):
        row = {"id": uuid.uuid4().hex, "input": given, "expectedOutput": expected, "metadata": None}
        row |= {"datasetName": dataset, "datasetId": self.datasets[dataset]["id"]}
        self.dataset_items[row["id"]] = row | {"status": "ACTIVE", "createdAt": iso(time.time())}
        return row["id"]

    def review(self, trace_id, name, score, comment):
        mark = {"traceId": trace_id, "name": name, "value": score, "dataType": "NUMERIC"}
        self.stored_scores[trace_id, name, None] = mark | {"source": "ANNOTATION"}
        span = next(each.row["id"] for each in self.observations if each.row["traceId"] == trace_id)
        place = {"objectType": "OBSERVATION", "objectId": span}
        self.comments.append(place | {"content": comment, "authorUserId": "u1"})

    def _links(self):
        if self.version == V3:
            return [
                (row["runName"], row["datasetItemId"], row["traceId"], row.get("observationId"))
                for row in self.run_items
            ]
        # The view keeps the latest trace of each item.
        latest = {}
        for each in self.observations:
            link, row = each.experiment, each.row
            if link.get("item.root_observation_id") == row["id"]:
                item = link["item.id"]
                assert self.dataset_items[item]["datasetId"] == link["dataset.id"]
                latest[link["id"], item] = (link["name"], item, row["traceId"], row["id"])
        return latest.values()


def _span(observation):
    row = observation.row
    usage = row["usageDetails"]
    inputs = [count for kind, count in usage.items() if "input" in kind]
    return StoredSpan(
        id=row["id"],
        trace_id=row["traceId"],
        parent_id=row["parentObservationId"],
        kind=_KINDS.get(row["type"], "other"),
        name=row["name"],
        start=observation.start,
        end=observation.end,
        thread_id=row["sessionId"],
        text=_text([row, observation.trace_metadata, observation.experiment]),
        error=row["level"] == "ERROR",
        model=row["model"],
        input_tokens=sum(inputs) if inputs else None,
        output_tokens=usage.get("output"),
        user_id=row["userId"],
        cost=row["costDetails"].get("total"),
    )


def _text(value):
    return json.dumps(value, ensure_ascii=False)
