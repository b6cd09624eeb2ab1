"""One pass over a batch of trials: read back, send, split, cut, score, and write receipts."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from plurai_observability.bridge.deadlines import call_by
from plurai_observability.bridge.delivery.queue import batch_size
from plurai_observability.bridge.errors import SendError
from plurai_observability.bridge.protocol import Outcome, PendingTrial, Receipt
from plurai_observability.bridge.trace.cleaning import SMALLEST_CUT, cut_span, cut_text
from plurai_observability.bridge.trace.types import Span, Trace
from plurai_observability.records.events import from_fields

if TYPE_CHECKING:
    from plurai_observability.bridge.sink.hooks import SinkHooks

_MOST_UNSTORED_SENDS = 3
# Some servers answer 400 to a large value. Below this size, that is unlikely to be the cause.
_SUSPICIOUSLY_LARGE = 32_000
_SHORTEST_WAIT, _LONGEST_WAIT = 0.1, 5.0


@dataclass(kw_only=True)
class Progress:
    """How far a trial has come. It travels as the receipt's `state`."""

    sent_at: float | None = None
    """When spans were last sent that have not been seen on the platform since."""
    acknowledged: int = 0
    """How often the platform said that it had taken them."""
    breakdowns: int = 0
    """How often a request with its spans or scores failed in a way that they may have caused."""
    seen: int = 0
    """How many of its spans a read-back has shown."""
    taken: int = 0
    """Without read-back: how many spans, from the first, need not be sent again."""
    complaint: str = ""
    """What the platform said of a request that it took only in part."""
    trusted: bool = False
    """Its spans were acknowledged at the first try, so a sample of its batch can vouch for it."""
    confirm: bool = False
    """It was found to lack spans, so it is read back whatever the sink's `read_back` says."""
    resend: bool = False
    """Its spans are to be sent again even if the platform shows them."""
    stored: bool = False
    """The platform has all its spans."""
    maybe_scored: bool = False
    sink: dict[str, Any] = field(default_factory=dict)
    """The sink's own `Trace.state`."""


def starting_over(state: dict[str, Any] | None, *, seen: int | None) -> dict[str, Any]:
    """The state for a trial that is to be sent again.

    `seen` is how many of its spans a check found. With None, all are sent.
    """
    before = from_fields(Progress, state or {})
    progress = Progress(sent_at=before.sent_at, maybe_scored=True, sink=before.sink)
    progress.seen, progress.confirm, progress.resend = seen or 0, seen is not None, seen is None
    return vars(progress)


class Growth(NamedTuple):
    """The last sign that the platform is working through a queue of what it has acknowledged."""

    seen_at: float = 0.0
    sent_at: float = 0.0
    """When the spans that then appeared had been sent."""


@dataclass(eq=False)
class _Entry:
    trace_id: str
    trace: Trace
    progress: Progress
    unsent: list[Span]
    maybe_sent: bool
    receipt: Receipt | None = None


