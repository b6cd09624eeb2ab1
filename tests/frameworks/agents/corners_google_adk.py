import shop
from google.adk.agents import Agent, ManagedAgent, ParallelAgent
from google.adk.code_executors import UnsafeLocalCodeExecutor
from google.adk.models import Gemini
from google.adk.tools import FunctionTool
from google.genai import Client

model = Gemini(model="gemini-2.5-flash", base_url=shop.URL)


def named(name):
    tool = FunctionTool(shop.Api(name).call)
    declared = tool._get_declaration().model_copy(update={"name": name})
    tool.name, tool._get_declaration = name, lambda: declared
    return tool


tools = [FunctionTool(each, require_confirmation=True) for each in (shop.refund, shop.weather)]
client = Client(api_key="none", http_options={"base_url": shop.URL})
far = ManagedAgent(name="far", agent_id="far", api_client=client)
pair = [Agent(name=name, model=model, tools=[shop.get_order]) for name in ("one", "two")]
clerk = Agent(name="clerk", model=model, mode="single_turn", tools=[shop.get_order])
invoke_agent = shop.choosing(
    desk=Agent(name="desk", model=model, instruction=shop.INSTRUCTIONS, tools=tools),
    twins=Agent(name="desk", model=model, tools=list(map(named, shop.TWINS))),
    streaming=Agent(name="desk", model=model, tools=[shop.track, shop.forecast]),
    coder=Agent(name="desk", model=model, code_executor=UnsafeLocalCodeExecutor()),
    pair=ParallelAgent(name="desk", sub_agents=pair),
    inline=Agent(name="desk", model=model, sub_agents=[clerk]),
    remote=Agent(name="desk", model=model, sub_agents=[far]),
)
