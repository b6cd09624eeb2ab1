import shop
from botocore.config import Config
from strands import Agent, tool
from strands.hooks import BeforeToolCallEvent
from strands.models import BedrockModel
from strands.multiagent import GraphBuilder
from strands.session import FileSessionManager

config = Config(retries={"total_max_attempts": 1})
model = BedrockModel(model_id="m", endpoint_url=shop.URL, boto_client_config=config)


def agent(name, tools=(), **more):
    return Agent(model=model, name=name, tools=list(tools), callback_handler=None, **more)


def guard(event):
    reason = {"prompt": "Go ahead?", "choices": ["approve", "reject"]}
    if (answer := event.interrupt("approval", reason=reason)) != "approve":
        event.cancel_tool = f"Rejected: {answer}"


def with_store():
    store = FileSessionManager("real", storage_dir="sessions")
    planner = agent("planner", session_manager=store)
    return agent("desk", [planner.as_tool(preserve_context=True)])


desk = agent("desk", map(tool, (shop.refund, shop.weather)), system_prompt=shop.INSTRUCTIONS)
desk.hooks.add_callback(BeforeToolCallEvent, guard)
graph = GraphBuilder()
graph.add_node(agent("desk"), "desk")
invoke_agent = shop.choosing(
    desk=desk,
    twins=agent("desk", [tool(name=name)(shop.Api(name).call) for name in shop.TWINS]),
    streaming=agent("desk", map(tool, (shop.track, shop.forecast))),
    graph=graph.build(),
    remembering=agent("desk", [agent("planner").as_tool(preserve_context=True)]),
    stored=with_store,
)
