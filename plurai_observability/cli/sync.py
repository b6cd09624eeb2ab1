"""`plurai sync`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from plurai_observability.bridge.delivery.worker import Delivery
from plurai_observability.bridge.protocol import NoOpSink
from plurai_observability.bridge.sink.factory import create_observability_sink
from plurai_observability.cli.exits import Exit
from plurai_observability.cli.output import show, warn
from plurai_observability.reports.terminal import delivered_whole, delivery_lines
from plurai_observability.settings.settings import Settings
from plurai_observability.store.reader import RunStore
from plurai_observability.store.summary import write_summary
from plurai_observability.util.errors import UsageError


def sync(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to keep trying.")
    ] = 600.0,
) -> None:
    """Deliver what the enabled platform still lacks of a run."""
    if not 0 <= timeout < math.inf:
        raise UsageError(f"--timeout is {timeout}. Give 0 or more seconds.")
    settings = Settings()
    for warning in settings.warnings():
        warn(warning)
    with RunStore(run) as store:
        sink = create_observability_sink(settings)
        if isinstance(sink, NoOpSink):
            raise UsageError(
                "No platform is enabled, so there is nowhere to send the run. "
                "Set one <SINK>__ENABLED variable, such as ARIZE__ENABLED=true."
            )
        try:
            delivery = Delivery(run, sink)
            delivery.start()
            report = delivery.finish(timeout)
        finally:
            sink.close(0)
            summary = write_summary(store)
    show(delivery_lines(report, summary))
    raise typer.Exit(Exit.OK if delivered_whole(report) else Exit.UNDELIVERED)
