import shop
from google.adk.agents import Agent
from google.adk.models import Gemini
from google.adk.tools import AgentTool, FunctionTool
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams

model = Gemini(model="gemini-2.5-flash", base_url=shop.URL)


def guard(tool, args, tool_context):
    return {"error": "Not allowed."} if tool.name == "close_account" else None


planner = Agent(name="ask_planner", model=model, description="Plans.", tools=[shop.get_order])
billing = Agent(name="billing", model=model, instruction="Billing.", tools=[shop.get_order])
tools = [shop.get_order, FunctionTool(shop.refund, require_confirmation=True), shop.close_account]
tools += [shop.wire, shop.weather, AgentTool(planner)]
connection = StdioConnectionParams(server_params=shop.MCP_SERVER, timeout=120)
invoke_agent = shop.choosing(
    desk=Agent(
        name="desk",
        model=model,
        instruction=shop.INSTRUCTIONS,
        tools=tools,
        before_tool_callback=guard,
    ),
    team=Agent(name="desk", model=model, sub_agents=[billing]),
    typed=Agent(name="desk", model=model, output_schema=shop.Summary),
    mcp=Agent(name="desk", model=model, tools=[McpToolset(connection_params=connection)]),
)
