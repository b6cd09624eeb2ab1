"""The same small agent on the framework that FRAMEWORK names, with its model at MODEL_URL."""

import os

import plurai

URL = os.environ["MODEL_URL"]


def get_order(order_id: str) -> str:
    """Finds an order."""
    raise NotImplementedError


def add_note(order_id: str) -> str:
    """Notes that an order was checked."""
    raise NotImplementedError


TOOLS = [get_order, add_note]
plurai.mock("get_order")(lambda order_id: "open")
plurai.mock("add_note")(lambda order_id: "noted")


def langgraph():
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    return create_agent(ChatOpenAI(model="m", base_url=URL, api_key="none"), TOOLS)


def openai_agents():
    from agents import Agent, OpenAIResponsesModel, function_tool
    from openai import AsyncOpenAI

    model = OpenAIResponsesModel("m", AsyncOpenAI(base_url=URL, api_key="none"))
    return Agent(name="desk", model=model, tools=[function_tool(tool) for tool in TOOLS])


def pydantic_ai():
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=URL, api_key="none")
    return Agent(OpenAIResponsesModel("m", provider=provider), tools=TOOLS)


def google_adk():
    from google.adk.agents import Agent
    from google.adk.models import Gemini

    return Agent(name="desk", model=Gemini(model="gemini-2.5-flash", base_url=URL), tools=TOOLS)


def strands():
    from strands import Agent, tool
    from strands.models import BedrockModel

    model = BedrockModel(model_id="m", endpoint_url=URL)
    return Agent(model=model, tools=[tool(each) for each in TOOLS], callback_handler=None)


invoke_agent = plurai.adapt(globals()[os.environ["FRAMEWORK"]]())
