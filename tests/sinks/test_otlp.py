import json
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from plurai.observability import OtlpRunContext, OtlpSink, OtlpSinkConfig, Settings
from tests.sinks import suite
from tests.sinks.fake_collector import FakeCollector
from tests.sinks.fake_server import Proxy, Reply
from tests.sinks.otlp_wire import export_reply
from tests.sinks.rig import PATIENCE, only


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


@pytest.mark.parametrize("headers", [{}, {"content-type": "text/plain"}])
def test_a_gateways_plain_ok_is_a_delivery_and_an_untyped_page_is_not(rig, headers):
    rig.fail_spans(Reply(200, "OK", headers))
    assert rig.sink().check(PATIENCE) is None
    rig.fail_spans(Reply(200, "<html>Sign in</html>", headers))
    assert "Sign in" in rig.sink().check(PATIENCE)


def test_a_grpc_endpoint_is_named_with_the_http_port(rig):
    # The install checks run this file's other tests with the `otlp` extra alone, which has no gRPC.
    import grpc

    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            problem = rig.sink(endpoint=f"http://127.0.0.1:{port}").check(PATIENCE)
        finally:
            server.stop(None).wait()
    assert "gRPC" in problem and "4318" in problem


def test_a_failed_trial_has_an_error_status_and_the_resource_has_its_attributes(rig, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=bill%20ing,service.name=production")
    trial = rig.trial()
    trial.result.status, trial.result.reason = "failed", "refunded twice"
    rig.deliver([trial])
    assert [span.error for span in rig.platform.received] == ["refunded twice", None, None, None]
    assert rig.platform.received[0].resource == {"team": "bill ing", "service.name": "plurai"}


def test_a_routing_header_makes_a_destination_and_the_first_releases_is_continued(rig, platform):
    key = f"Authorization=Bearer%20{platform.secret}"
    folder = rig.write([rig.trial()])
    rig.begin_as_the_first_release(folder)
    for header, traces in [("x-other=1", 1), ("x-mlflow-experiment-id=1", 1)] * 2 + [
        ("x-mlflow-experiment-id=2", 2)
    ]:
        assert rig.sync(folder, headers=f"{key},{header}").delivered == 1
        assert len({span.trace_id for span in platform.received}) == traces


def test_opentelemetrys_certificate_is_trusted(rig, platform, monkeypatch):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", "key.pem", "-out", "cert.pem"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subprocess.run(
        ["openssl", "req", "-x509", *key, *subject, *files], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    with Proxy(platform.url, tls=context) as secure:
        assert "CERTIFICATE_VERIFY_FAILED" in rig.sink(endpoint=secure.url).check(PATIENCE)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", "cert.pem")
        assert rig.sink().check(PATIENCE) is None
    with pytest.raises(ValueError, match="OTLP__CERTIFICATE cannot be used"):
        rig.sink(certificate="key.pem")
