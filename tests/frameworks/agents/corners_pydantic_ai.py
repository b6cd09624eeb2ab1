import sys
from pathlib import Path

import shop
from fastmcp.client.transports import StdioTransport
from openai import AsyncOpenAI
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

client = AsyncOpenAI(base_url=shop.URL, api_key="none", max_retries=0)
model = OpenAIResponsesModel("m", provider=OpenAIProvider(openai_client=client))


class Guard(AbstractCapability):
    async def wrap_tool_execute(self, ctx, **_):
        return "No."


tools = [Tool(each, requires_approval=True) for each in (shop.refund, shop.weather)]
masking = Agent(model)
masking.output_validator(lambda text: text.replace("4111", "****"))
server = StdioTransport(sys.executable, [str(Path(__file__).with_name("slow_warehouse.py"))])
invoke_agent = shop.choosing(
    desk=Agent(
        model, system_prompt=shop.INSTRUCTIONS, tools=tools, output_type=[str, DeferredToolRequests]
    ),
    twins=Agent(model, tools=[Tool(shop.Api(name).call, name=name) for name in shop.TWINS]),
    guarded=Agent(model, tools=[shop.weather], capabilities=[Guard()]),
    masking=masking,
    prefixed=Agent(model, toolsets=[MCPToolset(server, init_timeout=120).prefixed("w")]),
    task=Agent(model, toolsets=[MCPToolset(server, init_timeout=120)]),
)
