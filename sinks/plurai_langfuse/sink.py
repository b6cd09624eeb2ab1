"""The Langfuse sink."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from plurai_langfuse.config import LangfuseSinkConfig
from plurai_langfuse.datasets import sync_dataset
from plurai_langfuse.observations import to_otlp
from plurai_langfuse.rest import Rest
from plurai_langfuse.server import Server
from plurai_langfuse.v3 import V3Server
from plurai_observability.bridge import (
    BaseSink,
    Experiment,
    RunContext,
    SendError,
    Span,
    Trace,
    send_otlp,
)

_FIRST_WITH_SCORE_BATCHES = (4, 59)


class LangfuseRunContext(RunContext):
    """A trial that `LangfuseSink` is recording."""


class LangfuseSink(BaseSink[LangfuseSinkConfig]):
    """Langfuse keeps a span twice if it gets it twice, so a send in doubt is read back first."""

    config_class = LangfuseSinkConfig
    context_class = LangfuseRunContext
    requires = ("langfuse", "opentelemetry.proto")
    read_back = "in_doubt"
    linking = "with_spans"

    def __init__(self, config: LangfuseSinkConfig | None = None) -> None:
        super().__init__(config)
        self._rest = Rest(self)
        self._connected: Server | None = None

    def send_spans(self, spans: Sequence[Span]) -> None:
        # The SDK's tracing API takes no span id or start time, and hides failures.
        send_otlp(
            self.http,
            self._rest.url("otel/v1/traces"),
            to_otlp(spans, self.config.environment, link=self._server().links_by_spans),
            resource={"service.name": "plurai"},
            headers=self._rest.headers | {"x-langfuse-ingestion-version": "4"},
            compress=True,
        )

    def stored_span_ids(self, traces: Sequence[Trace]) -> Iterable[str]:
        return self._server().span_ids(traces)

    def send_scores(self, traces: Sequence[Trace]) -> None:
        server, asked = self._server(), self.config.project
        server.send_scores(traces, self.settle_seconds)
        if asked and asked not in server.project:
            traces[0].note = (
                f"{self.config.variable('project')} is ignored: the keys decide the project, "
                f"and they belong to {server.project.name!r}."
            )

    def trace_url(self, trace: Trace) -> str:
        return f"{self._server().project_url}/traces/{trace.id}"

    def sync_experiment(self, experiment: Experiment) -> str:
        """No request makes an experiment: it appears with its first trace."""
        server = self._server()
        sync_dataset(server, self._rest, experiment)
        return server.experiment_url(experiment.state)

    def fetch_trace(self, trace_id: str) -> list[dict[str, Any]]:
        # With no id, the server would list the whole project.
        return self._server().observations(trace_id) if trace_id.strip() else []

    def probe(self) -> None:
        self._connect()

    def _server(self) -> Server:
        self._connected = self._connected or self._connect()
        return self._connected

    def _connect(self) -> Server:
        try:
            return self._choose_generation()(self._rest, self.config.environment)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise SendError.from_status(200, "not an answer of Langfuse's API") from error

    def _choose_generation(self) -> type[Server]:
        """A server that does not give its version is taken for a current one."""
        health = self._rest.find("health") or {}
        found = re.search(r"(\d+)\.(\d+)", str(health.get("version")))
        version = (int(found[1]), int(found[2])) if found else _FIRST_WITH_SCORE_BATCHES
        if version < (4, 0):
            return V3Server
        from plurai_langfuse.v4 import EarlyV4Server, V4Server

        return EarlyV4Server if version < _FIRST_WITH_SCORE_BATCHES else V4Server
