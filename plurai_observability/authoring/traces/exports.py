"""Finds the spans in exported files or API records, and joins them into one tree per trace."""

import gzip
import json
import re
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plurai_observability.authoring.traces import otel, platforms, reviews
from plurai_observability.authoring.traces.spans import Record, Span, text
from plurai_observability.bridge.trace.reading import SCORE_OF, Review
from plurai_observability.records.span_attributes import look_up
from plurai_observability.simulation.files.limits import MEGABYTE
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_text

FORMATS = "LangSmith runs, Langfuse observations, Braintrust rows or OpenTelemetry spans"
_CHILDREN = ("child_runs", "observations", "children")
MAX_MEGABYTES = 500
# Files that were joined may have a byte order mark each.
_BLANK = re.compile(r"[\s\ufeff]*")
_SCORED = re.compile(SCORE_OF + "([0-9a-f]{32})")
_decoder = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class _Reader:
    recognises: Callable[[Record], bool]
    key: Callable[[Record], Hashable]
    """Equal for records that are parts or copies of one span."""
    read: Callable[[Record], Span]


_READERS = (
    _Reader(
        platforms.is_row, lambda row: text(row, "id", "span_id") or id(row), platforms.read_row
    ),
    _Reader(platforms.is_run, lambda run: text(run, "id", "run_id"), platforms.read_run),
    _Reader(otel.is_span, otel.span_key, otel.read_span),
    _Reader(
        platforms.is_observation,
        lambda record: (text(record, "traceId", "trace_id"), text(record, "id")),
        platforms.read_observation,
    ),
    _Reader(
        platforms.is_langfuse_trace, lambda trace: text(trace, "id"), platforms.read_langfuse_trace
    ),
)


@dataclass
class Trace:
    id: str
    source: str
    """Where it was first met, for messages."""
    root: Span
    """Stands over the spans that have no parent, since an export may lack the real root."""
    reviews: list[Review] = field(default_factory=list)

    @property
    def thread_id(self) -> str:
        return next((span.thread_id for span in self.root.walk() if span.thread_id), "")

    @property
    def started_at(self) -> float:
        return next((span.started_at for span in self.root.walk() if span.started_at), 0.0)

    @property
    def recorded_id(self) -> str:
        """The id that a `Recorder` gave it, for which some platforms have one of their own."""
        given = (span.metadata.get("transcript_trace_id") for span in self.root.walk())
        return str(next(filter(None, given), self.id))


@dataclass
class Exports:
    """A trace may be spread over several files, and a file may hold several traces."""

    _records: dict[tuple[_Reader, Hashable], tuple[str, Record]] = field(default_factory=dict)
    _reviews: dict[str, list[Review]] = field(default_factory=dict)
    """By the id of the trace or the span that they are about."""
    _threads: dict[str, str] = field(default_factory=dict)
    """The thread of each trace whose export names it outside the spans."""
    _late_scores: set[str] = field(default_factory=set)
    """The ids of traces that only carry a score, which the scored trace has been given."""

    def add_file(self, path: Path) -> None:
        if not sum(self.add(document, str(path)) for document in _documents(path)):
            raise UsageError(f"{path} holds no {FORMATS}. Export whole traces, as JSON or JSONL.")

    def add(self, data: Any, source: str) -> int:
        """Takes the records in `data`, under whatever keys and lists wrap them, and counts them."""
        count, stack = 0, [data]
        while stack:
            value = stack.pop()
            if isinstance(value, list):
                stack += reversed(value)
            elif isinstance(value, dict):
                if whole := otel.mlflow_trace(value):
                    self._add_mlflow_info(*whole)
                if reviews.is_review(value):
                    count += 1
                    self.add_reviews(reviews.reviewed_id(value), [reviews.read_review(value)])
                elif reader := next((each for each in _READERS if each.recognises(value)), None):
                    count += 1
                    self._merge(reader, value, source)
                    stack += [value.get(key) for key in _CHILDREN]
                else:
                    stack += reversed(value.values())
        return count

    def add_fetched(
        self, records: list[Record], source: str, found: list[Review] | None
    ) -> list[Trace]:
        """Like `add`, for one trace from a platform. `found` are the reviews that its sink read."""
        if found is not None:
            # The sink knows who wrote each review, and the records' own summaries do not.
            records = [reviews.without_reviews(record) for record in records]
        alone = Exports()
        alone.add(records, source)
        self.add(records, source)
        for trace in (traces := alone.traces()):
            self.add_reviews(trace.id, found or ())
        return traces

    def add_late_score(self, scored: Trace, carrier_id: str, found: list[Review]) -> None:
        self.add_reviews(scored.id, found)
        self._late_scores.add(carrier_id)

    def add_reviews(self, reviewed_id: str, found: Iterable[Review]) -> None:
        self._reviews.setdefault(reviewed_id, []).extend(found)

    def traces(self) -> list[Trace]:
        sources: dict[Span, str] = {}
        scored: dict[Span, str] = {}
        for (reader, _), (source, record) in self._records.items():
            sources[span := _read(reader, record, source)] = source
            # Each format keeps its tags in a place of its own.
            if span.name.endswith("score") and (tag := _SCORED.search(to_text(record))):
                scored[span] = tag[1]
        _name_traces(list(sources))
        members: dict[str, list[Span]] = {}
        for span in sources:
            members.setdefault(span.trace_id, []).append(span)
        traces = []
        for name, spans in members.items():
            found = [review for span in spans for review in span.reviews]
            for reviewed_id in (name, *(span.id for span in spans)):
                found += self._reviews.get(reviewed_id, ())
            root = _tree(spans)
            root.thread_id = self._threads.get(name, "")
            traces.append(Trace(name, sources[spans[0]], root, reviews.worth_keeping(found)))
        kept = [trace for trace in traces if trace.id not in self._late_scores]
        return _with_late_scores(kept, {span.trace_id: name for span, name in scored.items()})

    def _add_mlflow_info(self, info: Record, spans: list[Record]) -> None:
        for trace_id in {otel.span_key(span)[0] for span in spans}:
            self.add_reviews(trace_id, reviews.reviews_on(info))
            self._threads[trace_id] = str(
                look_up(info, "trace_metadata.mlflow.trace.session") or ""
            )

    def _merge(self, reader: _Reader, record: Record, source: str) -> None:
        key = (reader, reader.key(record))
        source, earlier = self._records.get(key, (source, {}))
        older, newer = sorted((earlier, record), key=platforms.row_version)
        given = {name: value for name, value in newer.items() if value not in (None, {}, "{}")}
        self._records[key] = source, newer | older | given


