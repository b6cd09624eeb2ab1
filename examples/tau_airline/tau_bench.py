"""What the replay and the live mode share: tau-bench's database and reward, as a bench."""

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


class BadData(Exception):
    """DATA_DIR is not in tau-bench's layout, or a setting is missing."""


def run(arguments, usage, prepare):
    """`prepare(DATA_DIR)` gives the bench's further files by relative path, and default options."""
    if not arguments or arguments[0].startswith("-"):
        print(usage)
        return 0 if {"-h", "--help"} & set(arguments) else 2
    data, *options = arguments
    if options and not options[0].startswith("-"):
        out = Path(options.pop(0))
    else:
        out = Path("runs", time.strftime("tau-airline-%Y%m%d-%H%M%S"))
    bench = out / "bench"
    try:
        files, defaults = prepare(Path(data))
        # `plurai run` is about to refuse this folder, and the run in it should keep its bench.
        if "--resume" in options or not (out / "run.sqlite").exists():
            write_bench(bench, files)
    except (BadData, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    command = shutil.which("plurai", path=sysconfig.get_path("scripts")) or "plurai"
    # The command takes this process over, so Ctrl-C and the exit code are its own.
    return os.execvp(command, [command, "run", bench, "--out", out, *defaults, *options])


def read_world(data):
    return {
        f"{kind}:{id}": {"_entity_type": kind, **record}
        for kind, table in TABLES.items()
        for id, record in read_json(data / f"{table}.json.gz").items()
    }


def set_files(world, scenarios):
    scenario_set = {"world": "../world.json", "scenarios": scenarios}
    return {"world.json": world, "scenarios/tau-airline.json": scenario_set}


def evals(task, world):
    checks = [{"name": "database", "world_changes": expected_changes(task, world)}]
    if outputs := task["outputs"]:
        checks.append({"name": "outputs", "python": "checks:said", "args": {"outputs": outputs}})
    return checks


def expected_changes(task, world):
    """What the task's own actions do to the database, found by playing them on the same mocks."""
    start = rows_within_reach(task, world)
    plurai.configure(mode="local")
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
    return read(path, json.loads)


def read(path, parse):
    try:
        content = path.read_bytes()
        return parse(gzip.decompress(content) if path.suffix == ".gz" else content)
    except (OSError, EOFError, ValueError) as error:
        raise BadData(
            f"Cannot read {path}: {error}\ndocs/tau-airline.md lists the files of a DATA_DIR."
        ) from error


def write_bench(bench, files):
    code = Path(__file__).with_name("bench")
    shutil.copytree(code, bench, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name, content in files.items():
        (bench / name).parent.mkdir(exist_ok=True)
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (bench / name).write_bytes(data)
