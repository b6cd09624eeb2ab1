"""Which product and which address the settings choose. Nothing here makes a request."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from plurai.observability import ArizeRunContext, ArizeSink, ArizeSinkConfig
from plurai_observability.testing.samples import sample_trial

AX = {"ARIZE__SPACE_ID": "S", "ARIZE__API_KEY": "own"}
AMBIENT = {"ARIZE_SPACE_ID": "team", "ARIZE_API_KEY": "ax-key", "PHOENIX_API_KEY": "phoenix-key"}


@pytest.fixture
def read(monkeypatch):
    def read(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return ArizeSinkConfig()

    return read


@pytest.mark.parametrize(
    ("variables", "endpoint", "space", "key"),
    [
        ({}, "http://localhost:6006", None, None),
        ({"ARIZE_API_KEY": "ax-key"}, "http://localhost:6006", None, None),
        ({"ARIZE__ENDPOINT": "http://h/phoenix/v1/traces/"}, "http://h/phoenix", None, None),
        (AMBIENT | {"ARIZE__ENDPOINT": "http://h"}, "http://h", None, "phoenix-key"),
        (AMBIENT | {"PHOENIX_COLLECTOR_ENDPOINT": "http://h"}, "http://h", None, "phoenix-key"),
        (AMBIENT, "https://otlp.arize.com", "team", "ax-key"),
        (AX | AMBIENT | {"PHOENIX_ENDPOINT": "http://h"}, "https://otlp.arize.com", "S", "own"),
    ],
)
def test_each_product_gets_only_its_own_key(read, variables, endpoint, space, key):
    config = read(variables)
    found = config.api_key and config.api_key.get_secret_value()
    assert (config.endpoint, config.space_id, found) == (endpoint, space, key)


@pytest.mark.parametrize(
    ("variables", "collector", "api"),
    [
        ({}, "otlp.arize.com", "api.arize.com"),
        ({"ARIZE_REGION": "eu-west-1a"}, "otlp.eu-west-1a.arize.com", "api.eu-west-1a.arize.com"),
        (
            {"ARIZE_COLLECTOR_ENDPOINT": "https://otlp.eu-west-1a.arize.com/v1"},
            "otlp.eu-west-1a.arize.com",
            "api.eu-west-1a.arize.com",
        ),
        ({"ARIZE_SINGLE_HOST": "ax.example"}, "ax.example", "ax.example"),
        ({"ARIZE_OTLP_HOST": "o.example", "ARIZE_API_HOST": "a.example"}, "o.example", "a.example"),
        ({"ARIZE__ENDPOINT": "https://x.example", "ARIZE_API_HOST": "a"}, "x.example", "x.example"),
        ({"ARIZE__API_URL": "https://a.example/v2"}, "otlp.arize.com", "a.example"),
    ],
)
def test_the_addresses_of_ax(read, variables, collector, api):
    config = read(AX | variables)
    assert [config.ax_url(s) for s in ("otlp", "api")] == [f"https://{collector}", f"https://{api}"]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"ARIZE__SPACE_ID": "S", "PHOENIX_API_KEY": "k"}, "ARIZE__API_KEY is not set"),
        ({"ARIZE__ENDPOINT": "https://otlp.arize.com/v1"}, "needs ARIZE__SPACE_ID"),
        ({"ARIZE__ENDPOINT": "localhost:6006"}, "ARIZE__ENDPOINT (from the environment) must be"),
        ({"PHOENIX_COLLECTOR_ENDPOINT": "http://localhost:4317"}, "is Phoenix's gRPC port"),
        (AX | {"ARIZE__SPACE_ID": "My space"}, "ARIZE__SPACE_ID (from the environment) must be"),
        (AX | {"ARIZE_REGION": "EU/West"}, "ARIZE_REGION (from the environment) must be"),
    ],
)
def test_a_mistake_names_its_variable(read, variables, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(variables)


def test_spelling_a_place_differently_makes_no_new_destination():
    def destination(**given):
        return ArizeSink(ArizeSinkConfig(**given)).destination

    assert destination() == destination(endpoint="http://localhost:6006/v1/traces", api_key="k")
    ax = {"space_id": "S", "api_key": "key"}
    assert destination(**ax) == destination(**ax, organization_id="O") != destination()


def test_prepare_run_gives_an_arize_context():
    assert isinstance(ArizeSink().prepare_run(sample_trial("run").start), ArizeRunContext)


def test_building_the_sink_loads_no_client():
    code = "import sys, plurai_arize as a; a.ArizeSink(); sys.exit('phoenix.client' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_phoenixs_headers_go_only_to_its_own_endpoint_and_its_env_file_is_not_read(read):
    Path(".env.phoenix").write_text("PHOENIX_COLLECTOR_ENDPOINT=http://other\nPHOENIX_API_KEY=k\n")
    config = read({"PHOENIX_CLIENT_HEADERS": "Api_Key=a%20b,x-project-name=production"})
    assert (config.endpoint, config.phoenix_headers()) == (
        "http://localhost:6006",
        {"api_key": "a b"},
    )
    assert read({"ARIZE__ENDPOINT": "http://h"}).phoenix_headers() == {}
