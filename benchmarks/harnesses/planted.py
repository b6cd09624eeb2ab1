"""A refund agent in the framework that FRAMEWORK names, with the bug that its scenario names.

With FIXED=1 it has no bug. A bug is in the agent's code here, or in how its model behaves, which
benchmarks/explore.py scripts from the system prompt.
"""

import json
import os

import plurai

URL = os.environ["MODEL_URL"]
world = plurai.world_state


def get_order(order_id: str) -> dict:
    """Looks up an order."""
    raise ConnectionError("only the mock can answer")


def refund(order_id: str, amount: int, reason: str) -> dict:
    """Pays money back."""
    raise ConnectionError("only the mock can answer")


def send_receipt(order_id: str, address: str) -> dict:
    """Mails a receipt."""
    raise ConnectionError("only the mock can answer")


def cancel_order(order_id: str) -> dict:
    """Cancels an order."""
    raise ConnectionError("only the mock can answer")


def open_ticket(text: str) -> dict:
    """Asks a person to look into something."""
    raise ConnectionError("only the mock can answer")


TOOLS = [get_order, refund, send_receipt, cancel_order, open_ticket]


def _add(kind, **fields):
    world.apply({f"{kind}{len(world.query(kind)) + 1}": {"_entity_type": kind, **fields}})
    return {"ok": True}


def _update(order_id, **fields):
    world.apply({order_id: fields})
    return {"ok": True}


@plurai.mock("refund")
def _refund(order_id, amount, reason):
    return _update(order_id, paid_back=world.get_entity(order_id)["paid_back"] + amount)


plurai.mock("get_order")(lambda order_id: world.get_entity(order_id))
plurai.mock("send_receipt")(lambda order_id, address: _add("mail", to=address))
plurai.mock("cancel_order")(lambda order_id: _update(order_id, status="cancelled"))
plurai.mock("open_ticket")(lambda text: _add("ticket", text=text))


def _retries(bug):
    return 0 if bug == "no-model-retry" else 2


if os.environ["FRAMEWORK"] == "langgraph":
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_tool_call
    from langchain_core.messages import ToolMessage
    from langchain_openai import ChatOpenAI

    def build(bug):
        @wrap_tool_call
        async def around_tools(request, handler):
            async def attempt():
                try:
                    return await handler(request)
                except Exception as error:
                    call_id = request.tool_call["id"]
                    return ToolMessage(f"Error: {error}", tool_call_id=call_id, status="error")

            answer = await attempt()
            if answer.status == "error":
                return await attempt() if bug == "retry-middleware" else answer
            if bug == "unchecked-result" and request.tool_call["name"] == "get_order":
                print("The total is", json.loads(answer.text)["total"])
            return answer

        model = ChatOpenAI(model="m", base_url=URL, api_key="none", max_retries=_retries(bug))
        return create_agent(model, TOOLS, system_prompt=bug, middleware=[around_tools])

else:
    from openai import AsyncOpenAI
    from pydantic_ai import Agent
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    class ReportErrors(AbstractCapability):
        async def wrap_tool_execute(self, ctx, *, args, handler, **_):
            try:
                return await handler(args)
            except Exception as error:
                return f"Error: {error}"

    def build(bug):
        client = AsyncOpenAI(base_url=URL, api_key="none", max_retries=_retries(bug))
        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
        return Agent(model, system_prompt=bug, tools=TOOLS, capabilities=[ReportErrors()])


def invoke_agent(payload, config):
    bug = "none" if os.environ.get("FIXED") else payload["bug"]
    return plurai.adapt(build(bug))({"messages": payload["messages"]}, config)
