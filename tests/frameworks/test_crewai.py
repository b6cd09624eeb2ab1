"""A framework with no integration: `init` says so, and the generic harness keeps its tools safe."""

from pathlib import Path

import pytest

from tests.support.benches import plurai, run_bench, scenario, write_bench
from tests.support.model_server import ModelServer, calls

pytestmark = pytest.mark.crewai

AGENT = '''
import os
from pathlib import Path

from crewai import LLM, Agent
from crewai.tools import BaseTool, tool


@tool("Get Order")
def get_order(order_id: str) -> str:
    """Looks up an order."""
    Path("REAL").touch()
    return "real"


class Wire(BaseTool):
    name: str = "wire"
    description: str = "Sends money."

    def _run(self, amount: int) -> str:
        Path("REAL").touch()
        return "real"


llm = LLM(model="openai/gpt-4o-mini", base_url=os.environ["MODEL_URL"], api_key="none")
desk = Agent(role="Desk", goal="Help.", backstory="A shop.", llm=llm, tools=[get_order, Wire()])
'''
BY_HAND = """return agent.kickoff(messages).raw


@plurai.mock("get_order")
def mock_get_order(order_id):
    return f"{order_id} has shipped"
"""


def model(request):
    last = request.messages[-1]
    if results := [each["content"] for each in request.messages if each["role"] == "tool"]:
        return f"It said: {results[-1]}"
    return (
        calls("wire", amount=4) if "Pay" in last["content"] else calls("get_order", order_id="o1")
    )


def test_init_writes_the_generic_harness_and_no_real_tool_runs(tmp_path):
    Path("crew.py").write_text(AGENT)
    with ModelServer(model) as server:
        environment = {
            "MODEL_URL": server.url,
            "CREWAI_TRACING_ENABLED": "false",
            "OTEL_SDK_DISABLED": "true",
            "XDG_DATA_HOME": str(tmp_path),
        }
        done = plurai("init", "bench", "--from", "crew:desk", env=environment)
        assert "no integration for this Agent from crewai" in done.stdout, done.stderr
        assert server.calls == []

        written = Path("bench/simulate.py").read_text()
        harness = written[: written.index("raise plurai.HarnessFault")] + BY_HAND
        Path("bench/scenarios/first.yaml").unlink()
        write_bench("bench", harness, [scenario("pay", ["Pay me."]), scenario("look", ["Look."])])
        run = run_bench("bench", "--concurrency", "1", env=environment)

    assert run.code == 3, run.output
    assert run.statuses == {"look": "passed", "pay": "not_valid"}, run.output
    (turn,) = run.transcript("look")["turns"]
    assert turn["reply"] == "It said: o1 has shipped"
    assert [(call["tool"], call["mode"]) for call in turn["tool_calls"]] == [("get_order", "mock")]
    assert "wire: {mode: real}" in run.transcript("pay")["reason"]
    assert not Path("REAL").exists()
