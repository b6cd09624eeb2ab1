"""Replays recorded tau-bench airline conversations against mocks, and scores them.

    python examples/tau_airline/replay.py DATA_DIR [OUT_DIR] [options of `plurai run`]

OUT_DIR becomes the run folder, and OUT_DIR/bench is the bench that was run.
"""

import contextlib
import gzip
import json
import os
import shutil
import sys
import sysconfig
import time
from pathlib import Path

from bench import airline

import plurai

TABLES = {"flight": "flights", "reservation": "reservations", "user": "users"}
MODEL = "gpt-4o"


class BadData(Exception):
    """DATA_DIR is not in tau-bench's layout."""


def main(arguments):
    if not arguments or arguments[0].startswith("-"):
        print(__doc__)
        return 0 if {"-h", "--help"} & set(arguments) else 2
    data, *options = arguments
    if options and not options[0].startswith("-"):
        out = Path(options.pop(0))
    else:
        out = Path("runs", time.strftime("tau-airline-%Y%m%d-%H%M%S"))
    bench = out / "bench"
    try:
        files, trials = bench_files(Path(data))
        # `plurai run` is about to refuse this folder, and the run in it should keep its bench.
        if "--resume" in options or not (out / "run.sqlite").exists():
            write_bench(bench, files)
    except (BadData, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    command = shutil.which("plurai", path=sysconfig.get_path("scripts")) or "plurai"
    # The command takes this process over, so Ctrl-C and the exit code are its own.
    return os.execvp(
        command, [command, "run", bench, "--out", out, "--trials", str(trials), *options]
    )


def bench_files(data):
    """The bench's data files by relative path, and the number of trials that plays them all."""
    world = {
        f"{kind}:{id}": {"_entity_type": kind, **record}
        for kind, table in TABLES.items()
        for id, record in read_json(data / f"{table}.json.gz").items()
    }
    conversations = {}
    recordings = read_json(data / f"{MODEL}-trajectories.json.gz")
    for recording in sorted(recordings, key=lambda recording: recording["trial"]):
        conversations.setdefault(recording["task_id"], []).append(split_turns(recording["traj"]))

    plurai.configure(mode="local")
    files, scenarios = {"world.json": world}, []
    for task in read_json(data / "tasks.json"):
        if played := conversations.get(task["task_id"]):
            id = f"task-{task['task_id']}"
            scripts = [[said for said, _ in turns] for turns in played]
            scenarios.append({"id": id, "user": {"scripts": scripts}, "evals": evals(task, world)})
            files[f"recordings/{id}.json"] = [[steps for _, steps in turns] for turns in played]
    if not scenarios:
        raise BadData(f"No task in {data / 'tasks.json'} has a recorded conversation.")
    files["scenarios/tau-airline.json"] = {"world": "../world.json", "scenarios": scenarios}
    return files, max(len(scenario["user"]["scripts"]) for scenario in scenarios)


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


def evals(task, world):
    checks = [
        {"name": "ended", "python": "checks:ended"},
        {"name": "database", "world_changes": expected_changes(task, world)},
    ]
    if outputs := task["outputs"]:
        checks.append({"name": "outputs", "python": "checks:said", "args": {"outputs": outputs}})
    return checks


def expected_changes(task, world):
    """What the task's own actions do to the database, found by playing them on the same mocks."""
    start = rows_within_reach(task, world)
    plurai.start_session(f"task-{task['task_id']}", {"entities": start})
    for action in task["actions"]:
        with contextlib.suppress(plurai.MockToolError):
            airline.TOOLS[action["name"]](**action["kwargs"])
    changes = {}
    for id, row in plurai.world_state_snapshot().items():
        before = start.get(id, {})
        fields = plurai.store_record(row).items()
        if changed := {name: value for name, value in fields if value != before.get(name)}:
            changes[id] = changed
    return changes


def rows_within_reach(task, world):
    """The records that the actions name, and their owners: far less to copy than the database."""
    words = {*json.dumps(task["actions"]).split('"'), *airline.NEW_RESERVATION_IDS}
    rows = {id: row for id, row in world.items() if id.partition(":")[2] in words}
    owners = [f"user:{row['user_id']}" for row in rows.values() if "user_id" in row]
    return rows | {id: world[id] for id in owners}


def read_json(path):
    try:
        content = path.read_bytes()
        return json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
    except (OSError, EOFError, ValueError) as error:
        raise BadData(
            f"Cannot read {path}: {error}\ndocs/tau-airline.md lists the files of a DATA_DIR."
        ) from error


def write_bench(bench, files):
    code = Path(__file__).with_name("bench")
    shutil.copytree(code, bench, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name, content in files.items():
        (bench / name).parent.mkdir(exist_ok=True)
        (bench / name).write_text(json.dumps(content), encoding="utf-8")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
