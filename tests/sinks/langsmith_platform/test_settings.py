"""LangSmith's settings, and its SDK's own, which must not get in the way."""

import json
import socket
from pathlib import Path

import pytest

from plurai.observability import LangSmithSink, LangSmithSinkConfig
from plurai_langsmith.config import web_url
from tests.sinks.fake_server import Proxy, Reply
from tests.sinks.langsmith_platform.fake import TENANT
from tests.sinks.rig import PATIENCE


@pytest.mark.parametrize("vendor", ["LANGSMITH", "LANGCHAIN"])
def test_the_vendors_variables_stand_in_except_for_the_project(platform, vendor):
    platform.needs_workspace = True
    values = {"ENDPOINT": platform.url, "API_KEY": platform.secret, "WORKSPACE_ID": TENANT}
    lines = [f"{vendor}_{name}={value}" for name, value in values.items()]
    Path(".env").write_text("\n".join([*lines, f"{vendor}_PROJECT=production"]))
    with LangSmithSink() as sink:
        assert (sink.config.endpoint, sink.config.project) == (platform.url, "plurai")
        assert sink.check(PATIENCE) is None
    assert not platform.sessions


def test_an_organizations_key_asks_for_a_workspace(rig, platform):
    platform.needs_workspace = True
    assert "LANGSMITH__WORKSPACE_ID must be set" in rig.sink().check(PATIENCE)
    with pytest.raises(ValueError, match=r"LANGSMITH__WORKSPACE_ID.*UUID"):
        rig.sink(workspace_id="My workspace")


def test_a_missing_key_names_both_variables(platform):
    with pytest.raises(ValueError, match=r"LANGSMITH__API_KEY.*LANGSMITH_API_KEY"):
        LangSmithSinkConfig(endpoint=platform.url)


def test_the_sdks_tracing_switches_and_profile_change_nothing(rig, platform, monkeypatch):
    profile = {"current_profile": "p", "profiles": {"p": {"workspace_id": "another-workspace"}}}
    Path("profile.json").write_text(json.dumps(profile))
    switches = {"TRACING_SAMPLING_RATE": "0", "HIDE_INPUTS": "true", "TRACING_MODE": "otel"}
    for name, value in (switches | {"CONFIG_FILE": "profile.json"}).items():
        monkeypatch.setenv(f"LANGSMITH_{name}", value)
    rig.deliver([rig.trial()])
    rig.assert_holds_samples(1)
    assert platform.roots()[0]["inputs"]
    assert not [request for request in platform.requests if "x-tenant-id" in request.headers]


def test_a_proxy_in_the_environment_is_used_unless_the_host_is_exempt(rig, platform, monkeypatch):
    with Proxy(platform.url) as proxy:
        proxy.fault = lambda request: Reply(200, [])
        monkeypatch.setenv("http_proxy", proxy.url)
        for exempt in ("elsewhere.invalid", "127.0.0.1"):
            monkeypatch.setenv("no_proxy", exempt)
            assert rig.sink().check(PATIENCE) is None
            assert (len(proxy.requests), len(platform.requests)) == (1, exempt == "127.0.0.1")


def test_an_unreachable_server_names_the_endpoint_and_no_part_of_the_key(rig):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        problem = rig.sink(endpoint=f"http://127.0.0.1:{unheard.getsockname()[1]}").check(PATIENCE)
    assert "LANGSMITH__ENDPOINT" in problem and "lsv2" not in problem


@pytest.mark.parametrize(
    ("endpoint", "pages"),
    [
        ("https://api.smith.langchain.com", "https://smith.langchain.com"),
        ("https://eu.api.smith.langchain.com/api/v1", "https://eu.smith.langchain.com"),
        ("https://tools.example/langsmith/api/v1", "https://tools.example/langsmith"),
        ("http://api:1980/api", "http://api:1980"),
    ],
)
def test_links_lead_to_the_installations_own_pages(endpoint, pages):
    assert web_url(endpoint) == pages
