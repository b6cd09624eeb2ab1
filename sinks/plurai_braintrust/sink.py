"""The Braintrust sink."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from urllib.parse import quote, urlencode

from plurai_braintrust import datasets, reading
from plurai_braintrust.account import Account
from plurai_braintrust.config import BraintrustSinkConfig
from plurai_braintrust.rows import Container, Json, row_ids, score_rows, span_rows
from plurai_observability.bridge import (
    BaseSink,
    DatasetRow,
    Experiment,
    Review,
    RunContext,
    Span,
    Trace,
    require_sdk,
)

_OLDEST_SDK = "0.3.15"
# A run starts about when its sink is built. An earlier one was played by another process.
_START_UP_SECONDS = 60
# Characters. Longer reasons are sent apart, so that they can be cut if the server refuses them.
_SHORT_REASONS = 5_000


class BraintrustRunContext(RunContext):
    """A trial that `BraintrustSink` is recording."""


class BraintrustSink(BaseSink[BraintrustSinkConfig]):
    """A trial goes to its run's experiment, or to the project's logs when it has none.

    A row replaces the one with its id, so everything can be sent again.
    """

    config_class = BraintrustSinkConfig
    context_class = BraintrustRunContext
    requires = ("braintrust",)
    linking = "by_copy"

    def __init__(self, config: BraintrustSinkConfig | None = None) -> None:
        super().__init__(config)
        require_sdk("braintrust", _OLDEST_SDK)
        self._built_at = time.time()
        self._last_read: tuple[str | None, list[Json]] = None, []

    def send_spans(self, spans: Sequence[Span]) -> None:
        by_trace = groupby(spans, key=lambda span: span.trace)
        rows = [(trace, span_rows(trace, list(own))) for trace, own in by_trace]
        # Short reasons go with the spans, which saves a request.
        explained = [s.trace for s in spans if s.parent is None and _has_short_reasons(s.trace)]
        self._insert(rows + [(trace, score_rows(trace)) for trace in explained])
        for trace in explained:
            trace.state["explained"] = True

    def stored_span_ids(self, traces: Sequence[Trace]) -> Iterator[str]:
        by_container: dict[Container, list[Trace]] = defaultdict(list)
        for trace in traces:
            by_container[self._container(trace)].append(trace)
        for container, own in by_container.items():
            roots = [trace.transcript_id for trace in own]
            stored = reading.stored_row_ids(self._account, container, roots)
            for trace in own:
                yield from (span for span, row in row_ids(trace).items() if row in stored)

    def send_scores(self, traces: Sequence[Trace]) -> None:
        """Only long reasons are left. The scores are on the root, so a resend cannot erase them."""
        self._insert((t, score_rows(t)) for t in traces if not t.state.get("explained"))

    def trace_url(self, trace: Trace) -> str | None:
        container = self._container(trace)
        query = {
            "object_type": container.type,
            "object_id": container.id,
            "id": trace.transcript_id,
        }
        return self._page(f"object?{urlencode(query)}")

    def sync_experiment(self, experiment: Experiment) -> str | None:
        is_playing = experiment.started_at > self._built_at - _START_UP_SECONDS
        record = datasets.sync_experiment(self._account, experiment, is_playing=is_playing)
        name = quote(record["name"], safe="")
        return self._page(f"p/{quote(self.config.project, safe='')}/experiments/{name}")

    def fetch_trace(self, trace_id: str) -> list[Json]:
        rows = reading.fetch_trace(self._account, trace_id)
        self._last_read = trace_id, rows
        return rows

    def search_traces(self, since: float | None, tags: Sequence[str], limit: int) -> list[str]:
        return reading.search_traces(self._account, since, tags, limit)

    def fetch_reviews(self, trace_id: str) -> list[Review]:
        # The cheaper plans allow few queries, and a caller has usually just read the trace.
        last_id, rows = self._last_read
        return list(reading.reviews_in(rows if last_id == trace_id else self.fetch_trace(trace_id)))

    def fetch_dataset(self, name: str) -> list[DatasetRow] | None:
        return datasets.fetch_dataset(self._account, name)

    def probe(self) -> None:
        self._account.existing_project()

    def release(self) -> None:
        if account := vars(self).pop("_account", None):
            account.close()

    @cached_property
    def _account(self) -> Account:
        """Made at the first request, since the SDK takes half a second to import."""
        return Account(self.config)

    def _container(self, trace: Trace) -> Container:
        if trace.experiment:
            return Container("experiment", trace.experiment["experiment"])
        return Container("project_logs", self._account.project["id"])

    def _insert(self, rows_of_traces: Iterable[tuple[Trace, Iterable[Json]]]) -> None:
        batches: dict[Container, list[Json]] = defaultdict(list)
        for trace, rows in rows_of_traces:
            batches[self._container(trace)] += rows
        for container, batch in batches.items():
            if batch:
                self._account.insert(container, batch)

    def _page(self, path: str) -> str | None:
        org = quote(self._account.org_name, safe="")
        return f"{self.config.app_url}/app/{org}/{path}" if org else None


def _has_short_reasons(trace: Trace) -> bool:
    return sum(len(score.comment) for score in trace.scores) <= _SHORT_REASONS