def _with_late_scores(traces: list[Trace], scored: dict[str, str]) -> list[Trace]:
    """`scored` names, for each trace that only carries a score, the trace that it is about."""
    by_id = {trace.recorded_id: trace for trace in traces} if scored else {}
    kept = []
    for trace in traces:
        if about := by_id.get(scored.get(trace.id, "")):
            about.reviews = reviews.worth_keeping(about.reviews + trace.reviews)
        else:
            kept.append(trace)
    return kept


def _read(reader: _Reader, record: Record, source: str) -> Span:
    try:
        span = reader.read(record)
        span.reviews = list(reviews.reviews_on(record))
        return span
    except RecursionError:
        raise UsageError(f"{source} has a span that is nested too deeply. Remove it.") from None


def _name_traces(spans: list[Span]) -> None:
    """A span without a trace id is in the trace of its furthest ancestor."""
    by_id = {span.id: span for span in spans}
    for span in spans:
        top, seen = span, {span}
        while not top.trace_id and (above := by_id.get(top.parent_id)) and above not in seen:
            if not top.parent_id:
                break
            seen.add(top := above)
        span.trace_id = top.trace_id or top.parent_id or top.id


def _tree(spans: list[Span]) -> Span:
    root = Span(trace_id=spans[0].trace_id, id="")
    by_id = {span.id: span for span in spans}
    times = [span.started_at for span in spans if span.id]
    if times == sorted(times, reverse=True) and len(set(times)) > 1:
        # The export lists the newest first, also among spans that began at the same time.
        spans = spans[::-1]
    for span in sorted(spans, key=lambda span: (span.started_at, span.order)):
        parent = by_id.get(span.parent_id) or by_id.get("") or root
        (root if parent is span else parent).children.append(span)
    return root


def _documents(path: Path) -> Iterator[Any]:
    """Each JSON value in the file, be there one, one a line, or several indented ones."""
    content = _text(path)
    position = 0
    while (position := _skip_blank(content, position)) < len(content):
        try:
            document, position = _decoder.raw_decode(content, position)
        except json.JSONDecodeError as error:
            raise UsageError(
                f"{path}, line {error.lineno}: not valid JSON at column {error.colno} "
                f"({error.msg}). Export the traces again, whole, as JSON or JSONL."
            ) from None
        except (ValueError, RecursionError):
            raise UsageError(f"{path} holds a value too long or too deep to read.") from None
        yield document


def _skip_blank(content: str, position: int) -> int:
    blank = _BLANK.match(content, position)
    return blank.end() if blank else position


def _text(path: Path) -> str:
    try:
        data = _bytes(path)
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Export it as JSON or JSONL.") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"{path} cannot be read: {reason}. Name an exported file.") from None


def _bytes(path: Path) -> bytearray:
    """Counted as they come, since neither a pipe nor a packed file tells its size."""
    data = bytearray()
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while chunk := file.read(MEGABYTE):
            data += chunk
            if len(data) > MAX_MEGABYTES * MEGABYTE:
                raise UsageError(
                    f"{path} holds more than the limit of {MAX_MEGABYTES} MB. Export fewer traces."
                )
    return data
