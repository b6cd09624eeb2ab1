"""A whole sink: it posts spans and scores as JSON. WEBHOOK__ENABLED=true turns it on.

Batching, retries, deadlines, redaction and the ledger all come from `BaseSink`.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import SecretStr

from plurai_observability.bridge import BaseSink, SinkConfig, Span, Trace


class WebhookSinkConfig(SinkConfig):
    prefix: ClassVar[str] = "WEBHOOK"
    endpoint: str
    token: SecretStr | None = None


class WebhookSink(BaseSink[WebhookSinkConfig]):
    """A row may arrive twice after a failure, so the receiver should keep one per `id`."""

    config_class = WebhookSinkConfig

    def send_spans(self, spans: Sequence[Span]) -> None:
        rows = [
            {
                "id": span.id,
                "trace_id": span.trace.id,
                "parent_id": span.parent.id if span.parent else None,
                "kind": span.kind,
                "name": span.name,
                "started_at": span.started_at.isoformat(),
                "ended_at": span.ended_at.isoformat(),
                "input": span.input,
                "output": span.output,
                "error": span.error,
                "metadata": span.metadata,
            }
            for span in spans
        ]
        self._post("spans", rows)

    def send_scores(self, traces: Sequence[Trace]) -> None:
        rows = [
            {"id": score.id, "trace_id": trace.id, "name": score.name, "value": score.value}
            for trace in traces
            for score in trace.scores
        ]
        self._post("scores", rows)

    def _post(self, path: str, rows: list[dict[str, Any]]) -> None:
        token = self.config.token
        self.http.request(
            "POST",
            f"{self.config.endpoint}/{path}",
            json={"project": self.config.project, path: rows},
            headers={"authorization": f"Bearer {token.get_secret_value()}"} if token else {},
        )
