"""The fake's holdings as Braintrust's pages would show them."""

import json
import uuid
from datetime import UTC, datetime

from tests.sinks.braintrust_platform.fake import FakeBraintrust
from tests.sinks.platform import Platform, StoredItem, StoredRow, StoredScore, StoredSpan

_KINDS = {"llm": "model", "tool": "tool"}


class BraintrustPlatform(FakeBraintrust, Platform):
    prefix = "BRAINTRUST"
    credential = "BRAINTRUST__API_KEY"
    root_is_latency = True

    @property
    def server(self):
        return self

    def environment(self):
        return {
            "BRAINTRUST__ENABLED": "true",
            "BRAINTRUST__APP_URL": self.url,
            "BRAINTRUST__API_KEY": self.secret,
        }

    def carries_spans(self, request):
        traced = request.path.startswith(("/v1/experiment/", "/v1/project_logs/"))
        return traced and request.path.endswith("/insert")

    def held(self, *kinds):
        """Each row of these kinds of container, after the container's id."""
        return [
            (object_id, row)
            for (kind, object_id), rows in self.containers.items()
            for row in rows.values()
            if kind in (kinds or ("experiment", "project_logs"))
        ]

    def roots(self, *kinds):
        return [(place, row) for place, row in self.held(*kinds) if not row.get("span_parents")]

    def spans(self):
        return [_span(place, row) for place, row in self.held() if not _is_score(row)]

    def scores(self):
        comments = {
            (place, row["root_span_id"], row["span_attributes"]["name"]): row["metadata"]
            for place, row in self.held()
            if _is_score(row)
        }
        return [
            StoredScore(
                trace_id=f"{place}/{root['root_span_id']}",
                name=name,
                value=value,
                comment=comments.get((place, root["root_span_id"], name), {}).get("comment", ""),
            )
            for place, root in self.roots()
            for name, value in _numbers(root).items()
        ]

    def items(self):
        return [
            StoredItem(
                id=row["id"],
                dataset=self.objects["dataset"][place]["name"],
                text=json.dumps(row, ensure_ascii=False),
            )
            for place, row in self.held("dataset")
        ]

    def rows(self):
        return [
            StoredRow(
                experiment=place,
                item_id=root["origin"]["id"],
                trace_id=f"{place}/{root['root_span_id']}",
                scores=_numbers(root),
                seconds=self._duration(place, root["root_span_id"]),
            )
            for place, root in self.roots("experiment")
        ]

    def results(self):
        return [experiment["metadata"] for experiment in self.objects["experiment"].values()]

    def add_row(self, dataset, given, expected):
        (place,) = (i for i, each in self.objects["dataset"].items() if each["name"] == dataset)
        row = {"id": str(uuid.uuid4()), "input": given, "expected": expected, "metadata": None}
        row |= {"_xact_id": str(next(self._transactions)), "created": datetime.now(UTC).isoformat()}
        self.containers["dataset", place][row["id"]] = row
        return row["id"]

    def review(self, trace_id, name, score, comment):
        (root,) = (row for _, row in self.roots() if row["root_span_id"] == trace_id)
        root["scores"] = root.get("scores", {}) | {name: score}
        root["audit_data"] = [{"source": "app", "audit_data": {"action": "merge"}}]
        root["comments"] = [{"source": "app", "comment": {"text": comment}}]

    def _duration(self, place, root_id):
        """From the first start to the last end, leaving out the scorers' spans."""
        metrics = [
            row["metrics"]
            for row in self.containers["experiment", place].values()
            if row["root_span_id"] == root_id and row["span_attributes"].get("purpose") != "scorer"
        ]
        return max(each["end"] for each in metrics) - min(each["start"] for each in metrics)


def _is_score(row):
    return row["span_attributes"]["type"] == "score"


def _numbers(root):
    metrics = {k.removeprefix("agent_"): v for k, v in root["metrics"].items()}
    return root.get("scores", {}) | {k: v for k, v in metrics.items() if k not in ("start", "end")}


def _span(place, row):
    """Ids are unique only within a container, so they get its id in front."""
    metrics, (parent,) = row["metrics"], row.get("span_parents", [None])
    return StoredSpan(
        id=f"{place}/{row['span_id']}",
        trace_id=f"{place}/{row['root_span_id']}",
        parent_id=parent and f"{place}/{parent}",
        kind=_KINDS.get(row["span_attributes"]["type"], "other"),
        name=row["span_attributes"]["name"],
        start=metrics["start"],
        end=metrics["end"],
        thread_id=row["metadata"].get("thread_id"),
        text=json.dumps(row, ensure_ascii=False),
        error="error" in row,
        model=row["metadata"].get("model"),
        input_tokens=metrics.get("prompt_tokens", metrics.get("tokens")),
        output_tokens=metrics.get("completion_tokens"),
        user_id=row["metadata"].get("user_id"),
        cost=metrics.get("estimated_cost"),
    )
