"""An OTLP collector that keeps every span it is sent, repeats included."""

import json

from tests.sinks.fake_server import FakeServer, Reply, route
from tests.sinks.otlp_wire import decode_spans, export_reply
from tests.sinks.platform import Platform, StoredScore, StoredSpan

_KINDS = {"chat": "model", "execute_tool": "tool"}


class FakeCollector(FakeServer, Platform):
    prefix = "OTLP"
    credential = "OTLP__HEADERS"
    secret = "otlp-k3y"
    exactly_once = has_datasets = has_urls = False

    def __init__(self):
        super().__init__()
        self.server = self
        self.received = []

    @route("POST", "/v1/traces")
    def export(self, request):
        if request.headers.get("authorization") != f"Bearer {self.secret}":
            return Reply(401, "bad credentials")
        self.received += decode_spans(request)
        return export_reply()

    def environment(self):
        return {
            "OTLP__ENABLED": "true",
            "OTLP__ENDPOINT": self.url,
            "OTLP__HEADERS": f"Authorization=Bearer%20{self.secret}",
        }

    def carries_spans(self, request):
        return True

    def spans(self):
        return [
            StoredSpan(
                id=span.id,
                trace_id=span.trace_id,
                parent_id=span.parent_id,
                kind=_KINDS.get(span.attributes.get("gen_ai.operation.name"), "other"),
                name=span.name,
                start=span.start,
                end=span.end,
                thread_id=span.attributes.get("gen_ai.conversation.id"),
                text=json.dumps(vars(span), ensure_ascii=False),
                error=span.error is not None,
                model=span.attributes.get("gen_ai.request.model"),
                input_tokens=span.attributes.get("gen_ai.usage.input_tokens"),
                output_tokens=span.attributes.get("gen_ai.usage.output_tokens"),
                user_id=span.attributes.get("user.id"),
                cost=span.attributes.get("gen_ai.usage.cost"),
            )
            for span in self.received
        ]

    def scores(self):
        return [
            StoredScore(
                trace_id=span.trace_id,
                name=event["gen_ai.evaluation.name"],
                value=event["gen_ai.evaluation.score.value"],
                comment=event.get("gen_ai.evaluation.explanation", ""),
            )
            for span in self.received
            for name, event in span.events
            if name == "gen_ai.evaluation.result"
        ]
