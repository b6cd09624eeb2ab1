"""A to-do assistant over a SQLite file. It knows nothing of the bench."""

import sqlite3
from contextlib import closing

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver


class Store:
    def __init__(self, path):
        self._path = path
        self.run("create table if not exists tasks (number integer primary key, title, done)")

    def run(self, statement, parameters=()):
        with closing(sqlite3.connect(self._path)) as connection, connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(statement, parameters)]


def build_agent(model, store):
    def add_task(title: str) -> str:
        """Add a task."""
        (row,) = store.run("insert into tasks values (null, ?, 0) returning number", [title])
        return f"Added task {row['number']}."

    def finish_task(number: int) -> str:
        """Mark a task as done."""
        found = store.run("update tasks set done = 1 where number = ? returning title", [number])
        return f"Finished task {number}." if found else f"There is no task {number}."

    return create_agent(
        model,
        [add_task, finish_task],
        system_prompt="You keep the user's to-do list.",
        checkpointer=InMemorySaver(),
    )
