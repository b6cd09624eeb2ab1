"""`--cache` for the model calls that a harness makes while it is imported, as to build an index.

They belong to no trial, and every child repeats them. So each answer is a file of its own, which
the first child to need it writes and all others read.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plurai_observability.harness.replay import answer_now, comparable, key_variables, recorded_from
from plurai_observability.mocks.registry import registry
from plurai_observability.records.credentials import secrets_in
from plurai_observability.watcher.calls import CallLog, CallStopped, WatchedCall, credentials_in


class ImportCalls(CallLog):
    watches_other_requests = True

    def __init__(self, mode: str, folder: Path) -> None:
        super().__init__()
        self._mode = mode
        self._folder = folder
        self._credentials: set[str] = set()
        self._sent: dict[WatchedCall, tuple[str, list[str]]] = {}

    def call_started(self, call: WatchedCall, headers: Mapping[str, str]) -> None:
        self._credentials.update(credentials_in(headers))
        key, request, ignored = comparable(call, self, thread_id=None)
        recorded = self._read(f"{key}.json")
        canned = recorded and answer_now(recorded, ignored, call)
        if canned and (self._mode == "replay" or not canned.cut_short):
            call.canned = canned
        elif self._mode == "replay":
            call.close()
            raise CallStopped(
                f"--cache replay has no answer to a request to {request['path']} that was made "
                "while the harness was imported. Record again with --cache record, or with auto. "
                "If it holds a date or an id, add a pattern under cache.ignore in the config."
            )
        else:
            self._sent[call] = key, ignored

    def call_ended(self, call: WatchedCall) -> None:
        from plurai_observability.records.redaction import Redactor

        sent = self._sent.pop(call, None)
        if sent is None or not call.status or call.record.error_owner == "provider":
            return
        # Each poll is the same request, so only the one that brings the answer is kept.
        if call.is_pending and not call.is_listed:
            return
        recorded = recorded_from(call, *sent)
        redactor = Redactor({*secrets_in(os.environ), *self._credentials}, registry.config.redact)
        exposed = [call.record.output, call.record.reasoning, recorded.get("text"), sent[1]]
        if redactor.copy(exposed) == exposed:
            self._write(f"{recorded['key']}.json", recorded)
        known = set(self._read("variables.json") or ())
        if new := set(key_variables(self._credentials)) - known:
            self._write("variables.json", sorted(known | new))

    def _read(self, name: str) -> Any:
        """A damaged file counts as absent, so it is recorded again or reported as a miss."""
        try:
            return json.loads((self._folder / name).read_bytes())
        except (OSError, ValueError):
            return None

    def _write(self, name: str, value: object) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = self._folder / f"{name}.{os.urandom(4).hex()}.new"
        draft.write_text(json.dumps(value) + "\n", encoding="utf-8")
        draft.replace(self._folder / name)
