"""A trial and a scenario set in the neutral form that sinks map to their platforms.

Every value here is strict JSON data: redacted, cut to size, free of NUL, lone surrogates and
integers that a double cannot hold. Without RECORD_CONTENT, content is None or empty.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from plurai_observability.records.events import Message
from plurai_observability.records.trials import Status, stable_id

SpanKind = Literal["trial", "turn", "model", "tool", "fault", "step"]
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(kw_only=True, eq=False, slots=True)
class Span:
    """A node of a trial's tree.

    A `model` span is always the agent's. A `step` is a span that the agent made itself, or a call
    of the simulator or the judge, whose usage is in its metadata, where no platform adds it up.
    """

    trace: "Trace" = field(repr=False)
    kind: SpanKind
    name: str
    id: str = ""
    """16 hex digits."""
    parent: "Span | None" = field(default=None, repr=False)
    start_us: int = 0
    """Microseconds since the epoch. A span lies within its parent."""
    end_us: int = 0
    input: Any = None
    """A model call's is its prompt, as a list of OpenAI-style messages."""
    output: Any = None
    """A model call's is one such message, which may also hold `reasoning`."""
    tools: list[dict[str, Any]] = field(default_factory=list)
    """What a model was offered: `name`, and `description` and `parameters` where known."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """A model call's settings, such as `temperature`."""
    is_simulation: bool = False
    """It shows the work of the simulator or the judge, and not the agent's."""
    messages: list[Message] = field(default_factory=list)
    """On the root: all that the user and the agent said to each other."""
    metadata: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    error_type: str | None = None
    call_id: str | None = None
    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None
    """Includes `cached_tokens`. Only model calls have tokens and cost."""
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None
    """US dollars, when the caller reported it."""
    _size: int = 0
    """Roughly, in bytes. For batching, and not for sinks."""

    @property
    def total_tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    @property
    def openai_tools(self) -> list[dict[str, Any]]:
        """`tools` in the shape of an OpenAI request, which most platforms display."""
        return [{"type": "function", "function": tool} for tool in self.tools]

    @property
    def started_at(self) -> datetime:
        return _EPOCH + timedelta(microseconds=self.start_us)

    @property
    def ended_at(self) -> datetime:
        return _EPOCH + timedelta(microseconds=self.end_us)


@dataclass(kw_only=True)
class Score:
    id: str
    """32 hex digits."""
    name: str
    value: float
    label: str | None
    """The verdict in a word, such as `pass`."""
    comment: str
    is_measurement: bool
    """A count or a duration. Any other score lies between 0 and 1."""


@dataclass(kw_only=True)
class Item:
    """A scenario as a row of a dataset."""

    id: str
    """32 hex digits, from the dataset's name and the scenario's id."""
    scenario_id: str
    input: dict[str, Any]
    expected: dict[str, Any]
    tags: list[str]
    metadata: dict[str, Any]
    eval_names: list[str] = field(default_factory=list)
    """Those of its evals, which are known even without RECORD_CONTENT."""
    source_row: str | None = None
    """The id of someone else's row in this dataset, from which the scenario was pulled.

    While that row exists, link to it, leave it as it is, and add no other.
    """


@dataclass(kw_only=True, eq=False)
class Trace:
    id: str
    """32 hex digits."""
    thread_id: str
    run_id: str
    set_id: str
    scenario_id: str
    trial: int
    """From 1: the repetition within the experiment."""
    status: Status
    tags: list[str]
    agent_version: str | None
    metadata: dict[str, Any]
    """Short values to filter by, such as the status. The root's metadata includes them."""
    user_id: str | None = None
    live: bool = False
    """An application's own conversation. It has no run, set, item or experiment."""
    agent_seconds: float = 0.0
    """The agent's time alone. Use it as the latency of an experiment's row."""
    id_scheme: int = 2
    """1 where release 0.1 began the delivery, which must be finished under the same ids."""
    spans: list[Span] = field(default_factory=list)
    """The root first, and every span after its parent."""
    scores: list[Score] = field(default_factory=list)
    """Empty for an unscored trial, unless the caller gave its own."""
    item: Item | None = None
    experiment: dict[str, Any] | None = None
    """The `Experiment.state` of the experiment to join, or None. When set, so is `item`."""
    state: dict[str, Any] = field(default_factory=dict)
    """The sink's own JSON data. Changes come back on the next try, unless the process dies."""
    scratch: Any = field(default=None, repr=False)
    """Anything that the sink wants to keep between its hooks, for this try only."""
    maybe_scored: bool = False
    """An earlier `send_scores` may have stored something."""
    note: str = ""
    """Set it to tell the user something. Equal notes are shown once."""

    @property
    def root(self) -> Span:
        return self.spans[0]

    @property
    def transcript_id(self) -> str:
        """The `trace_id` in the run folder. `id` differs on a platform's second destination."""
        return str(self.metadata.get("transcript_trace_id", self.id))

    @property
    def failure(self) -> str | None:
        """Why a trial failed its evals. Its root has no `error`, since it ran to its end."""
        if self.status != "failed":
            return None
        return str(self.root.metadata.get("reason") or "failed")

    def conversation(self) -> tuple[list[Message], list[Message]]:
        """The root's `messages` before the closing reply, and that reply if there is one."""
        said = self.root.messages
        split = len(said) - (bool(said) and said[-1]["role"] == "assistant")
        return said[:split], said[split:]


@dataclass(kw_only=True)
class Experiment:
    """One scenario set of one run."""

    name: str
    """The same at every sync of this run, and different for any other run or set."""
    dataset: str
    """The dataset's name, which may be any text."""
    items: list[Item]
    """To add or update. The dataset's other items stay."""
    run_id: str
    set_id: str
    started_at: float
    trials: int
    """Per item."""
    metadata: dict[str, Any]
    state: dict[str, Any]
    """The sink's own JSON data, such as the platform's ids. It is kept even if the sync fails."""
    final: bool = False
    """No trial of the run is left to send."""
    results: dict[str, float] = field(default_factory=dict)
    """When `final`: `pass_rate`, `pass^2` and so on, and how many trials passed and were scored."""
    id_scheme: int = 2
    """As on `Trace`."""

    def digest(self, dataset_id: str) -> str:
        """Changes when the items do. Keep it in `state`, and write them again only then.

        The last sync of a long run must not undo what a newer run has edited since its first.
        """
        # It must equal the digest that release 0.1 kept, whose items lacked the last two fields.
        items = [
            {k: v for k, v in vars(item).items() if v is not None and k != "eval_names"}
            for item in self.items
        ]
        return stable_id(dataset_id, items)
