"""Sends what programs have left in a spool, for `plurai sync`."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plurai_observability.bridge.deadlines import Deadline
from plurai_observability.bridge.delivery.queue import upload_of
from plurai_observability.bridge.delivery.spool_queue import SpoolQueue, open_spool
from plurai_observability.bridge.delivery.worker import DeliveryWorker
from plurai_observability.bridge.protocol import ObservabilitySink, Receipt
from plurai_observability.settings.settings import SpoolSettings
from plurai_observability.util.errors import UsageError


@dataclass(kw_only=True)
class SpoolReport:
    delivered: int = 0
    """By this sync. The spool does not count what others have delivered."""
    pending: int = 0
    problem: str | None = None
    rejections: list[tuple[str, str]] = field(default_factory=list)
    """The trace id and the platform's reason."""
    notes: dict[str, None] = field(default_factory=dict)
    still_open: int = 0
    """Conversations that a running process is recording."""
    for_other_projects: int = 0
    lost: int = 0
    """Traces that met the spool's size limit since the last sync."""


def sync_spool(
    folder: Path, sink: ObservabilitySink[Any], timeout: float, *, other_projects: bool = False
) -> SpoolReport:
    """It does not wait for traces that begin later, so it ends even beside a busy server."""
    report = SpoolReport()

    def count(receipts: Sequence[Receipt]) -> None:
        report.delivered += sum(receipt.outcome == "delivered" for receipt in receipts)
        report.notes |= {receipt.note: None for receipt in receipts if receipt.note}

    try:
        with closing(open_spool(sink, SpoolSettings(spool=folder))) as spool:
            spool.open_file()
            spool.recover()
            spool.redirect(other_projects=other_projects)
            spool.reopen_rejected()
            through = spool.last_id()
            worker = DeliveryWorker(SpoolQueue(spool, through=through), upload_of(sink), count)
            worker.run(Deadline(timeout))
            if pending := spool.count_pending(own=False, through=through):
                report.pending = pending
                report.problem = worker.problem or f"sending did not finish in {timeout:g} seconds"
            report.rejections = spool.rejections()
            report.still_open = spool.count_open()
            report.for_other_projects = spool.count_for_other_destinations()
            report.lost = spool.take_losses()
    except (sqlite3.Error, OSError) as error:
        raise UsageError(
            f"Cannot use the spool {folder}: {error}. Name an intact spool that can be written to."
        ) from error
    return report
