"""The agent's recorded model calls: one file for each trial, in `model_cache/agent/`.

A file has the trial's answers, and each distinct part of its requests once. The requests are kept
only to say where a later one differs. `harness/replay.py` is the child's side.
The calls of the harness's import are in `import/`, which `harness/import_replay.py` writes.
"""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from plurai_observability.models.cache import FOLDER
from plurai_observability.process.frames import CacheMissed, CacheStart, CacheUsed
from plurai_observability.records.events import FaultEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.scenarios import CacheMode
from plurai_observability.records.trials import TrialStart
from plurai_observability.store.folders import FolderNames
from plurai_observability.util.errors import UsageError
from plurai_observability.util.wording import brief
from plurai_observability.watcher.calls import IMPORT_CACHE_VARIABLE

_VARIABLES = "variables.json"
_AT_IMPORT = "import"
_AGAIN = "Record again with --cache record, or with auto."
_ABSENT = object()


@dataclass(frozen=True)
class Recordings:
    folder: Path
    mode: CacheMode

    @classmethod
    def of_bench(cls, bench: Path, mode: CacheMode) -> "Recordings | None":
        """None when the agent's calls go to its provider as they are."""
        folder = bench / FOLDER / "agent"
        # A cache from before the agent's calls were recorded has only answers to our own.
        is_ours_only = not folder.is_dir() and any(folder.parent.glob("*.json"))
        return None if mode == "off" or (mode == "replay" and is_ours_only) else cls(folder, mode)

    def begin_run(self) -> dict[str, str]:
        """Returns the variables that the run's children need."""
        at_import = self.folder.absolute() / _AT_IMPORT
        variables = {IMPORT_CACHE_VARIABLE: f"{self.mode} {at_import}"}
        if self.mode == "record":
            shutil.rmtree(at_import, ignore_errors=True)
        elif self.mode == "replay":
            # SDKs refuse to start without a credential.
            names = self._variables() | set(self.read(f"{_AT_IMPORT}/{_VARIABLES}") or ())
            variables |= {name: "placeholder" for name in names if not os.environ.get(name)}
        return variables

    def add_variables(self, names: set[str]) -> None:
        """The file also marks the folder as recorded, for an agent that made no call."""
        known = self._variables()
        if names - known or not (self.folder / _VARIABLES).exists():
            self.write(_VARIABLES, json.dumps(sorted(known | names)) + "\n")

    def texts_for(self, start: TrialStart) -> dict[str, str]:
        """The files that a trial replays, by name, to be handed to another machine."""
        files = (self.folder / _file_name(each, start.trial) for each in _ancestry(start))
        return {file.name: file.read_text("utf-8") for file in files if file.is_file()}

    def read(self, name: str) -> Any:
        try:
            return json.loads((self.folder / name).read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise self.unreadable(name, error) from None

    def unreadable(self, name: str, error: Exception) -> UsageError:
        return UsageError(
            f"{self.folder / name} cannot be read: {error}. Record again with --cache record."
        )

    def write(self, name: str, text: str) -> None:
        draft = self.folder / f"{name}.{os.urandom(4).hex()}.new"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.write_text(text, encoding="utf-8")
            draft.replace(self.folder / name)
        except OSError as error:
            raise UsageError(
                f"--cache {self.mode} cannot write to {self.folder}: {error.strerror}. "
                "Make it a folder that can be written to."
            ) from None

    def _variables(self) -> set[str]:
        return set(map(str, self.read(_VARIABLES) or ()))


class TrialRecording:
    """What one attempt replays and adds. A variant also replays the trials that it derives from."""

    def __init__(self, recordings: Recordings, start: TrialStart, redactor: Redactor) -> None:
        self._recordings = recordings
        self._redactor = redactor
        self._name = _file_name(start.scenario_id, start.trial)
        self._stored: list[dict[str, Any]] = []
        self._used: list[CacheUsed] = []
        if recordings.mode != "record":
            for scenario_id in _ancestry(start):
                self._stored += self._load(_file_name(scenario_id, start.trial))

    def for_child(self) -> CacheStart:
        calls: Any = [{k: v for k, v in call.items() if k != "request"} for call in self._stored]
        return CacheStart(mode=self._recordings.mode, calls=calls)

    def take(self, notice: CacheUsed) -> None:
        self._used.append(notice)

    def miss(self, notice: CacheMissed) -> FaultEvent:
        opening = "--cache replay has no answer to a model call of the agent's."
        return FaultEvent(owner="harness", message=f"{opening} {self._why_missed(notice)}")

    def save(self, *, spoilt: bool) -> None:
        """Rewrites the trial's file with the calls that it made, if any of them is new.

        A trial that an outage or the harness has `spoilt` never replaces an earlier recording.
        """
        recordings = self._recordings
        if recordings.mode == "replay" or (spoilt and (recordings.folder / self._name).exists()):
            return
        recordings.add_variables({name for used in self._used for name in used["variables"]})
        if not any(used["is_new"] for used in self._used):
            if recordings.mode == "record":
                (recordings.folder / self._name).unlink(missing_ok=True)
            return
        parts: dict[str, int] = {}

        def number(value: Any) -> int:
            return parts.setdefault(json.dumps(value), len(parts))

        calls = []
        for used in self._used:
            request = {
                name: list(map(number, value)) if isinstance(value, list) else number(value)
                for name, value in used["request"].items()
            }
            calls.append(self._without_secrets(used) | {"request": request})
        redacted = [self._redactor.copy(json.loads(part)) for part in parts]
        recordings.write(
            self._name, f'{{"calls": {_lines(calls)},\n"parts": {_lines(redacted)}}}\n'
        )

    def _without_secrets(self, used: CacheUsed) -> dict[str, Any]:
        """An answer with a secret in it is left out, since a redacted one would be untrue."""
        call = dict(used["call"])
        # A stream may cut a secret in two, so the assembled answer is checked as well.
        exposed = [used["said"], call.get("text"), call["ignored"]]
        if self._redactor.copy(exposed) == exposed:
            return call
        return {"key": call["key"], "ignored": [], "status": 0, "content_type": ""}

    def _load(self, name: str) -> list[dict[str, Any]]:
        if (stored := self._recordings.read(name)) is None:
            return []
        try:
            parts = stored["parts"]
            for call in stored["calls"]:
                call["request"] = {
                    field: [parts[n] for n in value] if isinstance(value, list) else parts[value]
                    for field, value in call["request"].items()
                }
            return list(stored["calls"])
        except (LookupError, TypeError, AttributeError) as error:
            raise self._recordings.unreadable(name, error) from None

    def _why_missed(self, notice: CacheMissed) -> str:
        unused = list(self._stored)
        for used in self._used:
            unused.remove(next(call for call in unused if call["key"] == used["key"]))
        if same := next((call for call in unused if call["key"] == notice["key"]), None):
            if not same["status"]:
                return "Its answer was not recorded, since redaction changes it. Use --cache auto."
            return (
                "Its answer calls a tool with a text that cache.ignore matches. Use --cache auto."
            )
        if not self._stored:
            return f"This trial has no recording. {_AGAIN}"
        if not unused:
            return f"The agent makes more calls than the {len(self._stored)} recorded. {_AGAIN}"
        request = {name: self._redactor.copy(value) for name, value in notice["request"].items()}
        differences = (list(_differences(call["request"], request, "")) for call in unused)
        nearest = min(differences, key=len)
        if not nearest:
            return f"The request differs only in a text that is redacted. {_AGAIN}"
        path, then, now = nearest[0]
        return (
            f"The first field that differs is {path.lstrip('.')}: it was {then} and is now {now}. "
            f"{_AGAIN} If it is a date or an id, add a pattern under cache.ignore in the config."
        )


def _file_name(scenario_id: str, trial: int) -> str:
    # Two ids that differ only in case would share a file on some systems.
    name = FolderNames([scenario_id] if scenario_id != scenario_id.lower() else ()).take(
        scenario_id
    )
    return f"{name}.{trial}.json"


def _ancestry(start: TrialStart) -> Iterator[str]:
    """The trial's own scenario first. A variant's id is its parent's, a `~`, and a label."""
    scenario_id = start.scenario_id
    yield scenario_id
    while start.variant_of is not None and len(scenario_id) > len(start.variant_of):
        yield (scenario_id := scenario_id.rpartition("~")[0])


def _lines(values: list[Any]) -> str:
    """One value a line, so that a changed recording makes a readable diff."""
    return "[\n" + ",\n".join(json.dumps(value, ensure_ascii=False) for value in values) + "\n]"


def _differences(then: Any, now: Any, path: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(then, dict) and isinstance(now, dict):
        for name in then | now:
            yield from _differences(
                then.get(name, _ABSENT), now.get(name, _ABSENT), f"{path}.{name}"
            )
    elif isinstance(then, list) and isinstance(now, list):
        for index in range(max(len(then), len(now))):
            pair = [side[index] if index < len(side) else _ABSENT for side in (then, now)]
            yield from _differences(pair[0], pair[1], f"{path}[{index}]")
    elif then != now:
        if isinstance(then, str) and isinstance(now, str):
            start = max(sum(1 for _ in takewhile(bool, map(str.__eq__, then, now))) - 30, 0)
            then, now = ("…" * bool(start) + text[start:] for text in (then, now))
        shown = ["absent" if side is _ABSENT else brief(side) for side in (then, now)]
        yield path, shown[0], shown[1]
