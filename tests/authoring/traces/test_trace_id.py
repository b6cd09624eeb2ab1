"""A trial that was delivered to a platform comes back as a scenario, through its sink."""

from dataclasses import replace

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from plurai_observability.records.events import ModelCall, ToolEvent, TurnEvent
from plurai_observability.util.errors import UsageError
from tests.authoring.traces.recordings import (
    ORDER,
    assistant,
    calling,
    content_of,
    convert,
    convert_files,
    result,
    user,
)
from tests.sinks.arize.fake_ax import FakeAx
from tests.sinks.braintrust_platform.views import BraintrustPlatform
from tests.sinks.fake_collector import FakeCollector
from tests.sinks.langfuse_platform.fake import V3, V4
from tests.sinks.langfuse_platform.views import LangfusePlatform
from tests.sinks.langsmith_platform.views import LangSmithPlatform
from tests.sinks.openapi import load_spec
from tests.sinks.rig import Rig

PLATFORMS = {
    "langsmith": lambda at: LangSmithPlatform(load_spec(at / "platforms/langsmith.openapi.json")),
    "braintrust": lambda at: BraintrustPlatform(
        load_spec(at / "platforms/braintrust.openapi.json")
    ),
    "langfuse 4": lambda at: LangfusePlatform(at, V4),
    "langfuse 3": lambda at: LangfusePlatform(at, V3),
    "arize ax": lambda at: FakeAx(),
    "otlp": lambda at: FakeCollector(),
}
SEED = [user("Hello."), calling("greet", "c0"), result("hi", "c0"), assistant("How can I help?")]
EXPECTED = {
    "resume_seed": [
        *SEED,
        user("Where is o1?"),
        calling("get_order", order_id="o1"),
        result(ORDER),
        assistant("It has shipped."),
    ],
    "user": {"script": ["Refund it."]},
    "evals": [
        {"name": "called refund", "tool_called": "refund"},
        {"name": "replied", "reply_matches": r"\S"},
    ],
    "mock_answers": [
        {"tool": "refund", "args": {"amount": 40}, "error": "gateway timeout"},
        {"tool": "refund", "args": {"amount": 40}, "result": "done"},
        {"tool": "get_order", "args": {"order_id": "o1"}, "result": ORDER},
        {"tool": "greet", "result": "hi"},
    ],
}


@pytest.fixture
def rig(request, shared, monkeypatch):
    with PLATFORMS[request.param](shared) as platform:
        rig = Rig(platform, monkeypatch)
        yield rig
        rig.close()


def deliver_conversation(rig):
    """A resumed trial of two turns, with a failed call and a simulated user. Returns its id."""
    trial = rig.trial()
    at = trial.start.started_at

    def during(start, end):
        return {"started_at": at + start, "ended_at": at + end}

    def turn(index, asked, reply):
        call = ModelCall(model="m", input=[user(asked)], output=assistant(reply))
        times = during(index, index + 0.9)
        calls = [replace(call, **times)]
        return TurnEvent(index=index, user=asked, reply=reply, model_calls=calls, **times)

    looked = {"tool": "get_order", "args": {"order_id": "o1"}, "call_id": "c1"}
    refund = {"tool": "refund", "args": {"amount": 40}, "turn": 2}
    trial.events[:] = [
        ToolEvent(turn=1, result=ORDER, **looked, **during(1.1, 1.2)),
        turn(1, "Where is o1?", "It has shipped."),
        ToolEvent(result="gateway timeout", status="error", **refund, **during(2.1, 2.2)),
        ToolEvent(result="done", **refund, **during(2.3, 2.4)),
        turn(2, "Refund it.", "Refunded."),
    ]
    playing = ModelCall(role="simulator", input=[user("Play a customer.")], **during(3, 4))
    trial.result.support_calls, trial.result.resume_seed = [playing], SEED
    rig.deliver([trial])
    # The Braintrust fake puts the id of the experiment before it.
    return rig.platform.spans()[0].trace_id.rpartition("/")[2]


@pytest.mark.parametrize("rig", list(PLATFORMS)[:-1], indirect=True)
def test_a_delivered_trial_converts_back(rig):
    (scenario,), notes = convert_files(trace_ids=[deliver_conversation(rig)])
    assert (content_of(scenario), notes) == (EXPECTED, [])
    with pytest.raises(UsageError, match=f"has no trace '0+'.* {rig.platform.prefix}__PROJECT"):
        convert_files(trace_ids=["0" * 32])


@pytest.mark.parametrize("rig", ["otlp"], indirect=True)
def test_a_collector_cannot_be_read_but_its_export_converts_back(rig):
    sent = []
    rig.server.fault = lambda request: sent.append(request.body)
    trace_id = deliver_conversation(rig)
    with pytest.raises(UsageError, match="export them to a file"):
        convert_files(trace_ids=[trace_id])
    export = [MessageToDict(ExportTraceServiceRequest.FromString(body)) for body in sent]
    assert content_of(convert(export)) == EXPECTED
