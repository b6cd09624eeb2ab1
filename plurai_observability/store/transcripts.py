"""The files of one trial's folder."""

import os
from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from typing import Any

from plurai_observability.records.events import FaultEvent, ToolEvent, TurnEvent
from plurai_observability.records.trials import FinishedTrial
from plurai_observability.store.state_changes import CHANGES, changes_between, restore_states
from plurai_observability.util.json import dumps, dumps_indented, loads

TRANSCRIPT = "transcript.json"
LOG = "child.log"
TRACEBACK = "traceback.txt"

# Below this many bytes of agent states, each turn shows its whole state, which is easier to read.
_WHOLE_STATES_BYTES = 2**20

_CALL_ALWAYS = frozenset(
    {"role", "model", "provider", "input", "output", "started_at", "ended_at"}
    | {"input_tokens", "output_tokens", "cached_tokens", "cost"}
)
_TURN_ALWAYS = frozenset({"index", "user", "reply", "agent_state", "model_calls"})
_TOOL_ALWAYS = frozenset({"tool", "args", "call_id", "result", "status"})
_STEP_ALWAYS = _TOOL_ALWAYS | {"reward"}
_RESULT_ALWAYS = frozenset({"status", "verdicts", "world_changes"})
_MEANT_WHEN_EMPTY = frozenset({"interrupt_choice", "output", "tools"})


def transcript(trial: FinishedTrial) -> dict[str, Any]:
    """`transcript.json` as data; records within it are written with `vars`."""
    calls: dict[int, list[dict[str, Any]]] = defaultdict(list)
    turns, faults = [], []
    for event in trial.events:
        if isinstance(event, ToolEvent):
            always = _TOOL_ALWAYS if event.app is None else _STEP_ALWAYS
            calls[event.turn].append(_fields(event, always))
        elif isinstance(event, TurnEvent):
            turns.append(_fields(event, _TURN_ALWAYS) | {"tool_calls": calls[event.index]})
        else:
            faults.append(_fields(event, frozenset({"owner", "message", "turn"})))
    start = trial.start
    return {
        "format": 1,
        "set_id": start.set_id,
        "scenario_id": start.scenario_id,
        "trial": start.trial,
        "attempt": start.attempt,
        "thread_id": start.thread_id,
        "trace_id": start.trace_id,
        "status": trial.result.status,
        "turns": turns,
        "faults": faults,
        **_fields(trial.result, _RESULT_ALWAYS),
    }


def write_trial_files(folder: str, trial: FinishedTrial, log: str) -> None:
    """Writes the transcript, log and tracebacks. `pathlib` would double the cost of small ones."""
    if trial.result.superseded:
        folder += f"/attempt-{trial.start.attempt}"
    os.makedirs(folder, exist_ok=True)
    tracebacks = "\n".join(
        event.traceback
        for event in trial.events
        if isinstance(event, FaultEvent) and event.traceback
    )
    for name, text in ((LOG, log), (TRACEBACK, tracebacks)):
        if text:
            _write(f"{folder}/{name}", text.encode(errors="backslashreplace"))
    # The transcript goes last: where it exists, the folder is whole.
    _write(f"{folder}/{TRANSCRIPT}", dumps_indented(_with_state_changes(transcript(trial))))


def remove_trial_files(folder: str) -> None:
    for name in (TRANSCRIPT, LOG, TRACEBACK):
        Path(folder, name).unlink(missing_ok=True)


def read_transcript(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A `transcript.json` as data, with the whole `agent_state` in every turn."""
    data: dict[str, Any] = loads(Path(path).read_bytes())
    restore_states(data["turns"])
    return data


def _with_state_changes(data: dict[str, Any]) -> dict[str, Any]:
    """Format 2, for large states: the turns between the first and the last hold only changes."""
    turns = data["turns"]
    states = [turn["agent_state"] for turn in turns]
    sizes = accumulate(len(dumps(state)) for state in states if state)
    if len(turns) < 3 or not any(size > _WHOLE_STATES_BYTES for size in sizes):
        return data
    for turn, before in zip(turns[1:-1], states, strict=False):
        turn[CHANGES] = changes_between(before, turn.pop("agent_state"))
    return data | {"format": 2}


def _write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)


def _fields(record: object, always: frozenset[str]) -> dict[str, Any]:
    """The documented fields, and the optional ones that hold something."""
    fields = {
        name: value
        for name, value in vars(record).items()
        if value or name in always or (value is not None and name in _MEANT_WHEN_EMPTY)
    }
    for name in ("model_calls", "support_calls"):
        if calls := fields.get(name):
            fields[name] = [_fields(call, _CALL_ALWAYS) for call in calls]
    fields.pop("kind", None)
    if "turn" not in always:
        fields.pop("turn", None)
    return fields
