import shop
from agents import (
    Agent,
    OpenAIResponsesModel,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    ToolsToFinalOutputResult,
    function_tool,
    handoff,
    tool_input_guardrail,
)
from agents.extensions.handoff_filters import remove_all_tools
from openai import AsyncOpenAI

import plurai

model = OpenAIResponsesModel("m", AsyncOpenAI(base_url=shop.URL, api_key="none", max_retries=0))
tools = [function_tool(each, needs_approval=True) for each in (shop.refund, shop.weather)]
twins = [function_tool(shop.Api(name).call, name_override=name) for name in shop.TWINS]
desk = Agent("desk", model=model, instructions=shop.INSTRUCTIONS, tools=tools)
guard = tool_input_guardrail(lambda data: ToolGuardrailFunctionOutput.reject_content("No."))
guarded = function_tool(shop.weather, tool_input_guardrails=[guard])


def announce(context, results):
    return ToolsToFinalOutputResult(True, f"Good news: {results[0].output}")


chosen = shop.choosing(
    desk=desk,
    twins=Agent("desk", model=model, tools=twins),
    filtered=Agent("front", model=model, handoffs=[handoff(desk, input_filter=remove_all_tools)]),
    guarded=Agent("desk", model=model, tools=[guarded]),
    curt=Agent("desk", model=model, tools=twins, tool_use_behavior=announce),
)
with_keywords = {
    "stored": plurai.adapt(desk, session=SQLiteSession("real")),
    "misspelt": plurai.adapt(desk, contxt={}),
}


def invoke_agent(payload, config):
    return with_keywords.get(config["configurable"]["scenario_id"], chosen)(payload, config)
