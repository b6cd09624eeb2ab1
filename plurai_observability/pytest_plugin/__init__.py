"""`pytest --plurai PATH`. Every pytest loads this module, so it only declares the options."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("plurai", "simulated conversations")
    group.addoption(
        "--plurai", metavar="PATH", help="Collect the scenarios of this bench as tests."
    )
    group.addoption(
        "--plurai-trials",
        metavar="N",
        type=int,
        help="Plays of each scenario, all of which must pass (default: 1).",
    )
    group.addoption(
        "--plurai-out", metavar="DIR", help="The run folder (default: a new one under runs/)."
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("plurai") is not None:
        from plurai_observability.pytest_plugin.plugin import BenchPlugin

        config.pluginmanager.register(BenchPlugin(config), "plurai-bench")
