"""The model that EXAMPLE_MODEL names, or a scripted one that needs no key."""

import json
import os

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda


def chat_model():
    if name := os.environ.get("EXAMPLE_MODEL"):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=name)
    return RunnableLambda(_label)


def _label(prompt):
    mail = prompt.to_messages()[-1].text.lower()
    queue = "billing" if "invoice" in mail else "technical"
    return AIMessage(json.dumps({"queue": queue, "urgent": "is down" in mail}))
