"""The fake's holdings as LangSmith's pages would show them."""

import json
from collections import defaultdict

from tests.sinks.langsmith_platform.fake import FakeLangSmith
from tests.sinks.langsmith_platform.wire import moment
from tests.sinks.platform import Platform, StoredItem, StoredRow, StoredScore, StoredSpan

_KINDS = {"llm": "model", "tool": "tool"}


class LangSmithPlatform(FakeLangSmith, Platform):
    prefix = "LANGSMITH"
    credential = "LANGSMITH__API_KEY"
    tuning = (("settle_seconds", 0),)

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
            )
            for run in self.roots()
            if "reference_example_id" in run
        ]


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
        cost=usage.get("total_cost"),
    )
