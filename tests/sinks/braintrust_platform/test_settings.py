"""Braintrust's two addresses, and its organizations."""

import uuid
from pathlib import Path

import pytest

from plurai.observability import BraintrustSink, BraintrustSinkConfig
from tests.sinks.fake_server import Proxy, Reply
from tests.sinks.rig import PATIENCE, assert_complete


def test_the_vendors_variables_stand_in(platform):
    values = {"API_URL": platform.url, "APP_URL": platform.url, "API_KEY": platform.secret}
    Path(".env").write_text("\n".join(f"BRAINTRUST_{name}={v}" for name, v in values.items()))
    with BraintrustSink() as sink:
        assert sink.config.endpoint == sink.config.app_url == platform.url
        assert sink.check(PATIENCE) is None
    assert not platform.objects["project"]


def test_a_missing_key_names_both_variables(platform):
    with pytest.raises(ValueError, match=r"BRAINTRUST__API_KEY.*BRAINTRUST_API_KEY"):
        BraintrustSinkConfig(endpoint=platform.url)


def test_a_password_in_netrc_does_not_replace_the_key(rig, monkeypatch):
    Path("netrc").write_text("default login someone password another-secret\n")
    monkeypatch.setenv("NETRC", "netrc")
    assert rig.sink().check(PATIENCE) is None


def test_data_goes_to_the_api_that_the_login_names(rig, platform):
    with Proxy(platform.url) as app:
        rig.deliver([rig.trial()], app_url=app.url)
    assert [request.path for request in app.requests] == ["/api/apikey/login"]
    rig.assert_holds_samples(1)


def test_an_endpoint_wins_over_the_api_that_the_login_names(rig, platform):
    with Proxy(platform.url) as named:
        platform.api_url = named.url
        rig.deliver([rig.trial()], endpoint=platform.url)
    assert not named.requests


@pytest.mark.parametrize("may_read_org", [True, False])
def test_with_only_an_endpoint_the_key_goes_nowhere_else(rig, platform, monkeypatch, may_read_org):
    monkeypatch.delenv("BRAINTRUST__APP_URL")
    if not may_read_org:
        platform.fault = lambda request: Reply(403) if "organization" in request.path else None
    report = rig.sync(rig.write([rig.trial()]), endpoint=platform.url)
    assert_complete(report, 1)
    assert not [request for request in platform.requests if "login" in request.path]
    pages = [url.partition("/p/")[0] for url in report.experiment_urls.values()]
    assert pages == ["https://www.braintrust.dev/app/Acme%20%26%20Co"] * may_read_org


def test_the_organization_can_be_chosen_and_a_wrong_one_is_named(rig, platform):
    platform.orgs["Labs"] = str(uuid.uuid4())
    rig.deliver([rig.trial()], org_name="Labs")
    assert [p["org_id"] for p in platform.objects["project"].values()] == [platform.orgs["Labs"]]
    problem = rig.sink(org_name="Lab").check(PATIENCE)
    assert "BRAINTRUST__ORG_NAME" in problem and "Acme & Co, Labs" in problem


@pytest.mark.parametrize("answer", [Reply(404, "x" * 1000), Reply(200, {"status": "ok"})])
def test_a_wrong_app_url_is_named(rig, platform, answer):
    platform.fault = lambda request: answer
    problem = rig.sink().check(PATIENCE)
    assert "BRAINTRUST__APP_URL" in problem and "ENDPOINT" not in problem
