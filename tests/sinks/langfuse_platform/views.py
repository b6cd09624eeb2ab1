"""The fake's contents, as Langfuse's pages would show them."""

import json
from collections import defaultdict

from tests.sinks.langfuse_platform.fake import API, PUBLIC_KEY, SECRET_KEY, V3, V4, FakeLangfuse
from tests.sinks.openapi import load_spec
from tests.sinks.platform import Platform, StoredItem, StoredRow, StoredScore, StoredSpan

_KINDS = {"GENERATION": "model", "TOOL": "tool"}


class LangfusePlatform(FakeLangfuse, Platform):
    prefix = "LANGFUSE"
    credential = "LANGFUSE__SECRET_KEY"
    secret = SECRET_KEY
    tuning = (("settle_seconds", 0.1),)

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
        ]

    def items(self):
        return [
            StoredItem(id=id, dataset=item["datasetName"], text=_text(item))
            for id, item in self.dataset_items.items()
        ]

    def rows(self):
        scores = defaultdict(dict)
        for score in self.stored_scores.values():
            scores[score["traceId"], score.get("observationId")][score["name"]] = score["value"]
        return [
            StoredRow(experiment=name, item_id=item, trace_id=trace, scores=scores[trace, root])
            for name, item, trace, root in self._links()
        ]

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
        cost=row["costDetails"].get("total"),
    )


def _text(value):
    return json.dumps(value, ensure_ascii=False)
