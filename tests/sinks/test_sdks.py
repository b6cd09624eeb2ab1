"""The rules that every vendor's SDK is held to."""

import gzip

import pytest

from plurai.observability import BraintrustSink, LangfuseSink, LangSmithSink
from plurai_observability.bridge import SendError, requests_session
from plurai_observability.bridge.sink import sdks
from tests.sinks.fake_server import FakeServer, Reply


@pytest.mark.parametrize("sink", [BraintrustSink, LangfuseSink, LangSmithSink])
def test_an_older_sdk_is_refused_at_the_start_with_its_version(sink, monkeypatch):
    monkeypatch.setattr(sdks, "version", lambda distribution: "0.2.99")
    keys = dict.fromkeys(sink.config_class.secret_fields(), "k3y")
    with pytest.raises(ValueError, match=r"0\.2\.99 is installed.*pip install"):
        sink(sink.config_class(endpoint="http://127.0.0.1:9", **keys))


def test_an_answer_is_measured_as_it_is_unpacked(monkeypatch):
    body = gzip.compress(b"[" + b" " * 2_000_000 + b"]")
    with FakeServer() as server, requests_session() as session:
        server.fault = lambda request: Reply(200, body, {"content-encoding": "gzip"})
        assert session.get(server.url).json() == []
        monkeypatch.setattr(sdks, "LARGEST_ANSWER", 1_000_000)
        with pytest.raises(SendError, match="over the limit of 1 MB"):
            session.get(server.url)
