"""The harness: puts the scenario's world into the agent's own database, and reads it back."""

import tempfile
from pathlib import Path

from todo_agent import Store, build_agent
from todo_model import chat_model

import plurai

# Many copies of this harness run at once, so each has a database of its own.
store = Store(Path(tempfile.mkdtemp()) / "tasks.sqlite")
agent = build_agent(chat_model(), store)


def reset():
    store.run("delete from tasks")


def seed_state(initial_agent_context, initial_world_state, resume_seed=None):
    if resume_seed:
        raise plurai.HarnessFault("This harness does not restore earlier conversations.")
    for row in initial_world_state["entities"].values():
        store.run("insert into tasks values (:number, :title, :done)", plurai.store_record(row))


def invoke_agent(payload, config):
    return agent.invoke(payload, config)


def world_snapshot():
    return {
        f"task_{row['number']}": {"_entity_type": "task", **row, "done": bool(row["done"])}
        for row in store.run("select * from tasks")
    }
