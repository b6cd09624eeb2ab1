"""The part of a sink that its author writes: a few facts about the platform, and requests."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic, Literal, TypeVar

from plurai_observability.bridge.errors import SendError
from plurai_observability.bridge.sink.http import HttpClient
from plurai_observability.bridge.trace.mapping import RunContext
from plurai_observability.bridge.trace.reading import DatasetRow, Review
from plurai_observability.bridge.trace.types import Experiment, Span, Trace
from plurai_observability.settings.base import SinkConfig

Config = TypeVar("Config", bound=SinkConfig)


class SinkHooks(ABC, Generic[Config]):
    """A hook returns when the platform has taken everything, and raises otherwise.

    It may raise `SendError`, or let through an SDK's exception that carries an HTTP status.
    It never retries or sleeps, and gives each request `request_timeout()`.
    """

    config_class: type[Config]
    context_class: ClassVar[type[RunContext]] = RunContext
    requires: ClassVar[Sequence[str]] = ()
    """Modules that the extra named after the sink installs. Import them inside the hooks."""

    read_back: Literal["never", "in_doubt", "sample", "always"] = "never"
    """When delivery calls `stored_span_ids`. `plurai sync --verify` calls it in any case.

    - `in_doubt`: before sending a span again, because the platform would store it twice.
    - `sample`: as `in_doubt`, and also for a few traces of each acknowledged batch.
    - `always`: after every acknowledgement, because the platform may still drop the spans.
    """
    settle_seconds: float = 30.0
    """How long the platform may take to show a span. Only then is a missing one sent again."""
    linking: Literal["with_scores", "with_spans", "by_copy"] = "with_scores"
    """How a trace joins an experiment. It matters to programs that sync after they have sent.

    - `with_scores`: `send_scores` links it, at any time.
    - `with_spans`: it can join only as its spans are sent, so the experiment is made first.
    - `by_copy`: an experiment keeps its traces apart from the project's, so a later sync sends it
      a copy under new ids.
    """
    max_request_bytes: int = 3_000_000
    max_request_spans: int = 2_000
    max_value_characters: int = 1_000_000
    traces_per_score_call: int = 50
    """Set it to 1 if each trace's scores need their own requests, so a failure repeats few."""

    former_destination: str | None = None
    """What the first release called this destination, if `identity` has since gained a part."""

    config: Config
    http: HttpClient

    @abstractmethod
    def send_spans(self, spans: Sequence[Span]) -> None:
        """Sends spans of one or more traces, parents first. A trace may span several calls."""

    def stored_span_ids(self, traces: Sequence[Trace]) -> Iterable[str]:
        """The `Span.id` of every span of these traces that the platform shows.

        Raise a `refused` error if this account may not read. Delivery then goes on without it.
        """
        raise NotImplementedError(f"{type(self).__name__} sets read_back, so it must define this")

    def send_scores(self, traces: Sequence[Trace]) -> None:
        """Posts scores and experiment rows, once the spans are stored. It may be repeated.

        Unscored traces come too, since they belong in the experiment.
        """
        return

    def trace_url(self, trace: Trace) -> str | None:
        """The trace's page on the platform. Finding it out may take a request."""
        return None

    def sync_experiment(self, experiment: Experiment) -> str | None:
        """Makes or updates the dataset, its items and the experiment. It may be repeated.

        Put the ids that traces need in `experiment.state`. Returns the experiment's URL.
        """
        return None

    def fetch_trace(self, trace_id: str) -> list[dict[str, Any]]:
        """Every span of any trace, as the platform's API gives it. Empty for an unknown id."""
        raise SendError("this sink cannot read traces; export them to a file", kind="refused")

    def search_traces(self, since: float | None, tags: Sequence[str], limit: int) -> list[str]:
        """Ids that `fetch_trace` takes, newest first. A trace must have all the tags."""
        raise SendError("this sink cannot search traces; export them to a file", kind="refused")

    def fetch_reviews(self, trace_id: str) -> list[Review]:
        """The scores, labels and comments on a trace and its spans."""
        return []

    def fetch_dataset(self, name: str) -> list[DatasetRow] | None:
        """Every row, oldest first. None if there is no such dataset."""
        raise SendError("this sink cannot read datasets", kind="refused")

    def probe(self) -> None:
        """Makes a request that needs the credentials and stores nothing."""
        self.send_spans([])

    def release(self) -> None:
        """Closes the SDK's connections."""
        return
