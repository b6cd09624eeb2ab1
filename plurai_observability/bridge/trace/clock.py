"""Takes the time that was not the agent's out of a trace.

Several platforms have no field for an experiment row's latency, and measure the root span. That
would include starting the process, the simulated user, the judge, and models that play tools.
"""

from bisect import bisect_right
from collections import Counter
from itertools import accumulate, pairwise

from plurai_observability.bridge.trace.types import Span, Trace

AGENT_CLOCK = "agent_clock"
"""A sink sets this key of `Experiment.state` to have the experiment's traces on that clock."""


def use_agent_clock(trace: Trace) -> None:
    """Moves the spans so that each turn begins where the last one ended.

    The root then lasts `agent_seconds`. A span that moved keeps its true times in its metadata.
    """
    periods = _agent_periods(trace.spans)
    starts = [start for start, _ in periods]
    spent_before = [0, *accumulate(end - start for start, end in periods)]
    origin = starts[0] if periods else trace.root.start_us

    def moved(at: int) -> int:
        if (index := bisect_right(starts, at) - 1) < 0:
            return origin
        start, end = periods[index]
        return origin + spent_before[index] + min(at, end) - start

    for span in trace.spans:
        times = moved(span.start_us), moved(span.end_us)
        if times != (span.start_us, span.end_us):
            span.metadata["true_start_time"] = span.started_at.isoformat()
            span.metadata["true_end_time"] = span.ended_at.isoformat()
            span.start_us, span.end_us = times


def _agent_periods(spans: list[Span]) -> list[tuple[int, int]]:
    """In order: the periods in which a turn was open and no model was playing a tool."""
    turns: Counter[int] = Counter()
    played: Counter[int] = Counter()
    for span in spans:
        is_played = span.kind == "tool" and span.metadata.get("mode") == "model"
        if is_played or span.kind == "turn":
            changes = played if is_played else turns
            changes[span.start_us] += 1
            changes[span.end_us] -= 1
    periods, open_turns, open_tools = [], 0, 0
    for at, following in pairwise(sorted(turns.keys() | played.keys())):
        open_turns, open_tools = open_turns + turns[at], open_tools + played[at]
        if open_turns and not open_tools:
            periods.append((at, following))
    return periods
