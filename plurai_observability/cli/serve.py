"""`plurai serve`."""

from pathlib import Path
from typing import Annotated

import typer


def serve(
    path: Annotated[Path, typer.Argument(help="The bench folder.")] = Path("plurai_sim"),
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs BACKEND__API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8200,
    show_expected: Annotated[
        bool,
        typer.Option(
            "--show-expected", help="Tell runs what a failed eval expected. By default only log it."
        ),
    ] = False,
) -> None:
    """Host a bench's scenarios and evals for runs on other machines."""
    from plurai_observability.settings.settings import Settings
    from plurai_observability.simulation.backend.embedded import EmbeddedBackend
    from plurai_observability.simulation.backend.server import BackendServer

    key = Settings().backend.api_key
    backend = EmbeddedBackend(path)
    api_key = key.get_secret_value() if key else None
    server = BackendServer(
        backend, host, port, api_key, show_expected=show_expected, log=typer.echo
    )
    count = sum(len(scenario_set.scenarios) for scenario_set in backend.bench.sets.values())
    typer.echo(f"Serving {count:,} scenario{'' if count == 1 else 's'} at {server.url}")
    typer.echo("Set BACKEND__URL to this server's URL where the agent runs. Ctrl-C stops it.")
    server.run()
