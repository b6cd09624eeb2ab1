"""`plurai scenarios from-traces`, from the arguments to the written set."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plurai_observability.authoring.set_file import NewSet, refuse_all
from plurai_observability.authoring.traces.conversation import is_recorded_live
from plurai_observability.authoring.traces.exports import FORMATS, Exports, Trace
from plurai_observability.authoring.traces.scenarios import Conversion, convert
from plurai_observability.authoring.traces.spans import seconds
from plurai_observability.bridge.protocol import NoOpSink, TraceReader, sink_name
from plurai_observability.bridge.sink.base import BaseSink
from plurai_observability.bridge.sink.factory import create_observability_sink
from plurai_observability.bridge.trace.reading import SCORE_OF
from plurai_observability.records.redaction import Redactor
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.files.config import load_config
from plurai_observability.util.errors import UsageError

DEFAULT_LIMIT = 20
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_READ_SECONDS = 60.0
_COMMENT = (
    "Made by `plurai scenarios from-traces`. This is what real users said: read it before",
    "you commit it. The evals only ask for what the recording did, so add what should happen.",
)


@dataclass(frozen=True)
class Search:
    """Which traces to find on the platform: the newest `limit` that have all of `tags`."""

    since: float | None = None
    """Seconds since the epoch."""
    tags: Sequence[str] = ()
    limit: int = DEFAULT_LIMIT


def read_since(typed: str) -> float:
    """Reads a length of time before now, such as `24h`, or a date or time in ISO 8601."""
    typed = typed.strip()
    if ago := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", typed.lower()):
        return max(time.time() - float(ago[1]) * _UNIT_SECONDS[ago[2]], 0.0)
    if "-" not in typed or not (moment := seconds(typed)):
        raise UsageError(
            f"--since is {typed!r}. Give a length such as 30m, 24h or 7d, or a date or time "
            "such as 2026-03-01 or 2026-03-01T09:00+02:00."
        )
    return moment


def import_traces(
    files: Sequence[Path],
    trace_ids: Sequence[str],
    out: NewSet,
    turn: int | None,
    settings: Settings,
    search: Search | None = None,
) -> list[Conversion]:
    """Writes the conversations that convert. Raises `UsageError` when none does."""
    patterns = load_config(out.bench).redact if out.bench else []
    exports = Exports()
    for file in files:
        exports.add_file(file)
    if trace_ids or search:
        _fetch(trace_ids, search, exports, settings)
    conversions = convert(exports.traces(), turn, Redactor(settings.secrets(), patterns))
    scenarios = [made.scenario for made in conversions if made.scenario]
    if not scenarios:
        reasons = [f"{made.origin}: {note}." for made in conversions for note in made.notes]
        raise refuse_all("No trace gives a scenario:", reasons or ["the files hold only reviews."])
    for scenario in scenarios:
        scenario["id"] = out.claim_id(scenario["id"])
    origins = [f"{made.scenario['id']}: {made.origin}" for made in conversions if made.scenario]
    out.write({"scenarios": scenarios}, [*_COMMENT, *origins])
    return conversions


def _fetch(
    trace_ids: Sequence[str], search: Search | None, exports: Exports, settings: Settings
) -> None:
    sink = create_observability_sink(settings)
    if isinstance(sink, NoOpSink):
        raise UsageError(
            "--trace-id, --since, --tag and --limit read from the enabled platform, and none is "
            "enabled. Set one <SINK>__ENABLED variable, such as LANGFUSE__ENABLED=true, or name "
            "an exported file."
        )
    name = sink_name(sink)
    try:
        if not isinstance(sink, TraceReader):
            raise UsageError(f"The {name} sink cannot read traces. Export them to a file.")
        found = _find(sink, search) if search else []
        for trace_id in dict.fromkeys([*trace_ids, *found]):
            if not (records := sink.read_trace(trace_id, _READ_SECONDS)):
                raise UsageError(
                    f"{name} has no trace {trace_id!r}. Check the id, and that "
                    f"{name.upper()}__PROJECT names the project that holds it."
                )
            reviews = sink.read_reviews(trace_id) if isinstance(sink, BaseSink) else None
            if not (traces := exports.add_fetched(records, name, reviews)):
                raise UsageError(f"The {name} sink gave records that are no {FORMATS}.")
            if isinstance(sink, BaseSink) and is_recorded_live(traces[0].root):
                _fetch_late_scores(sink, traces[0], exports)
    finally:
        sink.close(0)


def _fetch_late_scores(sink: BaseSink[Any], trace: Trace, exports: Exports) -> None:
    """A score that came after its conversation was sent is on a trace of its own."""
    tag = SCORE_OF + trace.recorded_id
    for carrier in sink.find_traces(trace.started_at, [tag], DEFAULT_LIMIT, _READ_SECONDS):
        exports.add_late_score(trace, carrier, sink.read_reviews(carrier))


def _find(sink: object, search: Search) -> list[str]:
    if not isinstance(sink, BaseSink):
        raise UsageError("The enabled sink cannot search for traces. Name them with --trace-id.")
    if not (found := sink.find_traces(search.since, search.tags, search.limit, _READ_SECONDS)):
        raise UsageError(
            f"{sink.name} has no such traces. Try a longer --since or fewer tags, and check that "
            f"{sink.name.upper()}__PROJECT names the project that holds them."
        )
    return found
