"""Sends trials straight to a sink, for programs that have no run folder."""

import logging
import threading
import time
from typing import Any
from weakref import WeakKeyDictionary

from plurai_observability.bridge.delivery.queue import replay
from plurai_observability.bridge.protocol import NoOpSink, ObservabilitySink, Receipt, sink_name
from plurai_observability.records.trials import FinishedTrial

FLUSH_SECONDS = 10.0
# After a flush that ran out of time, trials only queue for this long, so that they are not slowed.
_REST_SECONDS = 60.0

logger = logging.getLogger("plurai")
_one_at_a_time = threading.Lock()
_resting_until: WeakKeyDictionary[object, float] = WeakKeyDictionary()


def send_trial(sink: ObservabilitySink[Any], trial: FinishedTrial) -> None:
    """Records and flushes a trial, from any thread. Failures are logged, never raised.

    A `BaseSink` keeps what is not yet delivered, and tries again at each flush and at `close`.
    """
    if isinstance(sink, NoOpSink):
        return
    try:
        receipts = _record_and_flush(sink, trial)
    except Exception as error:
        logger.warning("%s: the sink failed with %s", sink_name(sink), type(error).__name__)
        return
    for receipt in receipts:
        own = receipt.trace_id == trial.start.trace_id
        if receipt.outcome == "rejected":
            message = "%s: trace %s was rejected: %s"
        elif own and receipt.outcome != "delivered":
            message = "%s: trace %s is not delivered yet: %s"
        else:
            continue
        level = logging.INFO if receipt.outcome == "accepted" else logging.WARNING
        logger.log(level, message, sink_name(sink), receipt.trace_id, receipt.reason)


def _record_and_flush(sink: ObservabilitySink[Any], trial: FinishedTrial) -> list[Receipt]:
    from plurai_observability.bridge.sink.base import BaseSink

    if not isinstance(sink, BaseSink):
        # The protocol does not ask a sink to be thread-safe.
        with _one_at_a_time:
            replay(sink, trial)
            return list(sink.flush(FLUSH_SECONDS))
    replay(sink, trial)
    began = time.monotonic()
    if began < _resting_until.get(sink, 0.0):
        reason = "the platform has stopped answering"
        return [Receipt(trace_id=trial.start.trace_id, outcome="retry", reason=reason)]
    receipts = sink.flush(FLUSH_SECONDS)
    if time.monotonic() - began >= FLUSH_SECONDS:
        _resting_until[sink] = time.monotonic() + _REST_SECONDS
    return receipts
