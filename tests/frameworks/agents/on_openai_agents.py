import shop
from agents import (
    Agent,
    OpenAIResponsesModel,
    ToolGuardrailFunctionOutput,
    function_tool,
    tool_input_guardrail,
)
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

OpenAIAgentsInstrumentor().instrument(exclusive_processor=False)
model = OpenAIResponsesModel("m", AsyncOpenAI(base_url=shop.URL, api_key="none", max_retries=0))


@tool_input_guardrail
def guard(data):
    return ToolGuardrailFunctionOutput.reject_content("Not allowed.")


get_order = function_tool(shop.get_order)
planner = Agent("planner", model=model, tools=[get_order])
tools = [
    get_order,
    function_tool(shop.refund, needs_approval=True),
    function_tool(shop.close_account, tool_input_guardrails=[guard]),
    *map(function_tool, (shop.wire, shop.weather)),
    planner.as_tool("ask_planner", "Asks the planner."),
]
billing = Agent("billing", model=model, instructions="Billing.", tools=[get_order])
warehouse = MCPServerStdio(shop.MCP_SERVER, client_session_timeout_seconds=120)
invoke_agent = shop.choosing(
    desk=Agent("desk", model=model, instructions=shop.INSTRUCTIONS, tools=tools),
    team=Agent("desk", model=model, handoffs=[billing]),
    typed=Agent("desk", model=model, output_type=shop.Summary),
    mcp=Agent("desk", model=model, mcp_servers=[warehouse]),
)
