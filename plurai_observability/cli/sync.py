"""`plurai sync`."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.bridge.delivery.spool_sync import SpoolReport, sync_spool
from plurai_observability.bridge.protocol import NoOpSink, ObservabilitySink, sink_name
from plurai_observability.bridge.sink.factory import create_observability_sink
from plurai_observability.cli.exits import Exit
from plurai_observability.cli.output import show, warn
from plurai_observability.reports.terminal import Line, delivered_whole, delivery_lines
from plurai_observability.reports.text import counted, one_line, sync_command
from plurai_observability.settings.settings import Settings
from plurai_observability.store.database import FILE_NAME, holds_run
from plurai_observability.store.reader import RunStore
from plurai_observability.store.spool import holds_spool
from plurai_observability.store.summary import write_summary
from plurai_observability.util.errors import UsageError

_SHOWN_REJECTIONS = 5


def sync(
    folder: Annotated[
        Path, typer.Argument(metavar="RUN", help="A run folder, or a spool such as runs/spool.")
    ],
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to keep trying.")
    ] = 600.0,
    verify: Annotated[
        bool, typer.Option("--verify", help="Read the run back, and send what is missing.")
    ] = False,
    resend: Annotated[bool, typer.Option("--resend", help="Send everything again.")] = False,
) -> None:
    """Deliver what the enabled platform still lacks of a run or a spool."""
    if not 0 <= timeout < math.inf:
        raise UsageError(f"--timeout is {timeout}. Give 0 or more seconds.")
    if verify and resend:
        raise UsageError("--verify sends what is missing, and --resend everything. Give one.")
    settings = Settings()
    for warning in settings.warnings():
        warn(warning)
    is_spool = holds_spool(folder) or folder.resolve() == settings.plurai.spool.resolve()
    if is_spool and not holds_run(folder):
        if verify:
            raise UsageError("A spool forgets what is delivered, so it has nothing to --verify.")
        whole = _sync_spool(folder, settings, timeout, resend)
    else:
        again: Literal["verify", "resend"] | None = "verify" if verify else None
        whole = _sync_run(folder, settings, timeout, "resend" if resend else again)
    raise typer.Exit(Exit.OK if whole else Exit.UNDELIVERED)


def _sync_run(
    folder: Path, settings: Settings, timeout: float, again: Literal["verify", "resend"] | None
) -> bool:
    if holds_run(folder) and not all(os.access(p, os.W_OK) for p in (folder, folder / FILE_NAME)):
        raise UsageError(
            f"{folder} is read-only, and sync must record there what it has sent, so that nothing "
            "is sent twice. Make the folder writable, or sync a copy of it."
        )
    with RunStore(folder) as store:
        sink = _enabled_sink(settings)
        try:
            delivery = Delivery(folder, sink, again=again)
            delivery.start()
            try:
                report = delivery.finish(timeout)
            finally:
                summary = write_summary(store)
        finally:
            sink.close(0)
    if again == "verify":
        found = f"{report.incomplete:,} lacked spans" if report.incomplete else "none lacked a span"
        show([Line(f"Read back {counted(report.verified, 'trial')}: {found}.")])
    show(delivery_lines(report, summary))
    return delivered_whole(report) and not report.problem


def _sync_spool(folder: Path, settings: Settings, timeout: float, resend: bool) -> bool:
    sink = _enabled_sink(settings)
    report = SpoolReport()
    try:
        # A program makes the spool when it first records.
        if holds_spool(folder):
            report = sync_spool(folder, sink, timeout, other_projects=resend)
    finally:
        sink.close(0)
    whole = not (report.pending or report.rejections or report.for_other_projects)
    counts = f"{report.delivered:,} delivered, {report.pending:,} pending"
    counts += f", {len(report.rejections):,} rejected" if report.rejections else ""
    show([Line(f"Sent to {sink_name(sink)}: {counts}", "green" if whole else "yellow")])
    show([Line(f"  {one_line(text, 700)}", "yellow") for text in _remarks(report, folder)])
    return whole


def _remarks(report: SpoolReport, folder: Path) -> Iterator[str]:
    yield from filter(None, [report.problem, *report.notes])
    for trace_id, reason in report.rejections[:_SHOWN_REJECTIONS]:
        yield f"trace {trace_id}: {reason}"
    if report.lost:
        yield (
            f"The spool was full, which lost or cut short {counted(report.lost, 'trace')}. "
            "Raise PLURAI__SPOOL_LIMIT_MB."
        )
    if report.still_open:
        yield f"Still open in a running process: {counted(report.still_open, 'conversation')}."
    if report.for_other_projects:
        yield (
            f"Recorded for another project: {counted(report.for_other_projects, 'trace')}. "
            "Sync with that project's settings, or add --resend to send them to this one."
        )
    if report.pending:
        yield f"The rest stays in the spool. Send it with: {sync_command(folder)}"


def _enabled_sink(settings: Settings) -> ObservabilitySink[Any]:
    sink = create_observability_sink(settings)
    if isinstance(sink, NoOpSink):
        raise UsageError(
            "No platform is enabled, so there is nowhere to send the run. "
            "Set one <SINK>__ENABLED variable, such as ARIZE__ENABLED=true."
        )
    return sink
