"""The model that EXAMPLE_MODEL names, or a scripted one that needs no key."""

import json
import os
import re

from langchain_core.messages import AIMessage


def chat_model():
    if name := os.environ.get("EXAMPLE_MODEL"):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=name)
    return ScriptedModel()


class ScriptedModel:
    def bind_tools(self, tools):
        return self

    def invoke(self, messages):
        last = messages[-1]
        if last.type == "tool" and last.status == "error":
            return AIMessage(f"I cannot confirm any change. {last.text}")
        if last.type == "tool":
            if not (booking := json.loads(last.text or "null")):
                return AIMessage("The booking system gave no answer. Please ask me again.")
            return AIMessage(f"Your trip to {booking['city']} is {booking['status']}.")
        said = " ".join(message.text for message in messages if message.type == "human")
        if not (booking_ids := re.findall(r"\bb\d+\b", said)):
            return AIMessage("Which booking is this about?")
        tool = "cancel_booking" if "cancel" in last.text.lower() else "get_booking"
        call = {"name": tool, "args": {"booking_id": booking_ids[-1]}, "id": f"c{len(messages)}"}
        return AIMessage("", tool_calls=[call])
