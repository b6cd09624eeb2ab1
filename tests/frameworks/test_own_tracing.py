"""The OpenAI Agents SDK's own traces leave a trial only if the config asks for that."""

import pytest

from tests.integrations.test_vendor_tracing import paths_reached_by

pytestmark = pytest.mark.frameworks

HARNESS = """
import os
import agents
from agents.tracing.processors import BackendSpanExporter, BatchTraceProcessor

endpoint = os.environ["PLATFORM_URL"] + "/v1/traces/ingest"
processor = BatchTraceProcessor(BackendSpanExporter(api_key="k", endpoint=endpoint))
agents.set_trace_processors([processor])
agents.set_tracing_disabled(False)

def invoke_agent(payload):
    with agents.trace("turn"), agents.custom_span("step"):
        pass
    processor.force_flush()
    return "Hello."
"""


@pytest.mark.parametrize(("tracing", "paths"), [(False, set()), (True, {"/v1/traces/ingest"})])
def test_traces_arrive_only_when_they_are_asked_for(tracing, paths):
    assert set(paths_reached_by(HARNESS, {"agent": {"tracing": tracing}})) == paths
