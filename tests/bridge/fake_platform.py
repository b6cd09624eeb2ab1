"""A platform with datasets and read-back, and a sink for it that can play each kind of vendor."""

import json
import time
from typing import ClassVar

from pydantic import SecretStr

from plurai_observability.bridge import BaseSink, SinkConfig
from tests.sinks.fake_server import FakeServer, Reply, route
from tests.sinks.platform import Platform, StoredItem, StoredRow, StoredScore, StoredSpan


class ToyConfig(SinkConfig):
    prefix: ClassVar[str] = "TOY"
    endpoint: str
    api_key: SecretStr

    @classmethod
    def vendor_variables(cls, variables):
        return {"api_key": ["TOYCO_API_KEY"], "endpoint": ["TOYCO_URL"]}


class ToySink(BaseSink[ToyConfig]):
    config_class = ToyConfig

    def send_spans(self, spans):
        self._post("spans", [self._span(span) for span in spans])

    def stored_span_ids(self, traces):
        return self._post("search", [trace.id for trace in traces])

    def send_scores(self, traces):
        self._post(
            "scores",
            [
                {
                    "trace": trace.id,
                    "seconds": trace.agent_seconds,
                    "scores": [vars(score) for score in trace.scores],
                    "link": _link(trace) if self.linking == "with_scores" else None,
                }
                for trace in traces
            ],
        )

    def sync_experiment(self, experiment):
        items = [vars(item) | {"dataset": experiment.dataset} for item in experiment.items]
        self._post("items", items)
        experiment.state["id"] = experiment.name
        return f"{self.config.endpoint}/experiments/{experiment.run_id}"

    def trace_url(self, trace):
        return f"{self.config.endpoint}/traces/{trace.id}"

    def _span(self, span):
        trace = span.trace
        content = [span.name, span.input, span.output, span.metadata, span.error, trace.tags]
        content += [span.tools, span.parameters]
        kept = ("id", "name", "model", "input_tokens", "output_tokens", "cost")
        return {name: getattr(span, name) for name in kept} | {
            "trace_id": trace.id,
            "parent_id": span.parent and span.parent.id,
            "kind": span.kind if span.kind in ("model", "tool") else "other",
            "start": span.started_at.timestamp(),
            "end": span.ended_at.timestamp(),
            "thread_id": trace.thread_id,
            "user_id": trace.user_id,
            "text": json.dumps(content, ensure_ascii=False, allow_nan=False),
            "error": span.error is not None,
            "link": None if self.linking == "with_scores" else _link(trace),
        }

    def _post(self, path, data):
        headers = {"key": self.config.api_key.get_secret_value()}
        return self.http.json("POST", f"{self.config.endpoint}/{path}", json=data, headers=headers)


def _link(trace):
    return trace.experiment and [trace.experiment["id"], trace.item.id]


class ToyPlatform(FakeServer, Platform):
    """`repeats` says what a span sent twice does: `ignored`, `doubled` or `conflict`."""

    prefix, credential, secret = "TOY", "TOY__API_KEY", "toy-k3y"

    def __init__(self, repeats, **tuning):
        super().__init__()
        self.server, self.repeats, self.tuning = self, repeats, tuple(tuning.items())
        self.lag = 0.02 if "read_back" in tuning else 0
        self._seconds = {}
        self.discards = lambda span: False
        self._spans, self._ids, self._scores, self._items, self._links = [], set(), {}, {}, {}

    @route("POST", "/spans")
    def take_spans(self, request):
        rows = request.json
        if self.repeats == "conflict" and any(row["id"] in self._ids for row in rows):
            return Reply(409, "exists")
        for row in rows:
            link, span = row.pop("link"), StoredSpan(**row)
            if not self.discards(span) and (self.repeats == "doubled" or span.id not in self._ids):
                self._ids.add(span.id)
                self._spans.append((time.monotonic() + self.lag, span))
                self._links |= {span.trace_id: link} if link else {}
        return {}

    @route("POST", "/search")
    def search(self, request):
        wanted, now = set(request.json), time.monotonic()
        return [span.id for shown, span in self._spans if span.trace_id in wanted and shown <= now]

    @route("POST", "/scores")
    def take_scores(self, request):
        for row in request.json:
            self._links |= {row["trace"]: row["link"]} if row["link"] else {}
            self._seconds[row["trace"]] = row["seconds"]
            for score in row["scores"]:
                fields = {name: score[name] for name in ("name", "value", "comment")}
                self._scores[score["id"]] = StoredScore(trace_id=row["trace"], **fields)
        return {}

    @route("POST", "/items")
    def take_items(self, request):
        for row in request.json:
            text = json.dumps(row)
            self._items[row["id"]] = StoredItem(id=row["id"], dataset=row["dataset"], text=text)
        return {}

    def environment(self):
        return {"TOY__ENABLED": "1", "TOY__ENDPOINT": self.url, "TOY__API_KEY": self.secret}

    def carries_spans(self, request):
        return request.path == "/spans"

    def spans(self):
        return [span for _, span in self._spans]

    def scores(self):
        return list(self._scores.values())

    def items(self):
        return list(self._items.values())

    def rows(self):
        scores = self.scores()
        return [
            StoredRow(
                experiment=experiment,
                item_id=item_id,
                trace_id=trace_id,
                scores={score.name: score.value for score in scores if score.trace_id == trace_id},
                seconds=self._seconds.get(trace_id, 0),
            )
            for trace_id, (experiment, item_id) in self._links.items()
        ]
