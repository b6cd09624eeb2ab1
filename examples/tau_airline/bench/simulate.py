"""An agent that repeats a recording's calls and replies. The mocks supply every tool result."""

import json
from pathlib import Path

from calls import call_tool

RECORDINGS = Path(__file__).with_name("recordings")
turns_left = {}


def invoke_agent(payload, config):
    run = config["configurable"]
    if run["thread_id"] not in turns_left:
        turns_left[run["thread_id"]] = iter(recorded_turns(run["scenario_id"], run["trial"]))
    messages = []
    for step in next(turns_left[run["thread_id"]]):
        messages += [step, *map(call_tool, step.get("tool_calls", ()))]
    return {"messages": messages}


def recorded_turns(scenario_id, trial):
    """The assistant messages of each turn. Trials cycle through the recordings, as scripts do."""
    recordings = json.loads((RECORDINGS / f"{scenario_id}.json").read_bytes())
    return recordings[(trial - 1) % len(recordings)]
