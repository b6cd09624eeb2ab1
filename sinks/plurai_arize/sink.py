"""One sink for two products, which share span attributes and nothing else."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from plurai_arize.config import ArizeSinkConfig
from plurai_observability.bridge import (
    BaseSink,
    DatasetRow,
    Experiment,
    Review,
    RunContext,
    Span,
    Trace,
)

if TYPE_CHECKING:
    from plurai_arize.ax import Ax
    from plurai_arize.phoenix import Phoenix


class ArizeRunContext(RunContext):
    """A trial that `ArizeSink` is recording."""


class ArizeSink(BaseSink[ArizeSinkConfig]):
    """Sends to Arize AX when the config has a `space_id`, and to Phoenix otherwise."""

    config_class = ArizeSinkConfig
    context_class = ArizeRunContext
    requires = ("opentelemetry.proto", "phoenix.client", "phoenix.otel")

    def __init__(self, config: ArizeSinkConfig | None = None) -> None:
        super().__init__(config)
        if self.config.space_id:
            # AX does not say that it drops repeats, so a resend waits until it has had ample time.
            self.read_back, self.settle_seconds = "sample", 120.0
        else:
            # Phoenix acknowledges spans while they are only in its memory.
            self.read_back, self.traces_per_score_call = "always", 10

    def send_spans(self, spans: Sequence[Span]) -> None:
        self._platform.send_spans(spans)

    def stored_span_ids(self, traces: Sequence[Trace]) -> list[str]:
        return self._platform.stored_span_ids(traces)

    def fetch_trace(self, trace_id: str) -> list[dict[str, Any]]:
        return self._platform.fetch_trace(trace_id)

    def search_traces(self, since: float | None, tags: Sequence[str], limit: int) -> list[str]:
        return self._platform.search_traces(since, tags, limit)

    def fetch_reviews(self, trace_id: str) -> list[Review]:
        return self._platform.fetch_reviews(trace_id)

    def fetch_dataset(self, name: str) -> list[DatasetRow] | None:
        return self._platform.fetch_dataset(name)

    def send_scores(self, traces: Sequence[Trace]) -> None:
        self._platform.send_scores(traces)

    def trace_url(self, trace: Trace) -> str | None:
        return self._platform.trace_url(trace)

    def sync_experiment(self, experiment: Experiment) -> str | None:
        return self._platform.sync_experiment(experiment)

    def probe(self) -> None:
        self._platform.probe()

    @cached_property
    def _platform(self) -> "Ax | Phoenix":
        """Made at the first request, since Phoenix's packages take a second to import."""
        if self.config.space_id:
            from plurai_arize.ax import Ax

            return Ax(self.config, self.http)
        from plurai_arize.phoenix import Phoenix

        return Phoenix(self.config, self.http)
