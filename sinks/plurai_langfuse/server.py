"""What the sink asks of a Langfuse server. Each generation answers by other routes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import ClassVar

from plurai_langfuse.config import LangfuseSinkConfig
from plurai_langfuse.experiments import TrialExperiment
from plurai_langfuse.rest import Json, Rest
from plurai_langfuse.writers import HttpWriter
from plurai_observability.bridge import Review, Trace


class Server(ABC):
    links_by_spans: ClassVar[bool]
    """A span's attributes put its trace in an experiment."""

    def __init__(self, rest: Rest, config: LangfuseSinkConfig, writer: HttpWriter) -> None:
        self._rest = rest
        self._config = config
        self.writer = writer
        self.project = writer.project()

    @property
    def project_url(self) -> str:
        return f"{self._rest.endpoint}/project/{self.project.id}"

    @abstractmethod
    def experiment_url(self, state: Json) -> str: ...

    @abstractmethod
    def send_scores(self, traces: Sequence[Trace], settle_seconds: float) -> None:
        """Also links the traces to their experiments, unless their spans have."""

    @abstractmethod
    def score_experiment(self, dataset: str, experiment: TrialExperiment, rows: list[Json]) -> None:
        """Posts scores that belong to the experiment itself. Each has a `timestamp`."""

    @abstractmethod
    def span_ids(self, traces: Sequence[Trace]) -> Iterable[str]: ...

    @abstractmethod
    def observations(self, trace_id: str) -> list[Json]: ...

    @abstractmethod
    def trace_ids(self, since: str | None, tags: Sequence[str]) -> Iterable[str]:
        """Newest first, without the trials of experiments. An id may repeat."""

    @abstractmethod
    def scores(self, trace_id: str) -> list[Review]: ...

    def comments(self, trace_id: str) -> list[Review]:
        found = list(self._rest.every_page("comments", objectType="TRACE", objectId=trace_id))
        if self._observation_comments:
            own = {row["id"] for row in self.observations(trace_id)}
            found += [each for each in self._observation_comments if each["objectId"] in own]
        return [
            Review(
                "comment",
                comment=each["content"],
                span_id=None if each["objectId"] == trace_id else each["objectId"],
                by_human=True if each.get("authorUserId") else None,
            )
            for each in found
        ]

    @cached_property
    def _observation_comments(self) -> list[Json]:
        """The whole project's, since a request for each observation would pass the rate limit."""
        return list(self._rest.every_page("comments", objectType="OBSERVATION"))
