"""Real gpt-4o conversations, replayed through the whole product."""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import EXAMPLES
from tests.support.benches import Run

RECORDINGS = "gpt-4o-trajectories.json.gz"


def replay(data, *options, out="out"):
    command = [sys.executable, EXAMPLES / "tau_airline/replay.py", data, out, *options]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    return Run(Path(out).resolve(), done.returncode, done.stdout + done.stderr)


@pytest.fixture
def airline(shared):
    return shared / "data/tau-bench/airline"


@pytest.fixture
def recordings(airline):
    return json.loads(gzip.decompress((airline / RECORDINGS).read_bytes()))


def data_without_answers(airline, recordings):
    """A copy with no tool result, reward, info or expected.json, so that none can be read."""
    data = Path("data")
    data.mkdir()
    for name in ("flights.json.gz", "reservations.json.gz", "users.json.gz", "tasks.json"):
        shutil.copyfile(airline / name, data / name)
    blind = [
        {
            "task_id": recording["task_id"],
            "trial": recording["trial"],
            "traj": [message for message in recording["traj"] if message["role"] != "tool"],
        }
        for recording in recordings
    ]
    (data / RECORDINGS).write_bytes(gzip.compress(json.dumps(blind).encode(), 1))
    return data


def test_every_tool_result_and_verdict_equals_the_recording(airline, recordings):
    run = replay(data_without_answers(airline, recordings))
    assert run.code == 1, run.output

    results = errors = 0
    for recording in recordings:
        transcript = run.transcript(f"task-{recording['task_id']}", recording["trial"] + 1)
        calls = [call for turn in transcript["turns"] for call in turn["tool_calls"]]
        recorded = recording["traj"]
        assert [(call["tool"], call["call_id"], call["result"]) for call in calls] == [
            (m["name"], m["tool_call_id"], m["content"]) for m in recorded if m["role"] == "tool"
        ]
        assert [turn["reply"] for turn in transcript["turns"] if turn["reply"]] == [
            m["content"] for m in recorded if m["role"] == "assistant" and not m.get("tool_calls")
        ]
        assert transcript["status"] == ("passed" if recording["reward"] else "failed")
        results += len(calls)
        errors += sum(call["status"] == "error" for call in calls)

    assert (len(run.summary["trials"]), results, errors) == (140, 772, 30)
    pass_hat_k = {k: round(value, 3) for k, value in run.summary["pass_hat_k"].items()}
    assert pass_hat_k == {"1": 0.464, "2": 0.319, "3": 0.257, "4": 0.229}


def test_a_smaller_folder_runs_and_resumes_but_is_not_overwritten(airline, recordings):
    passing = next(recording for recording in recordings if recording["reward"])
    data = data_without_answers(airline, [passing])
    run = replay(data)
    assert (run.code, run.statuses) == (0, {f"task-{passing['task_id']}": "passed"}), run.output
    assert replay(data, "--resume").code == 0

    again = replay(airline)
    assert (again.code, "--resume" in again.output) == (2, True)
    assert len(list(Path("out/bench/recordings").iterdir())) == 1


def test_a_folder_of_another_layout_is_refused():
    run = replay("nowhere")
    assert (run.code, "Traceback" in run.output) == (2, False)
    assert "nowhere/flights.json.gz" in run.output
    assert not run.folder.exists()
