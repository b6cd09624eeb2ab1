import json

import pytest

from plurai.observability import OtlpRunContext, OtlpSink, OtlpSinkConfig, Settings
from tests.sinks import suite
from tests.sinks.fake_collector import FakeCollector
from tests.sinks.fake_server import Proxy, Reply
from tests.sinks.otlp_wire import export_reply
from tests.sinks.rig import only


@pytest.fixture
def platform():
    with FakeCollector() as collector:
        yield collector


class TestOtlp(suite.TraceSuite):
    pass


def test_spans_follow_the_genai_conventions(rig):
    trial = rig.trial()
    rig.deliver([trial], project="shop")
    root, _, tool, model = spans = rig.platform.received
    assert [span.name for span in spans] == [
        "invoke_workflow late-order",
        "invoke_agent turn 1",
        "execute_tool get_order",
        "chat gpt-4o",
    ]
    assert (root.trace_id, root.resource) == (trial.start.trace_id, {"service.name": "shop"})
    assert tool.attributes["gen_ai.tool.call.id"] == "call-1"
    assert model.attributes["gen_ai.usage.cache_read.input_tokens"] == 900
    assert json.loads(model.attributes["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "It left our warehouse."}]}
    ]


@pytest.mark.parametrize(
    "answer",
    [
        export_reply(1, "value too odd"),
        Reply(200, {"partialSuccess": {"rejectedSpans": "1", "errorMessage": "value too odd"}}),
    ],
)
def test_a_partial_success_is_not_a_delivery(rig, answer):
    trials = rig.trials(3)
    trials[1].events[0].result = "POISON"
    rig.fail_spans(answer, when=lambda request: b"POISON" in request.body)
    report = rig.sync(rig.write(trials))
    assert (report.delivered, report.rejected) == (2, 1)
    assert "value too odd" in report.rejections[0]


def test_delivers_through_a_proxy_to_an_endpoint_given_with_its_path(rig):
    with Proxy(rig.server.url) as proxy:
        rig.deliver([rig.trial()], endpoint=f"{proxy.url}/v1/traces/")
    assert only(proxy.requests, method="POST").path == "/v1/traces"
    rig.assert_holds_samples(1)


def test_opentelemetrys_headers_go_only_with_its_endpoint(platform, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", platform.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"authorization=Bearer {platform.secret}")
    with OtlpSink() as sink:
        assert sink.check() is None
    with OtlpSink(OtlpSinkConfig(endpoint=platform.url)) as sink:
        assert "OTLP__HEADERS" in sink.check()


def test_header_values_are_secrets(monkeypatch):
    monkeypatch.setenv("OTLP__HEADERS", "Authorization=Bearer%20abc,x-org=1,x-team=0123456789")
    secrets = Settings().secrets()
    assert {"abc", "0123456789"} <= secrets and "1" not in secrets


def test_malformed_headers_are_named_and_not_shown(platform):
    with pytest.raises(ValueError, match=r"OTLP__HEADERS.*name=value") as raised:
        OtlpSinkConfig(endpoint=platform.url, headers="Authorization: Bearer abc")
    assert "abc" not in str(raised.value)


def test_prepare_run_returns_its_context(rig):
    assert isinstance(rig.sink().prepare_run(rig.trial().start), OtlpRunContext)
