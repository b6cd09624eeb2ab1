"""Replays recorded tau-bench airline conversations against mocks, and scores them.

    python examples/tau_airline/replay.py DATA_DIR [OUT_DIR] [options of `plurai run`]

OUT_DIR becomes the run folder, and OUT_DIR/bench is the bench that was run.
"""

import sys

from tau_bench import BadData, evals, read_json, read_world, run, set_files

MODEL = "gpt-4o"
ENDED = {"name": "ended", "python": "checks:ended"}


def prepare(data):
    world = read_world(data)
    conversations = {}
    recordings = read_json(data / f"{MODEL}-trajectories.json.gz")
    for recording in sorted(recordings, key=lambda recording: recording["trial"]):
        conversations.setdefault(recording["task_id"], []).append(split_turns(recording["traj"]))

    files, scenarios = {}, []
    for task in read_json(data / "tasks.json"):
        if played := conversations.get(task["task_id"]):
            id = f"task-{task['task_id']}"
            user = {"scripts": [[said for said, _ in turns] for turns in played]}
            scenarios.append({"id": id, "user": user, "evals": [ENDED, *evals(task, world)]})
            files[f"recordings/{id}.json"] = [[steps for _, steps in turns] for turns in played]
    if not scenarios:
        raise BadData(f"No task in {data / 'tasks.json'} has a recorded conversation.")
    trials = max(len(scenario["user"]["scripts"]) for scenario in scenarios)
    return files | set_files(world, scenarios), ["--trials", str(trials)]


def split_turns(messages):
    """Each user message with the assistant's steps after it. Recorded tool results are dropped."""
    turns = []
    for message in messages:
        if message["role"] == "user":
            turns.append((message["content"], []))
        elif message["role"] == "assistant":
            step = {"role": "assistant", "model": MODEL, "content": message.get("content")}
            if message.get("tool_calls"):
                step["tool_calls"] = message["tool_calls"]
            turns[-1][1].append(step)
    # Text beside a tool call never reached the user, so a turn that ends in a call is silent.
    for _, steps in turns:
        if steps and "tool_calls" in steps[-1]:
            for step in steps:
                step["content"] = ""
    return turns


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:], __doc__, prepare))
