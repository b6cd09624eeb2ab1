import shop
from fastmcp.client.transports import StdioTransport
from openai import AsyncOpenAI
from pydantic_ai import Agent, DeferredToolRequests, Tool, ToolOutput
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

client = AsyncOpenAI(base_url=shop.URL, api_key="none", max_retries=0)
model = OpenAIResponsesModel("m", provider=OpenAIProvider(openai_client=client))


class Guard(AbstractCapability):
    async def wrap_tool_execute(self, ctx, *, call, args, handler, **_):
        return "Not allowed." if call.tool_name == "close_account" else await handler(args)


planner = Agent(model, name="planner", tools=[shop.get_order])
billing = Agent(model, name="billing", instructions="Billing.", tools=[shop.get_order])
tools = [shop.get_order, Tool(shop.refund, requires_approval=True), shop.close_account]
desk = Agent(
    model,
    name="desk",
    system_prompt=shop.INSTRUCTIONS,
    tools=[*tools, shop.wire, shop.weather],
    output_type=[str, DeferredToolRequests],
    capabilities=[Guard()],
)


@desk.tool_plain
async def ask_planner(input: str) -> str:
    """Asks the planner."""
    return (await planner.run(input)).output


async def transfer_to_billing() -> str:
    """Pydantic AI hands off through an output function."""
    return (await billing.run("team")).output


warehouse = MCPToolset(StdioTransport(**shop.MCP_SERVER), init_timeout=120)
invoke_agent = shop.choosing(
    desk=desk,
    team=Agent(model, name="desk", output_type=ToolOutput(transfer_to_billing, name="to_billing")),
    finish=Agent(model, output_type=shop.wire),
    typed=Agent(model, output_type=shop.Summary),
    mcp=Agent(model, toolsets=[warehouse]),
)
