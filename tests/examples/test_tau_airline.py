"""Real gpt-4o conversations, replayed through the whole product, and the live mode."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import EXAMPLES
from tests.support.benches import Run
from tests.support.model_server import ModelServer, calls, failure

RECORDINGS = "gpt-4o-trajectories.json.gz"


def replay(data, *options, out="out", script="replay.py", **variables):
    command = [sys.executable, EXAMPLES / "tau_airline" / script, data, out, *options]
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", env=os.environ | variables
    )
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
        said = [m for m in recorded if m["role"] == "assistant" and not m.get("tool_calls")]
        # A tool's result that ends a turn, such as that of a transfer, is the reply.
        said += [m for m in recorded[-1:] if m["role"] == "tool"]
        assert [turn["reply"] for turn in transcript["turns"] if turn["reply"]] == [
            m["content"] for m in said
        ]
        assert transcript["status"] == ("passed" if recording["reward"] else "failed")
        for verdict in transcript["verdicts"]:
            if verdict["name"] == "database" and not verdict["passed"]:
                sides = [(d.get("expected"), d.get("actual")) for d in verdict["differences"]]
                assert sides and all(expected != actual for expected, actual in sides)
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


def test_live_mode_plays_a_tool_calling_model_against_the_simulated_user(airline):
    tasks = {task["task_id"]: task for task in json.loads((airline / "tasks.json").read_bytes())}
    (booking,) = tasks[0]["actions"]
    garbled = calls("think")
    garbled["tool_calls"][0]["function"]["arguments"] = '{"thought": "cut of'
    steps = {
        0: [garbled, "Shall I book it?", calls(booking["name"], **booking["kwargs"]), "Booked."],
        1: [calls("transfer_to_human_agents", summary="I give up.")],
        2: [failure(401, "Incorrect API key")],
    }

    def model(request):
        first, *rest = request["messages"]
        if "tools" in request:
            assert first["content"] == (airline / "policy.md").read_text(encoding="utf-8")
            return steps[int(rest[0]["content"])][sum(m["role"] == "assistant" for m in rest)]
        seen = rest[-1]["content"]
        number = next(n for n in steps if json.dumps(tasks[n]["instruction"])[1:60] in seen)
        if "Booked." in seen or "transferred" in seen:
            return json.dumps({"message": "", "done": True})
        return json.dumps({"message": "Yes." if "Shall I" in seen else str(number), "done": False})

    with ModelServer(model) as server:
        Path(".env").write_text(
            f"SIMULATOR__MODEL=openai/small\nSIMULATOR__BASE_URL={server.url}\n"
        )
        chosen = [word for number in steps for word in ("--scenario-id", f"task-{number}")]
        run = replay(airline, *chosen, script="live.py", SIMULATOR__API_KEY="the-only-key")

    statuses = {"task-0": "passed", "task-1": "failed", "task-2": "provider_failed"}
    assert run.statuses == statuses, run.output
    turns = run.transcript("task-0")["turns"]
    said = [(turn["user"], turn["reply"]) for turn in turns]
    assert said == [("0", "Shall I book it?"), ("Yes.", "Booked.")]
    assert [call["input_tokens"] for turn in turns for call in turn["model_calls"]] == [11] * 4
    assert run.transcript("task-0")["world_changes"]["reservation:HATHAT"]["origin"] == "JFK"
    assert len(run.transcript("task-1")["turns"]) == 1
    assert {headers["Authorization"] for headers in server.headers} == {"Bearer the-only-key"}


def test_live_mode_names_the_missing_setting(airline):
    run = replay(airline, script="live.py")
    assert (run.code, "SIMULATOR__MODEL" in run.output, run.folder.exists()) == (2, True, False)
