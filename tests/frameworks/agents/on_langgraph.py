import shop
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI
from langgraph_supervisor import create_supervisor

model = ChatOpenAI(model="m", base_url=shop.URL, api_key="none", max_retries=0)


class Guard(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        call = request.tool_call
        if call["name"] == "close_account":
            return ToolMessage("Not allowed.", tool_call_id=call["id"], name=call["name"])
        return await handler(request)


planner = create_agent(model, [shop.get_order], name="planner")


async def ask_planner(input: str) -> str:
    """Asks the planner."""
    return (await planner.ainvoke({"messages": [("user", input)]}))["messages"][-1].content


async def with_mcp():
    client = MultiServerMCPClient({"warehouse": shop.MCP_SERVER | {"transport": "stdio"}})
    return create_agent(model, await client.get_tools())


tools = [shop.get_order, shop.refund, shop.close_account, shop.wire, shop.weather, ask_planner]
guards = [Guard(), HumanInTheLoopMiddleware({"refund": True})]
billing = create_agent(model, [shop.get_order], name="billing", system_prompt="Billing.")
invoke_agent = shop.choosing(
    desk=create_agent(
        model, tools, name="desk", system_prompt=shop.INSTRUCTIONS, middleware=guards
    ),
    team=create_supervisor([billing], model=model, supervisor_name="desk"),
    typed=create_agent(model, [], response_format=ToolStrategy(shop.Summary)),
    mcp=with_mcp,
)
