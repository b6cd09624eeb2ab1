"""A graph that holds no conversation, and reads its settings from .env."""

import os
from typing import TypedDict

from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from scripted import for_real

PREFIX = os.environ["SUMMARY_PREFIX"]


class State(TypedDict):
    topic: str
    summary: str


@tool
def search(query: str) -> str:
    """Search the web."""
    return for_real("search")


async def summarize(state):
    return {"summary": f"{PREFIX} {await search.ainvoke(state['topic'])}"}


async def build():
    return StateGraph(State).add_node(summarize).add_edge(START, "summarize")
