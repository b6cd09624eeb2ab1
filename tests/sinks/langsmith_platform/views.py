"""The fake's holdings as LangSmith's pages would show them."""

import json
import uuid
from collections import defaultdict

from tests.sinks.langsmith_platform.fake import FakeLangSmith
from tests.sinks.langsmith_platform.wire import moment
from tests.sinks.platform import Platform, StoredItem, StoredRow, StoredScore, StoredSpan

_KINDS = {"llm": "model", "tool": "tool"}


class LangSmithPlatform(FakeLangSmith, Platform):
    prefix = "LANGSMITH"
    credential = "LANGSMITH__API_KEY"
    tuning = (("settle_seconds", 0),)
    root_is_latency = True

    @property
    def server(self):
        return self

    def environment(self):
        return {
            "LANGSMITH__ENABLED": "true",
            "LANGSMITH__ENDPOINT": self.url,
            "LANGSMITH__API_KEY": self.secret,
        }

    def carries_spans(self, request):
        return request.path.endswith("/runs/batch")

    def roots(self):
        return [run for run in self.runs.values() if "parent_run_id" not in run]

    def spans(self):
        return [_span(run) for run in self.runs.values()]

    def scores(self):
        return [
            StoredScore(
                trace_id=feedback["trace_id"],
                name=feedback["key"],
                value=feedback.get("score", feedback.get("value")),
                comment=feedback.get("comment", ""),
            )
            for feedback in self.feedback
        ]

    def items(self):
        return [
            StoredItem(
                id=example["id"],
                dataset=self.datasets[example["dataset_id"]]["name"],
                text=json.dumps(example, ensure_ascii=False),
            )
            for example in self.examples.values()
        ]

    def rows(self):
        scores = defaultdict(dict)
        for score in self.scores():
            scores[score.trace_id][score.name] = score.value
        return [
            StoredRow(
                experiment=self.sessions[run["session_id"]]["name"],
                item_id=run["reference_example_id"],
                trace_id=run["trace_id"],
                scores=scores[run["id"]],
                seconds=(moment(run["end_time"]) - moment(run["start_time"])).total_seconds(),
            )
            for run in self.roots()
            if "reference_example_id" in run
        ]

    def results(self):
        """An experiment with no end time shows as still running."""
        return [
            each["extra"]["metadata"] for each in self.sessions.values() if each.get("end_time")
        ]

    def add_row(self, dataset, given, expected):
        (place,) = (i for i, each in self.datasets.items() if each["name"] == dataset)
        row = {"id": str(uuid.uuid4()), "dataset_id": place, "inputs": given, "outputs": expected}
        self._store_examples({row["id"]: row})
        return row["id"]

    def review(self, trace_id, name, score, comment):
        run_id = [run["id"] for run in self.runs.values() if run["trace_id"] == trace_id][-1]
        place = {"id": str(uuid.uuid4()), "run_id": run_id, "trace_id": trace_id}
        mark = {"key": name, "score": score, "comment": comment}
        self.feedback.append(place | mark | {"feedback_source": {"type": "app"}})


def _span(run):
    metadata = run["extra"]["metadata"]
    usage = metadata.get("usage_metadata", {})
    return StoredSpan(
        id=run["id"],
        trace_id=run["trace_id"],
        parent_id=run.get("parent_run_id"),
        kind=_KINDS.get(run["run_type"], "other"),
        name=run["name"],
        start=moment(run["start_time"]).timestamp(),
        end=moment(run["end_time"]).timestamp(),
        thread_id=metadata.get("thread_id"),
        text=json.dumps(run, ensure_ascii=False),
        error="error" in run,
        model=metadata.get("ls_model_name"),
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        user_id=metadata.get("user_id"),
        cost=usage.get("total_cost"),
    )
