"""The model that EXAMPLE_MODEL names, or a scripted one that needs no key."""

import os
import re

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


def chat_model():
    if name := os.environ.get("EXAMPLE_MODEL"):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=name)
    return ScriptedModel()


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=_next_step(messages))])


def _next_step(messages):
    def call(tool, **args):
        return AIMessage("", tool_calls=[{"name": tool, "args": args, "id": f"c{len(messages)}"}])

    last = messages[-1]
    if last.type == "tool":
        return AIMessage(last.text)
    if title := re.search(r'"(.+)"', last.text):
        return call("add_task", title=title[1])
    if numbers := re.findall(r"task (\d+)", " ".join(message.text for message in messages)):
        return call("finish_task", number=int(numbers[-1]))
    return AIMessage("Which task do you mean?")
