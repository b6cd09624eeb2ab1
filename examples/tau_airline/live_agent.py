"""A tool-calling agent with tau-bench's policy as its prompt: the live bench's `simulate.py`."""

import json
import os
from pathlib import Path

from any_llm import AnyLLM
from calls import call_tool

STEPS_PER_TURN = 30
TRANSFERRED = "You are being transferred to a human agent. This conversation is over."

POLICY = Path(__file__).with_name("policy.md").read_text(encoding="utf-8")
DECLARATIONS = json.loads(Path(__file__).with_name("tools.json").read_bytes())
PROVIDER, _, MODEL = os.environ["AGENT_MODEL"].partition("/")
BASE_URL = os.environ.get("AGENT_BASE_URL") or None
# Without a key, the SDK would send the vendor's own to that other server.
API_KEY = os.environ.get("AGENT_API_KEY") or ("no-key" if BASE_URL else None)

client = AnyLLM.create(PROVIDER, api_key=API_KEY, api_base=BASE_URL)
histories = {}


async def invoke_agent(payload, config):
    thread_id = config["configurable"]["thread_id"]
    history = histories.setdefault(thread_id, [{"role": "system", "content": POLICY}])
    if is_transferred(history):
        return TRANSFERRED
    history += payload["messages"]
    turn = []
    for _ in range(STEPS_PER_TURN):
        response = await client.acompletion(model=MODEL, messages=history, tools=DECLARATIONS)
        step = {"content": ""} | response.choices[0].message.model_dump(exclude_none=True)
        results = [call_tool(call) for call in step.get("tool_calls", ())]
        history += [step, *({**result, "content": as_text(result)} for result in results)]
        # The whole response, so that the run records the model and its tokens.
        turn += [response, *results]
        if is_transferred(results):
            return {"messages": [*turn, {"role": "assistant", "content": TRANSFERRED}]}
        if not results:
            return {"messages": turn}
    raise RuntimeError(f"The agent called tools {STEPS_PER_TURN} times without replying.")


def is_transferred(messages):
    return any(message.get("name") == "transfer_to_human_agents" for message in messages)


def as_text(result):
    return str(result["content"])
