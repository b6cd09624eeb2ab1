"""Sends finished trials to any sink through the spool, for `Orchestrator`."""

from collections.abc import Callable
from typing import Any

from plurai_observability.bridge.delivery.queue import upload_of
from plurai_observability.bridge.delivery.spool_queue import open_spool
from plurai_observability.bridge.delivery.spooled import SpooledDelivery
from plurai_observability.bridge.protocol import ObservabilitySink, sink_name
from plurai_observability.bridge.sink.base import BaseSink
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import FinishedTrial
from plurai_observability.settings.settings import SpoolSettings


def sender_for(
    sink: ObservabilitySink[Any], settings: SpoolSettings
) -> Callable[[FinishedTrial], None]:
    """A function that spools a redacted trial and flushes. It logs failures and never raises."""
    if isinstance(sink, BaseSink):
        return lambda trial: sink.spooled.send(trial)
    # Nothing is sent to such a sink at exit, since its owner may have closed it by then.
    spool, upload = open_spool(sink, settings), upload_of(sink)
    return SpooledDelivery(sink_name(sink), spool, upload, Redactor(), send_at_exit=False).send
