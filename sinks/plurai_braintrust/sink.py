"""The Braintrust sink."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from plurai_braintrust import datasets, reading
from plurai_braintrust.config import BraintrustSinkConfig
from plurai_braintrust.rows import Container, Json, score_rows, span_rows
from plurai_observability.bridge import BaseSink, Experiment, RunContext, Span, Trace

if TYPE_CHECKING:
    from plurai_braintrust.account import Account

# Longer ones go by themselves, where they can be cut if the server finds them too large.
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

    def send_spans(self, spans: Sequence[Span]) -> None:
        by_trace = groupby(spans, key=lambda span: span.trace)
        rows = [(trace, span_rows(trace, list(own))) for trace, own in by_trace]
        # Short reasons ride along, which saves a request.
        explained = [s.trace for s in spans if s.parent is None and _has_short_reasons(s.trace)]
        self._insert(rows + [(trace, score_rows(trace)) for trace in explained])
        for trace in explained:
            trace.state["explained"] = True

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
        name = quote(datasets.sync_experiment(self._account, experiment)["name"], safe="")
        return self._page(f"p/{quote(self.config.project, safe='')}/experiments/{name}")

    def fetch_trace(self, trace_id: str) -> list[Json]:
        return reading.fetch_trace(self._account, trace_id)

    def probe(self) -> None:
        self._account.existing_project()

    def release(self) -> None:
        if account := vars(self).pop("_account", None):
            account.close()

    @cached_property
    def _account(self) -> "Account":
        from plurai_braintrust.account import Account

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
