"""Reading a trace back, for `plurai scenarios from-traces`."""

import json
from dataclasses import replace

import pytest

from plurai_observability.records.events import ToolEvent
from tests.sinks.fake_server import Reply
from tests.sinks.langfuse_platform.fake import V3, V4
from tests.sinks.rig import PATIENCE, SAMPLE_SPANS


@pytest.fixture(autouse=True)
def no_delay(platform):
    platform.delay = 0


def test_all_1500_observations_of_one_trace_arrive_with_their_content(rig, sink, version):
    trial = rig.trial("big")
    trial.events[:0] = [ToolEvent(turn=1, tool="ping") for _ in range(1500 - SAMPLE_SPANS)]
    rig.deliver([trial, rig.trial("other")])
    rows = sink.read_trace(trial.start.trace_id, PATIENCE)
    assert len(rows) == len({row["id"] for row in rows}) == 1500
    assert {row["traceId"] for row in rows} == {trial.start.trace_id}
    (call,) = (row for row in rows if row["type"] == "GENERATION")
    reply = call["output"] if version == V3 else json.loads(call["output"])
    assert reply == {"role": "assistant", "content": "It left our warehouse."}
    assert (call["model"], call["usageDetails"]["total"]) == ("gpt-4o", 1050)


@pytest.mark.parametrize("version", [V4])
def test_long_metadata_arrives_whole(rig, sink, platform):
    trial = rig.trial()
    trial.events[1].agent_state = {"notes": "n" * 500}
    rig.deliver([trial])
    rows = sink.read_trace(trial.start.trace_id, PATIENCE)
    (turn,) = (row for row in rows if row["name"] == "turn 1")
    assert json.loads(turn["metadata"]["agent_state"]) == {"notes": "n" * 500}
    assert platform.spec.mismatches(turn, "ObservationV2") == []


def test_an_unknown_id_gives_nothing_whatever_it_holds(rig, sink):
    rig.deliver([rig.trial()])
    for trace_id in ("0" * 32, "", " ", "..", "../projects", "a b?c=d&e#f%2F", "é"):
        assert sink.read_trace(trace_id, PATIENCE) == []


def test_a_refused_key_is_not_taken_for_an_unknown_id(sink, platform):
    assert sink.check(PATIENCE) is None and sink.read_trace("0" * 32, PATIENCE) == []
    platform.fault = lambda request: Reply(401, {"message": "Invalid credentials"})
    with pytest.raises(ValueError, match="LANGFUSE__SECRET_KEY"):
        sink.read_trace("0" * 32, PATIENCE)


def test_tool_calls_that_began_in_one_millisecond_keep_their_order(rig, sink):
    trial = rig.trial()
    trial.events[:1] = [replace(trial.events[0], tool=f"step_{n}") for n in range(12)]
    rig.deliver([trial])
    rows = sink.read_trace(trial.start.trace_id, PATIENCE)
    assert [r["name"] for r in rows if r["type"] == "TOOL"] == [f"step_{n}" for n in range(12)]