class BatchUpload:
    """Sends one batch of traces, and returns a receipt for each.

    A trace moves through these states, and its `Progress` carries it from one pass to the next.

    1. In doubt: an earlier try may have stored spans. They are read back, if the sink can.
    2. Unsent: the missing spans are sent. A refused request is halved until the trace at fault is
       found, and values are cut if it is too large.
    3. Acknowledged: where that does not mean stored, a later pass reads the spans back.
    4. Stored: its scores are sent, and it is delivered.

    What must stay true:

    - Every trace gets exactly one receipt, after which this pass sends no more of it.
    - No score is sent before all the spans of its trace are stored.
    - A span that is in doubt is sent again only when the platform has had time to show it.
    - It never sleeps. The worker decides when to try again.
    """

    def __init__(
        self,
        sink: "SinkHooks[Any]",
        trials: Sequence[tuple[PendingTrial, Trace]],
        deadline: float,
        explain: Callable[[SendError], str],
        last_growth: Growth,
    ) -> None:
        self._sink = sink
        self._deadline = deadline
        self._explain = explain
        self.last_growth = last_growth
        self._entries = {trace: _entry(trial, trace) for trial, trace in trials}

    def run(self) -> list[Receipt]:
        """A receipt for each trial, in order."""
        try:
            self._read_back()
            for group in self._groups():
                self._deliver(group)
        except SendError as error:
            outcome: Outcome = "stopped" if error.stops_delivery else "retry"
            for entry in self._open():
                self._settle(entry, outcome, self._explain(error), error.retry_after)
        return [entry.receipt for entry in self._entries.values() if entry.receipt]

    def _read_back(self) -> None:
        """Leaves in `unsent` only what the platform lacks, once it has had time to store it."""
        doubtful = list(filter(self._is_in_doubt, self._open()))
        for entry in doubtful:
            entry.progress.sent_at = entry.progress.sent_at or time.time()
        trusted = [entry for entry in doubtful if entry.progress.trusted]
        # The first, the last and one between, since a platform that drops spans drops a stretch.
        sample = {*trusted[:1], *trusted[-1:], *trusted[len(trusted) // 2 :][:1]}
        rest = [entry for entry in trusted if entry not in sample]
        self._look_up([e for e in doubtful if e in sample or not e.progress.trusted])
        if all(entry.progress.stored for entry in sample):
            for entry in rest:
                entry.progress.stored = True
        else:
            self._look_up(rest)
        for entry in (entry for entry in doubtful if not entry.progress.stored):
            progress = entry.progress
            if self._may_still_appear(progress.sent_at or 0):
                self._await_storage(entry)
            elif progress.acknowledged >= _MOST_UNSTORED_SENDS:
                lost = f"the platform acknowledged {len(entry.unsent)} spans and never stored them"
                reason, progress.acknowledged = progress.complaint or lost, 0
                self._settle(entry, "rejected", reason)

    def _may_still_appear(self, sent_at: float) -> bool:
        """A platform with a backlog gets more time, until it shows spans that were sent far later.

        Without that end, a busy server's other traces would keep a lost one waiting for ever.
        """
        settle, growth = self._sink.settle_seconds, self.last_growth
        since = max(sent_at, growth.seen_at) if growth.sent_at <= sent_at + settle else sent_at
        return 0 <= time.time() - since < settle

    def _is_in_doubt(self, entry: _Entry) -> bool:
        progress, read_back = entry.progress, self._sink.read_back
        if progress.stored or not entry.maybe_sent:
            return False
        # A platform of the other two kinds would store a span twice, even in a resend.
        if progress.resend and read_back == "always":
            return False
        return self._can_read_back(entry)

    def _can_read_back(self, entry: _Entry) -> bool:
        return self._sink.read_back != "never" or entry.progress.confirm

    def _look_up(self, entries: list[_Entry]) -> None:
        if not entries:
            return
        traces = [entry.trace for entry in entries]
        try:
            found = call_by(self._deadline, lambda: set(self._sink.stored_span_ids(traces)))
        except SendError as error:
            if error.kind != "refused":
                raise
            # This account may not read, so a clean acknowledgement is the best evidence there is.
            for entry in entries:
                progress = entry.progress
                progress.stored = progress.acknowledged > 0 and not progress.complaint
            return
        for entry in entries:
            entry.unsent = [span for span in entry.unsent if span.id not in found]
            seen = len(entry.trace.spans) - len(entry.unsent)
            if seen > entry.progress.seen:
                entry.progress.seen = seen
                self.last_growth = Growth(time.time(), entry.progress.sent_at or 0)
            entry.progress.stored = not entry.unsent

    def _groups(self) -> list[list[_Entry]]:
        """A failure ends the pass, so trials that may be causing it go last, a few at a time."""
        groups: list[list[_Entry]] = [[]]
        for entry in sorted(self._open(), key=lambda entry: entry.progress.breakdowns):
            if len(groups[-1]) >= batch_size(entry.progress.breakdowns):
                groups.append([])
            groups[-1].append(entry)
        return groups

    def _deliver(self, entries: list[_Entry]) -> None:
        for spans in list(self._requests([e for e in entries if not e.progress.stored])):
            self._send(spans)
        stored = [entry for entry in entries if entry.receipt is None]
        size = self._sink.traces_per_score_call
        for first in range(0, len(stored), size):
            self._send_scores(stored[first : first + size])

    def _count_as_taken(self, spans: list[Span]) -> None:
        for trace, count in Counter(span.trace for span in spans).items():
            entry = self._entries[trace]
            del entry.unsent[:count]
            progress, read_back = entry.progress, self._sink.read_back
            if not self._can_read_back(entry):
                progress.taken += count
            if entry.unsent or entry.receipt:
                continue
            suspect = bool(progress.complaint) or progress.confirm
            if suspect or read_back in ("sample", "always"):
                progress.acknowledged += 1
                is_first = progress.acknowledged == 1
                progress.trusted = read_back == "sample" and is_first and not suspect
                self._await_storage(entry)
            else:
                progress.stored = True

    def _requests(self, entries: list[_Entry]) -> Iterator[list[Span]]:
        """Groups spans into requests. A trace is split only if it is too large for one."""
        spans: list[Span] = []
        size = 0
        most_spans, most_bytes = self._sink.max_request_spans, self._sink.max_request_bytes
        for entry in entries:
            whole = sum(span._size for span in entry.unsent)
            if len(entry.unsent) <= most_spans and whole <= most_bytes:
                pieces = [(entry.unsent, whole)]
            else:
                pieces = [([span], span._size) for span in entry.unsent]
            for more, more_size in pieces:
                if spans and (len(spans) + len(more) > most_spans or size + more_size > most_bytes):
                    yield spans
                    spans, size = [], 0
                spans += more
                size += more_size
        if spans:
            yield spans

    def _send(self, spans: list[Span]) -> None:
        spans = [span for span in spans if not self._entries[span.trace].receipt]
        if not spans:
            return
        entries = [self._entries[trace] for trace in dict.fromkeys(span.trace for span in spans)]
        error = self._attempt(entries, partial(self._sink.send_spans, spans), sends_spans=True)
        if error is None or (error.kind == "duplicate" and len(spans) == 1):
            self._count_as_taken(spans)
        elif error.kind == "not_ready":
            return
        elif error.maybe_stored and self._sink.read_back != "never":
            for entry in entries:
                entry.progress.complaint = self._explain(error)
            self._count_as_taken(spans)
        elif len(entries) > 1:
            first_half = {entry.trace for entry in entries[: len(entries) // 2]}
            self._send([span for span in spans if span.trace in first_half])
            self._send([span for span in spans if span.trace not in first_half])
        elif error.kind != "refused" and len(spans) > 1:
            self._send(spans[: len(spans) // 2])
            self._send(spans[len(spans) // 2 :])
        elif _shrink(spans, error):
            self._send(spans)
        else:
            self._settle(entries[0], "rejected", self._explain(error))

    def _send_scores(self, entries: list[_Entry]) -> None:
        traces = [entry.trace for entry in entries]

        def score() -> list[str | None]:
            for entry in entries:
                entry.progress.maybe_scored = True
            self._sink.send_scores(traces)
            return [self._sink.trace_url(trace) for trace in traces]

        urls: list[str | None] = []
        error = self._attempt(entries, lambda: urls.extend(score()))
        for trace in traces:
            trace.maybe_scored = True
        if error is None:
            for entry, url in zip(entries, urls, strict=True):
                self._settle(entry, "delivered", url=url)
        elif error.kind == "not_ready":
            return
        elif len(entries) > 1:
            self._send_scores(entries[: len(entries) // 2])
            self._send_scores(entries[len(entries) // 2 :])
        elif error.kind == "too_large" and _shrink_scores(traces[0], error):
            self._send_scores(entries)
        else:
            self._settle(entries[0], "rejected", self._explain(error))

    def _attempt(
        self, entries: list[_Entry], hook: Callable[[], None], *, sends_spans: bool = False
    ) -> SendError | None:
        """Calls a hook. An error about the data is returned, and any other ends the pass."""
        error = None
        try:
            call_by(self._deadline, hook)
        except Exception as raised:
            error = SendError.from_exception(raised)
        if sends_spans and (error is None or error.maybe_stored or error.kind == "duplicate"):
            for entry in entries:
                entry.maybe_sent, entry.progress.sent_at = True, time.time()
                entry.progress.trusted = entry.progress.resend = False
        if error and (error.kind == "outage" or error.stops_delivery):
            for entry in entries:
                entry.progress.breakdowns += error.maybe_stored
            raise error
        if error and error.kind == "not_ready":
            for entry in entries:
                self._settle(entry, "accepted", self._explain(error), error.retry_after or 1.0)
        return error

    def _await_storage(self, entry: _Entry) -> None:
        waited = time.time() - (entry.progress.sent_at or 0)
        delay = min(max(waited / 2, _SHORTEST_WAIT), _LONGEST_WAIT)
        self._settle(entry, "accepted", "waiting to see the spans stored on the platform", delay)

    def _open(self) -> list[_Entry]:
        return [entry for entry in self._entries.values() if entry.receipt is None]

    def _settle(
        self,
        entry: _Entry,
        outcome: Outcome,
        reason: str = "",
        delay: float = 0.0,
        url: str | None = None,
    ) -> None:
        entry.receipt = Receipt(
            trace_id=entry.trace_id,
            outcome=outcome,
            url=url,
            reason=reason,
            delay=delay,
            state=vars(entry.progress) | {"sink": dict(entry.trace.state)},
            maybe_sent=entry.maybe_sent,
            note=entry.trace.note,
        )


def _entry(trial: PendingTrial, trace: Trace) -> _Entry:
    start = trial.start
    progress = from_fields(Progress, start.state or {})
    if trial.interrupted or (start.maybe_sent and start.state is None):
        progress.sent_at, progress.maybe_scored, progress.trusted = None, True, False
    trace.state, trace.maybe_scored = dict(progress.sink), progress.maybe_scored
    return _Entry(start.trace_id, trace, progress, trace.spans[progress.taken :], start.maybe_sent)


def _shrink(spans: list[Span], error: SendError) -> bool:
    """Cuts their largest values. False when that cannot help."""
    smallest = SMALLEST_CUT if error.kind == "too_large" else _SUSPICIOUSLY_LARGE
    before = sum(span._size for span in spans)
    limit = max(span._size for span in spans)
    while limit > smallest and not error.maybe_stored:
        limit = max(limit // 4, smallest)
        for span in spans:
            cut_span(span, limit)
        if sum(span._size for span in spans) < before:
            return True
    return False


def _shrink_scores(trace: Trace, error: SendError) -> bool:
    """Cuts what `send_scores` sends: the root's output, and then the scores' comments."""
    if _shrink([trace.root], error):
        return True
    before = [score.comment for score in trace.scores]
    for score in trace.scores:
        score.comment = cut_text(score.comment, SMALLEST_CUT)
    return before != [score.comment for score in trace.scores]
