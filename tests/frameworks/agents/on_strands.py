import shop
from botocore.config import Config
from mcp import StdioServerParameters, stdio_client
from strands import Agent, tool
from strands.hooks import BeforeToolCallEvent
from strands.models import BedrockModel
from strands.multiagent import Swarm
from strands.tools.mcp import MCPClient

config = Config(retries={"total_max_attempts": 1})
model = BedrockModel(model_id="m", endpoint_url=shop.URL, boto_client_config=config)


def agent(name, tools=(), **more):
    return Agent(model=model, name=name, tools=list(tools), callback_handler=None, **more)


def guard(event):
    if event.tool_use["name"] == "close_account":
        event.cancel_tool = "Not allowed."
    if event.tool_use["name"] == "refund":
        reason = {"prompt": "Refund?", "choices": ["approve", "reject"]}
        if event.interrupt("approval", reason=reason) != "approve":
            event.cancel_tool = "Rejected."


def with_mcp():
    warehouse = MCPClient(lambda: stdio_client(StdioServerParameters(**shop.MCP_SERVER)))
    return agent("desk", [warehouse])


get_order = tool(shop.get_order)
others = map(tool, (shop.refund, shop.close_account, shop.wire, shop.weather))
planner = agent("planner", [get_order]).as_tool(name="ask_planner", description="Plans.")
desk = agent("desk", [get_order, *others, planner], system_prompt=shop.INSTRUCTIONS)
desk.hooks.add_callback(BeforeToolCallEvent, guard)
invoke_agent = shop.choosing(
    desk=desk,
    team=Swarm([agent("desk"), agent("billing", [get_order], system_prompt="Billing.")]),
    typed=agent("desk", structured_output_model=shop.Summary),
    mcp=with_mcp,
)
