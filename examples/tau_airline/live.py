"""Plays tau-bench's airline tasks live: a tool-calling model against the simulated user.

    python examples/tau_airline/live.py DATA_DIR [OUT_DIR] [options of `plurai run`]

SIMULATOR__MODEL plays the user. It plays the agent too, unless AGENT_MODEL is set.
OUT_DIR becomes the run folder, and OUT_DIR/bench is the bench that was run.
"""

import os
import sys
from pathlib import Path

from dotenv import load_dotenv
from tau_bench import BadData, evals, read, read_json, read_world, run, set_files

MAX_TURNS = 30
TURN_SECONDS = 600


def prepare(data):
    choose_agent()
    world = read_world(data)
    scenarios = [
        {
            "id": f"task-{task['task_id']}",
            "user": {"goal": task["instruction"], "knows": {"user_id": task["user_id"]}},
            "evals": evals(task, world),
        }
        for task in read_json(data / "tasks.json")
    ]
    files = {
        "simulate.py": Path(__file__).with_name("live_agent.py").read_bytes(),
        "policy.md": read(data / "policy.md", bytes),
        "tools.json": read_json(data / "tools.json"),
    }
    options = ["--max-turns", str(MAX_TURNS), "--turn-timeout", str(TURN_SECONDS)]
    options += ["--agent-version", os.environ["AGENT_MODEL"]]
    return files | set_files(world, scenarios), options


def choose_agent():
    """The agent's process inherits no SIMULATOR__ variable, so it gets copies."""
    load_dotenv(".env", encoding="utf-8-sig")
    if not os.environ.get("SIMULATOR__MODEL"):
        raise BadData("Set SIMULATOR__MODEL to provider/model, such as openai/gpt-4o-mini.")
    if not os.environ.get("AGENT_MODEL"):
        for name in ("MODEL", "BASE_URL", "API_KEY"):
            os.environ[f"AGENT_{name}"] = os.environ.get(f"SIMULATOR__{name}", "")
    if not all(os.environ["AGENT_MODEL"].partition("/")):
        raise BadData("Write each model as provider/model, such as openai/gpt-4o-mini.")


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:], __doc__, prepare))
