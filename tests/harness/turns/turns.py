"""Short ways to write a conversation and to read it turn by turn."""

import json

from plurai_observability.harness.turns import AnswerReader
from plurai_observability.mocks.integration import read_return
from plurai_observability.records.events import ToolEvent


def user(text):
    return {"role": "user", "content": text}


def says(text, *calls):
    """Each call is (id, tool, args)."""
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "id": id,
                "type": "function",
                "function": {"name": tool, "arguments": json.dumps(args)},
            }
            for id, tool, args in calls
        ]
    return message


def result(id, text="done"):
    return {"role": "tool", "tool_call_id": id, "content": text}


def ran(tool, args, **fields):
    return ToolEvent(turn=1, tool=tool, args=args, mode="mock", **fields)


def outputs(answer):
    return [call.output["content"] for call in answer.model_calls]


def listed(answer):
    return [(call.tool, call.call_id, call.status) for call in answer.tool_calls]


class Trial:
    def __init__(self, mocked=(), seed=None):
        self.reader = AnswerReader(lambda tool: tool in mocked, seed)
        self.turn = 0

    def read(self, returned, said="hi", seen=()):
        self.turn += 1
        return self.reader.read(
            read_return(returned, seen),
            turn=self.turn,
            user=user(said) if said is not None else None,
            seen=list(seen),
            started_at=0,
            ended_at=12,
        )
