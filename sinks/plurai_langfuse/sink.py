"""The Langfuse sink."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from plurai_langfuse.config import LangfuseSinkConfig
from plurai_langfuse.datasets import fetch_dataset, sync_dataset
from plurai_langfuse.experiments import experiment_of
from plurai_langfuse.observations import to_otlp
from plurai_langfuse.rest import Rest
from plurai_langfuse.scores import iso_time, result_scores
from plurai_langfuse.server import Server
from plurai_langfuse.v3 import V3Server
from plurai_langfuse.v4 import EarlyV4Server, V4Server
from plurai_langfuse.writers import FIRST_SDK_WITH_THE_CALLS, HttpWriter, SdkWriter
from plurai_observability.bridge import (
    BaseSink,
    DatasetRow,
    Experiment,
    Review,
    RunContext,
    SendError,
    Span,
    Trace,
    require_sdk,
    sdk_is_at_least,
    send_otlp,
    stable_id,
)

_OLDEST_SDK = "3.10.7"
_FIRST_WITH_SCORE_BATCHES = (4, 59)


class LangfuseRunContext(RunContext):
    """A trial that `LangfuseSink` is recording."""


class LangfuseSink(BaseSink[LangfuseSinkConfig]):
    """Langfuse keeps a span twice if it gets it twice, and may drop one that it acknowledged.

    So a send in doubt is read back first, and so is a sample of each acknowledged batch.
    """

    config_class = LangfuseSinkConfig
    context_class = LangfuseRunContext
    requires = ("langfuse", "opentelemetry.proto")
    read_back = "sample"
    linking = "with_spans"

    def __init__(self, config: LangfuseSinkConfig | None = None) -> None:
        super().__init__(config)
        require_sdk("langfuse", _OLDEST_SDK)
        self._rest = Rest(self)
        self._connected: Server | None = None

    def send_spans(self, spans: Sequence[Span]) -> None:
        # The SDK's tracing API takes no span id or start time, and hides failures.
        send_otlp(
            self.http,
            self._rest.url("otel/v1/traces"),
            to_otlp(spans, self.config, link=self._server().links_by_spans),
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
        self._score_experiments(experiment)
        return server.experiment_url(experiment.state)

    def fetch_trace(self, trace_id: str) -> list[dict[str, Any]]:
        # With no id, the server would list the whole project.
        rows = self._server().observations(trace_id) if trace_id.strip() else []
        # The server lists the newest first, which tells apart some that share a millisecond.
        rows.reverse()
        return sorted(rows, key=_start_order)

    def search_traces(self, since: float | None, tags: Sequence[str], limit: int) -> list[str]:
        start = None if since is None else iso_time(datetime.fromtimestamp(since, UTC))
        found: dict[str, None] = {}
        for trace_id in self._server().trace_ids(start, tags):
            found[trace_id] = None
            if len(found) >= limit:
                break
        return list(found)[:limit]

    def fetch_reviews(self, trace_id: str) -> list[Review]:
        server = self._server()
        return server.scores(trace_id) + server.comments(trace_id) if trace_id.strip() else []

    def fetch_dataset(self, name: str) -> list[DatasetRow] | None:
        # Connecting first tells a wrong endpoint's 404 from that of an unknown dataset.
        self._server()
        return fetch_dataset(self._rest, name)

    def probe(self) -> None:
        self._connect()

    def _score_experiments(self, experiment: Experiment) -> None:
        """Puts the run's results on each trial's experiment, once, and again if they change."""
        state, digest = experiment.state, stable_id(experiment.results)
        scored = state.setdefault("results", {})
        environment = self.config.trials_environment(experiment.id_scheme)
        for trial in range(1, experiment.trials + 1) if experiment.results else ():
            if scored.get(str(trial)) != digest:
                owner = experiment_of(state, trial)
                rows = result_scores(experiment, owner.id, environment)
                self._server().score_experiment(experiment.dataset, owner, rows)
                scored[str(trial)] = digest

    def _server(self) -> Server:
        self._connected = self._connected or self._connect()
        return self._connected

    def _connect(self) -> Server:
        try:
            generation = self._choose_generation()
            has_calls = sdk_is_at_least("langfuse", FIRST_SDK_WITH_THE_CALLS)
            writer = SdkWriter if has_calls and generation is not V3Server else HttpWriter
            return generation(self._rest, self.config, writer(self._rest))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise SendError.from_status(200, "not an answer of Langfuse's API") from error

    def _choose_generation(self) -> type[Server]:
        """A server that does not give its version is taken for a current one."""
        health = self._rest.find("health") or {}
        found = re.search(r"(\d+)\.(\d+)", str(health.get("version")))
        version = (int(found[1]), int(found[2])) if found else _FIRST_WITH_SCORE_BATCHES
        if version < (4, 0):
            return V3Server
        return EarlyV4Server if version < _FIRST_WITH_SCORE_BATCHES else V4Server


def _start_order(row: dict[str, Any]) -> tuple[str, str]:
    """Langfuse keeps only milliseconds. The ids of our own tool calls count up within one."""
    is_our_tool = isinstance(metadata := row.get("metadata"), dict) and "tool_status" in metadata
    return str(row.get("startTime")), row["id"] if is_our_tool else ""
