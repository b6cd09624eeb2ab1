"""What the shared suite needs to know about a platform, real or fake."""

from dataclasses import dataclass

from tests.sinks.fake_server import FakeServer


@dataclass(kw_only=True)
class StoredSpan:
    id: str
    trace_id: str
    parent_id: str | None
    kind: str
    """`model`, `tool` or `other`, as the platform would show it."""
    name: str
    start: float
    """Seconds since the epoch."""
    end: float
    thread_id: str | None
    text: str
    """Everything stored with the span, as `json.dumps(…, ensure_ascii=False)` or the like."""
    error: bool = False
    model: str | None = None
    input_tokens: int | None = None
    """As the platform totals them, cached ones included."""
    output_tokens: int | None = None
    cost: float | None = None
    user_id: str | None = None


@dataclass(kw_only=True)
class StoredScore:
    trace_id: str
    name: str
    value: float
    comment: str = ""


@dataclass(kw_only=True)
class StoredItem:
    id: str
    dataset: str
    """Its name."""
    text: str


@dataclass(kw_only=True)
class StoredRow:
    """A trial as the platform's experiment view shows it."""

    experiment: str
    item_id: str
    trace_id: str
    scores: dict[str, float]
    seconds: float
    """The latency that the view gives it."""


class Platform:
    """Each test gets an empty one. Its lists keep duplicates, if the platform would."""

    server: FakeServer
    """The fake itself, or a `Proxy` in front of a real server."""
    prefix: str
    credential: str
    """The variable that a 401 must name."""
    secret: str
    """A credential's value, which must never be stored or shown."""
    tuning: tuple[tuple[str, object], ...] = ()
    """Attributes to set on the sink, such as a short `settle_seconds`."""
    exactly_once = True
    has_datasets = True
    has_urls = True
    keeps_cost = True
    root_is_latency = False
    """An experiment measures the root span, so its traces are on the agent's clock."""

    def environment(self) -> dict[str, str]:
        """Enables the sink, and points every endpoint at `server.url`."""
        raise NotImplementedError

    def carries_spans(self, request) -> bool:
        raise NotImplementedError

    def spans(self) -> list[StoredSpan]:
        raise NotImplementedError

    def scores(self) -> list[StoredScore]:
        """Measurements included, wherever the platform keeps them."""
        raise NotImplementedError

    def items(self) -> list[StoredItem]:
        return []

    def rows(self) -> list[StoredRow]:
        return []

    def results(self) -> list[dict] | None:
        """Each experiment's own scores or metadata. None where experiments have neither."""
        return None

    def add_row(self, dataset: str, given: dict, expected: dict) -> str:
        """What a colleague does in the dataset's page. Returns the row's id."""
        raise NotImplementedError

    def review(self, trace_id: str, name: str, score: float, comment: str) -> None:
        """What a reviewer does in the trace's page."""
        raise NotImplementedError

    def dataset_name(self, name: str) -> str:
        """A name for a scenario set. On a server that tests share, make it unique to this test."""
        return name
