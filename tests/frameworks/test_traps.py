"""Ways in which a framework has made a verdict wrong, beyond those of the conformance suite."""

from pathlib import Path

import pytest

from tests.support.benches import run_bench, write_bench
from tests.support.model_server import ModelServer, calls

pytestmark = pytest.mark.frameworks

MOCK = """
import plurai

plurai.mock("get_order")(lambda order_id: "shipped")
invoke_agent = plurai.adapt(agent)
"""
THROTTLED = """
import os

from botocore.config import Config
from strands import Agent
from strands.models import BedrockModel

import plurai

once = Config(retries={"total_max_attempts": 1})
model = BedrockModel(model_id="m", endpoint_url=os.environ["MODEL_URL"], boto_client_config=once)
invoke_agent = plurai.adapt(Agent(model=model, callback_handler=None))
"""
DECORATED = """
import os

from pydantic_ai import Agent, RunContext

os.environ["OPENAI_BASE_URL"] = os.environ["MODEL_URL"]
agent = Agent("openai:m")


@agent.tool(name="get_order")
def look(ctx: RunContext, order_id: str) -> str:
    open("REAL", "w").close()
    return "real"
"""
ADK_AGENT = """
import os

from google.adk.agents import Agent
from google.adk.models import Gemini


def get_order(order_id: str) -> str:
    open("REAL", "w").close()
    return "real"


model = Gemini(model="gemini-2.5-flash", base_url=os.environ["MODEL_URL"])
root_agent = Agent(name="desk", model=model, tools=[get_order])
"""
STRANDS_TOOLS = """
from strands import tool


@tool
def get_order(order_id: str) -> str:
    open("REAL", "w").close()
    return "real"
"""
ROUTED_BY_HAND = """
import os

import tools
from strands import Agent
from strands.models import BedrockModel

import plurai

plurai.apply_mocks(tools, {"get_order": "mock"})
model = BedrockModel(model_id="m", endpoint_url=os.environ["MODEL_URL"])
agent = Agent(model=model, tools=[tools.get_order], callback_handler=None)
"""
TRACED = """
import os

from agents import Agent, set_trace_processors
from agents.tracing.processors import BackendSpanExporter, BatchTraceProcessor
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

import plurai

os.environ["OPENAI_BASE_URL"] = os.environ["MODEL_URL"]
exporter = BackendSpanExporter(endpoint=os.environ["TRACES_URL"], max_retries=1)
uploads = BatchTraceProcessor(exporter)
set_trace_processors([uploads])
OpenAIAgentsInstrumentor().instrument(exclusive_processor=False)
adapted = plurai.adapt(Agent("desk", model="m"))


def invoke_agent(payload, config):
    result = adapted(payload, config)
    uploads.force_flush()
    return result
"""


def test_strands_slow_retries_of_a_429_are_the_providers_failure():
    # Strands waits 4, 8, 16 and more seconds between tries, so the turn's limit comes first.
    with ModelServer(lambda request: 429) as server:
        bench = write_bench("bench", THROTTLED)
        run = run_bench(bench, "--turn-timeout", "10", env={"MODEL_URL": server.url})

    assert run.statuses == {"s1": "provider_failed"}, run.output


@pytest.mark.parametrize(
    ("opening", "files"),
    [
        ("from mine import agent", {"mine.py": DECORATED}),
        (
            "from desk.agent import root_agent as agent",
            {"desk/__init__.py": "from . import agent", "desk/agent.py": ADK_AGENT},
        ),
        (ROUTED_BY_HAND, {"tools.py": STRANDS_TOOLS}),
    ],
    ids=["decorator", "package that builds its agent", "apply_mocks on Strands"],
)
def test_a_tool_is_mocked_however_early_its_framework_took_hold_of_it(opening, files):
    with ModelServer([calls("get_order", order_id="o1"), "Done."]) as server:
        bench = write_bench("bench", opening + MOCK, files=files)
        run = run_bench(bench, env={"MODEL_URL": server.url})

    assert run.code == 0, run.output
    (call,) = run.transcript()["turns"][0]["tool_calls"]
    assert (call["tool"], call["result"], Path("REAL").exists()) == ("get_order", "shipped", False)


def test_the_openai_agents_sdks_spans_are_captured_and_none_is_exported():
    with ModelServer(["Hello."]) as server, ModelServer([]) as platform:
        environment = {"MODEL_URL": server.url, "TRACES_URL": f"{platform.origin}/spans"}
        run = run_bench(write_bench("bench", TRACED), env=environment)

    assert run.code == 0, run.output
    assert run.transcript()["turns"][0]["spans"]
    assert platform.requests == []
