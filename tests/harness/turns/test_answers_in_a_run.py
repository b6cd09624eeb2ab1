"""What an agent returns, raises and traces reaches the transcript through a real child."""

from tests.support.benches import run_bench, scenario, write_bench
from tests.support.model_server import ModelServer, calls, failure

HARNESS = """
import json, os
import openai, plurai
from openinference.instrumentation.openai import OpenAIInstrumentor

OpenAIInstrumentor().instrument()
client = openai.OpenAI(base_url=os.environ["MODEL_URL"], api_key="k", max_retries=0)

@plurai.mock("find")
def find(order):
    return "shipped"

routed = plurai.mock_wrap(find)

def invoke_agent(payload, config):
    messages = payload["messages"]
    said = messages[0]["content"]
    if said == "nonsense":
        return {"answer": 42}
    tools = [{"type": "function", "function": {"name": "find"}}]
    asked = client.chat.completions.create(model="m", messages=messages, tools=tools)
    (call,) = asked.choices[0].message.tool_calls
    tool = (lambda order: "real") if said == "bypass" else routed
    result = tool(**json.loads(call.function.arguments))
    answered = {"role": "tool", "tool_call_id": call.id, "content": result}
    return {"messages": [*messages, asked, answered, {"role": "assistant", "content": result}]}
"""


def model(request):
    said = request["messages"][0]["content"]
    return failure(int(said)) if said.isdigit() else calls("find", order="o1")


def test_each_kind_of_answer_gets_its_status():
    expected = {
        "fine": "passed",
        "bypass": "not_valid",
        "nonsense": "not_valid",
        "429": "provider_failed",
        "400": "agent_raised",
    }
    bench = write_bench("bench", HARNESS, [scenario(id, [id]) for id in expected])
    with ModelServer(model) as server:
        run = run_bench(
            bench, "--isolation", "reuse", "--concurrency", "1", env={"MODEL_URL": server.url}
        )
    assert run.statuses == expected, run.output

    (turn,) = run.transcript("fine")["turns"]
    (call,) = turn["tool_calls"]
    assert (turn["reply"], call["args"], call["mode"]) == ("shipped", {"order": "o1"}, "mock")
    assert call["call_id"] == turn["model_calls"][0]["output"]["tool_calls"][0]["id"]
    assert [call["input_tokens"] for call in turn["model_calls"]] == [11]
    assert [span["name"] for span in turn["spans"]] == ["ChatCompletion"]
    assert "{'answer': 42}" in run.transcript("nonsense")["faults"][0]["message"]
