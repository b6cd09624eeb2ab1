"""Plays a few made-up trials in the template, and leaves no sign of them.

Python specialises code as it runs it. Done once here, that is not done again in every child,
where each change would also copy a page. No code of the user's runs.
"""

import importlib
import os
from typing import Any

from plurai_observability.harness import connection
from plurai_observability.harness.channel import Channel, encode
from plurai_observability.harness.hooks import Hooks
from plurai_observability.harness.spans import SpanCapture
from plurai_observability.harness.trial import Trial
from plurai_observability.records.scenarios import UserTurn
from plurai_observability.records.wire import loads
from plurai_observability.world import active
from plurai_observability.world.registry import Registry, registry

_TRIALS = 12
_START = {
    "thread_id": "t",
    "scenario_id": "s",
    "trial": 1,
    "agent_context": {},
    "shared_world": None,
    "world": {"row": {"_entity_type": "note"}},
    "inject": [],
    "mock_answers": [],
    "now": None,
    "resume_seed": None,
    "mock_service_url": None,
}


class _NoSpans(SpanCapture):
    def install(self) -> None:
        """OpenTelemetry stays as it is until a child decides."""


def rehearse() -> None:
    with open(os.devnull, "r+b") as nothing:
        try:
            for _ in range(_TRIALS):
                _play(nothing.fileno())
        finally:
            vars(registry).update(vars(Registry()))
            active.in_process = None
            connection.forget()


def _play(descriptor: int) -> None:
    # By their public names, which load on first use: for `world_state`, in the middle of a turn.
    plurai = importlib.import_module("plurai")

    def note(text: str) -> Any:
        plurai.world_state.apply({"row": {"text": text}})
        return plurai.world_state.get_entity("row")

    tool = plurai.mock_wrap(plurai.mock("note")(note))

    def invoke_agent(payload: dict[str, Any]) -> Any:
        function = {"name": "note", "arguments": '{"text": "hello"}'}
        call = {"id": "1", "type": "function", "function": function}
        asking = {"role": "assistant", "content": "", "tool_calls": [call]}
        result = {"role": "tool", "tool_call_id": "1", "content": str(tool(text="hello"))}
        reply = {"role": "assistant", "content": "Done."}
        return {"messages": [*payload["messages"], asking, result, reply]}

    channel = Channel(descriptor, descriptor)
    trial = Trial(_START, Hooks({"invoke_agent": invoke_agent}), channel, _NoSpans())
    trial.start()
    for index in (1, 2):
        frame = loads(encode({"index": index, "user": UserTurn(text="hello"), "inputs": None}))
        channel.send(trial.turn(frame))
    trial.finish()
