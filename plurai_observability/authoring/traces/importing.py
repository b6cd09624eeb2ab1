"""`plurai scenarios from-traces`, from the arguments to the written set."""

from collections.abc import Sequence
from pathlib import Path

from plurai_observability.authoring.set_file import NewSet
from plurai_observability.authoring.traces.exports import FORMATS, Exports
from plurai_observability.authoring.traces.scenarios import Conversion, convert
from plurai_observability.authoring.traces.secrets import TraceRedactor
from plurai_observability.bridge.protocol import NoOpSink, TraceReader, sink_name
from plurai_observability.bridge.sink.factory import create_observability_sink
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.files.config import load_config
from plurai_observability.simulation.files.mistakes import MAX_REPORTED
from plurai_observability.util.errors import UsageError

_READ_SECONDS = 60.0
_COMMENT = (
    "Made by `plurai scenarios from-traces`. This is what real users said: read it before",
    "you commit it. The evals only ask for what the recording did, so add what should happen.",
)


def import_traces(
    files: Sequence[Path],
    trace_ids: Sequence[str],
    out: NewSet,
    turn: int | None,
    settings: Settings,
) -> list[Conversion]:
    """Writes the conversations that convert. Raises `UsageError` when none does."""
    patterns = load_config(out.bench).redact if out.bench else []
    exports = Exports()
    for file in files:
        exports.add_file(file)
    if trace_ids:
        _fetch(trace_ids, exports, settings)
    conversions = convert(exports.traces(), turn, TraceRedactor(settings.secrets(), patterns))
    scenarios = [made.scenario for made in conversions if made.scenario]
    if not scenarios:
        lines = [f"- {made.origin}: {note}." for made in conversions for note in made.notes]
        more = [f"And {len(lines) - MAX_REPORTED:,} more."] * (len(lines) > MAX_REPORTED)
        raise UsageError("\n".join(["No trace gives a scenario:", *lines[:MAX_REPORTED], *more]))
    for scenario in scenarios:
        scenario["id"] = out.claim_id(scenario["id"])
    origins = [f"{made.scenario['id']}: {made.origin}" for made in conversions if made.scenario]
    out.write({"scenarios": scenarios}, [*_COMMENT, *origins])
    return conversions


def _fetch(trace_ids: Sequence[str], exports: Exports, settings: Settings) -> None:
    sink = create_observability_sink(settings)
    if isinstance(sink, NoOpSink):
        raise UsageError(
            "--trace-id reads from the enabled platform, and none is enabled. Set one "
            "<SINK>__ENABLED variable, such as LANGFUSE__ENABLED=true, or name an exported file."
        )
    name = sink_name(sink)
    try:
        if not isinstance(sink, TraceReader):
            raise UsageError(f"The {name} sink cannot read traces. Export them to a file.")
        for trace_id in dict.fromkeys(trace_ids):
            if not (records := sink.read_trace(trace_id, _READ_SECONDS)):
                raise UsageError(
                    f"{name} has no trace {trace_id!r}. Check the id, and that "
                    f"{name.upper()}__PROJECT names the project that holds it."
                )
            if not exports.add(records, name):
                raise UsageError(f"The {name} sink gave records that are no {FORMATS}.")
    finally:
        sink.close(0)
