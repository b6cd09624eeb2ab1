"""What the sink asks of a Langfuse server. Each generation answers by other routes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

from plurai_langfuse.rest import Json, Rest
from plurai_observability.bridge import Item, Trace


class Project(NamedTuple):
    id: str
    name: str


class Server(ABC):
    links_by_spans: ClassVar[bool]
    """A span's attributes put its trace in an experiment."""
    project: Project
    """The one that the keys belong to."""

    def __init__(self, rest: Rest, environment: str) -> None:
        self._rest = rest
        self._environment = environment

    @property
    def project_url(self) -> str:
        return f"{self._rest.endpoint}/project/{self.project.id}"

    @abstractmethod
    def experiment_url(self, state: Json) -> str: ...

    @abstractmethod
    def upsert_dataset(self, name: str) -> str:
        """Returns its id. A description or a schema that someone gave it stays."""

    @abstractmethod
    def upsert_item(self, dataset: str, item: Item) -> None: ...

    @abstractmethod
    def send_scores(self, traces: Sequence[Trace], settle_seconds: float) -> None:
        """Also links the traces to their experiments, unless their spans have."""

    @abstractmethod
    def span_ids(self, traces: Sequence[Trace]) -> Iterable[str]: ...

    @abstractmethod
    def observations(self, trace_id: str) -> list[Json]: ...
