import subprocess
import sys
from pathlib import Path

import pytest

from plurai.observability import LangfuseRunContext, LangfuseSink, LangfuseSinkConfig
from tests.sinks.fake_server import Reply
from tests.sinks.langfuse_platform.fake import API, PROJECT_NAME, PUBLIC_KEY, SECRET_KEY, V4
from tests.sinks.rig import PATIENCE

KEYS = {"public_key": PUBLIC_KEY, "secret_key": SECRET_KEY}


@pytest.fixture
def version():
    return V4


def test_langfuses_own_variables_stand_in_but_not_its_environment(platform):
    Path(".env").write_text(
        f"LANGFUSE_PUBLIC_KEY={PUBLIC_KEY}\nLANGFUSE_SECRET_KEY='{SECRET_KEY}'\n"
        f"LANGFUSE_BASE_URL={platform.url}/\nLANGFUSE_HOST={platform.url}/elsewhere\n"
        "LANGFUSE_TRACING_ENVIRONMENT=production\nLANGFUSE_TRACING_ENABLED=false\n"
    )
    with LangfuseSink() as sink:
        assert sink.check(PATIENCE) is None
        assert (sink.config.endpoint, sink.config.environment) == (platform.url, None)


def test_the_default_endpoint_is_the_cloud():
    assert LangfuseSinkConfig(**KEYS).endpoint == "https://cloud.langfuse.com"


@pytest.mark.parametrize("path", ["/", API, f"{API}/otel/", f"{API}/otel/v1/traces"])
def test_an_endpoint_may_be_given_as_the_otlp_guide_gives_it(path):
    base = "http://127.0.0.1:3000/langfuse"
    assert LangfuseSinkConfig(endpoint=base + path, **KEYS).endpoint == base


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"secret_key": None}, "LANGFUSE__SECRET_KEY is not set. Set it or LANGFUSE_SECRET_KEY"),
        ({"public_key": SECRET_KEY}, "LANGFUSE__PUBLIC_KEY .* holds a secret key"),
        *[
            ({"environment": name}, "LANGFUSE__ENVIRONMENT .* must be up to 40 letters")
            for name in ("my tests", "langfuse-tests", "e" * 41, "tests\n")
        ],
    ],
)
def test_a_bad_setting_is_named_and_not_shown(settings, message):
    with pytest.raises(ValueError, match=message) as raised:
        LangfuseSinkConfig(**KEYS | settings)
    assert SECRET_KEY not in str(raised.value)


def test_the_public_key_tells_projects_apart_and_is_not_shown():
    def destination(**settings):
        return LangfuseSink(LangfuseSinkConfig(**KEYS | settings)).destination

    assert destination() == destination(secret_key="sk-lf-other", project="other")
    assert destination() != destination(public_key="pk-lf-other")
    assert PUBLIC_KEY not in destination()


def test_a_project_that_the_keys_do_not_belong_to_draws_a_note(rig):
    assert rig.sync(rig.write([rig.trial("a")])).notes == []
    assert rig.sync(rig.write([rig.trial("b")]), project=PROJECT_NAME).notes == []
    (note,) = rig.sync(rig.write([rig.trial("c")]), project="bank").notes
    assert "LANGFUSE__PROJECT" in note and repr(PROJECT_NAME) in note


def test_an_echo_of_the_authorization_header_is_redacted(sink, platform):
    platform.fault = lambda request: Reply(401, request.headers["authorization"])
    assert "Basic [redacted]" in sink.check(PATIENCE)


@pytest.mark.parametrize("answer", [Reply(200, {"hello": 1}), Reply(200, [1]), Reply(404)])
def test_another_service_at_the_endpoint_is_named_as_the_cause(sink, platform, answer):
    platform.fault = lambda request: answer
    assert sink.check(PATIENCE).endswith("Check LANGFUSE__ENDPOINT.")


def test_a_server_that_hides_its_version_is_taken_for_a_current_one(rig, platform):
    platform.fault = lambda request: Reply(404) if request.path.endswith("/health") else None
    rig.deliver([rig.trial()])
    rig.assert_holds_samples(1)


def test_prepare_run_returns_its_context(rig, sink):
    assert isinstance(sink.prepare_run(rig.trial().start), LangfuseRunContext)


def test_the_sdk_is_not_imported_before_the_first_request(rig):
    code = (
        "import sys, plurai.observability as o; assert o.create_observability_sink().name;"
        "print('langfuse' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
