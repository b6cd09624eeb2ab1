"""What the sample agents share: a model that does as the user says, and a real side effect."""

import json
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool


def for_real(tool):
    with Path("ran-for-real").open("a") as marks:
        print(tool, file=marks)
    return "the real result"


class Model(BaseChatModel):
    """`call name {"arg": 1}` calls a tool. A reply counts the user's messages."""

    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **_):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, **_):
        last = messages[-1]
        if last.type == "human" and last.text.startswith("call "):
            _, name, args = last.text.split(" ", 2)
            call = {"name": name, "args": json.loads(args), "id": f"call_{len(messages)}"}
            reply = AIMessage("", tool_calls=[call])
        else:
            reply = AIMessage(f"{sum(m.type == 'human' for m in messages)}: {last.text}")
        return ChatResult(generations=[ChatGeneration(message=reply)])
