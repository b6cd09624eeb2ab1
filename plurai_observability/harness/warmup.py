"""Plays a few made-up trials in the fork server, and leaves no sign of them.

Python specialises code as it runs it. Done once here, that is not done again in every child,
where each change would also copy a page. No code of the user's runs.
"""

import importlib
import os
from typing import Any, cast

from plurai_observability.harness.hooks import Hooks
from plurai_observability.harness.trial import ChildTrial
from plurai_observability.mocks.context import forget
from plurai_observability.mocks.integration import use_registered
from plurai_observability.mocks.real_bodies import divert
from plurai_observability.mocks.registry import Registry, registry
from plurai_observability.mocks.session import active
from plurai_observability.process.channel import Channel, encode
from plurai_observability.process.frames import Start
from plurai_observability.records.scenarios import UserTurn
from plurai_observability.util.json import loads

_TRIALS = 12
_START: Start = {
    "op": "start",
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


def warm_up() -> None:
    use_registered({})
    with open(os.devnull, "r+b") as nothing:
        try:
            for _ in range(_TRIALS):
                _play(nothing.fileno())
        finally:
            vars(registry).update(vars(Registry()))
            active.in_process = None
            forget()
            use_registered(None)


def _play(descriptor: int) -> None:
    # By their public names, which load on first use: for `world_state`, in the middle of a turn.
    plurai = importlib.import_module("plurai")

    def note(text: str) -> Any:
        plurai.world_state.apply({"row": {"text": text}})
        return plurai.world_state.get_entity("row")

    tool = plurai.mock_wrap(plurai.mock("note")(note))
    # This compiles the code that a diverted tool is given.
    divert(cast(Any, lambda: None), lambda real: real)

    def invoke_agent(payload: dict[str, Any]) -> Any:
        function = {"name": "note", "arguments": '{"text": "hello"}'}
        call = {"id": "1", "type": "function", "function": function}
        asking = {"role": "assistant", "content": "", "tool_calls": [call]}
        result = {"role": "tool", "tool_call_id": "1", "content": str(tool(text="hello"))}
        reply = {"role": "assistant", "content": "Done."}
        return {"messages": [*payload["messages"], asking, result, reply]}

    channel = Channel(descriptor, descriptor)
    trial = ChildTrial(_START, Hooks({"invoke_agent": invoke_agent}), channel)
    trial.start()
    for index in (1, 2):
        frame = loads(encode({"index": index, "user": UserTurn(text="hello"), "inputs": None}))
        channel.send(trial.turn(frame))
    trial.finish()
