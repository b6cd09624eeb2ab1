"""The child's side of `--cache`: answers the agent's model calls from a recording, or adds to it.

A request is known by a hash of its path and body, without what differs between two runs of the
same conversation. `simulation/recordings.py` keeps the files.
"""

import base64
import hashlib
import json
import os
import re
import threading
from collections.abc import Collection
from typing import Any

from plurai_observability.harness.replayed_texts import with_new_texts
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.varying import without_varying
from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import CacheMissed, CacheStart, CacheUsed, RecordedCall
from plurai_observability.util.json import to_jsonable
from plurai_observability.watcher.calls import CallLog, CannedAnswer, WatchedCall

# These label a request for billing or for the provider's own cache. The model does not read them.
_LABELS = ("user", "metadata", "requestMetadata", "prompt_cache_key", "safety_identifier")
_CALL_ID_FIELDS = ("id", "call_id", "tool_call_id", "tool_use_id", "toolUseId")
# An SDK refuses to build its client without these, even one that is only a fallback.
_PROVIDERS_VARIABLES = re.compile(
    r"(OPENAI|AZURE_OPENAI|ANTHROPIC|GOOGLE|GEMINI)_API_KEY|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY)"
)


class Replay:
    """One trial's. A request that is repeated gets its recorded answers in their order."""

    def __init__(self, cache: CacheStart, thread_id: str, channel: Channel) -> None:
        self._mode = cache["mode"]
        self._thread_id = thread_id
        self._channel = channel
        self._unused: dict[str, list[RecordedCall]] = {}
        for recorded in cache["calls"]:
            self._unused.setdefault(recorded["key"], []).append(recorded)
        self._requests: dict[WatchedCall, tuple[str, dict[str, Any], list[str]]] = {}
        self._lock = threading.Lock()

    def answer(self, call: WatchedCall, log: CallLog) -> bool:
        """Gives the call its recorded answer, if any. False if it has none and may not go out."""
        key, request, ignored = comparable(call, log, self._thread_id)
        with self._lock:
            recorded = self._unused[key].pop(0) if self._unused.get(key) else None
        canned = answer_now(recorded, ignored, call) if recorded else None
        # Where the provider can be asked, half an answer is not risked.
        if canned and (self._mode == "replay" or not canned.cut_short):
            call.canned, call.record.replayed = canned, True
        elif self._mode == "replay":
            self._channel.send(CacheMissed(op="cache_missed", key=key, request=request))
            return False
        self._requests[call] = key, request, ignored
        return True

    def record(self, call: WatchedCall, credentials: Collection[str]) -> None:
        """A provider's failure is not recorded, so that a replay goes straight to the retry."""
        known = self._requests.pop(call, None)
        if known is None or not call.status or call.record.error_owner == "provider":
            return
        key, request, ignored = known
        if self._mode == "replay":
            self._channel.send(CacheUsed(op="cache_used", key=key))
            return
        recorded = recorded_from(call, key, ignored)
        notice = CacheUsed(op="cache_used", key=key, call=recorded, request=request)
        notice["is_new"] = not call.record.replayed
        notice["said"] = [call.record.output, call.record.reasoning]
        notice["variables"] = key_variables(credentials)
        self._channel.send(notice)


def comparable(
    call: WatchedCall, log: CallLog, thread_id: str | None
) -> tuple[str, dict[str, Any], list[str]]:
    """The key, the request without what may differ between runs, and the texts taken out."""
    messages = [log.messages[position] for position in call.prompt]
    # Where a provider gives tool calls no id, a framework makes one up.
    call_ids = {each["id"] for m in messages for each in m.get("tool_calls", ())} - {""}
    ignored: list[str] = []

    def steady(value: Any, field: str = "") -> Any:
        if isinstance(value, dict):
            return {name: steady(item, name) for name, item in sorted(value.items())}
        if isinstance(value, list):
            return list(map(steady, value))
        if not isinstance(value, str):
            return value
        if value in call_ids and field in _CALL_ID_FIELDS:
            return "<call id>"
        text, taken = without_varying(value, thread_id, registry.config.cache.ignore)
        ignored.extend(taken)
        return text

    body = {name: value for name, value in call.body.items() if name not in _LABELS}
    if isinstance(tools := body.get("tools"), list):
        # Tools that are kept in a set come in another order in each process.
        body["tools"] = sorted(tools, key=lambda tool: json.dumps(tool, sort_keys=True))
    request = {"path": call.path.partition("?")[0]} | steady(to_jsonable(body))
    key = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:32]
    return key, request, ignored


def recorded_from(call: WatchedCall, key: str, ignored: list[str]) -> RecordedCall:
    recorded = RecordedCall(
        key=key, ignored=ignored, status=call.status, content_type=call.content_type
    )
    try:
        recorded["text"] = call.received.decode()
    except UnicodeDecodeError:
        recorded["base64"] = base64.b64encode(call.received).decode()
    return recorded


def key_variables(credentials: Collection[str]) -> list[str]:
    """The names of the environment variables that hold a provider's key."""
    return [
        name
        for name, value in os.environ.items()
        if _PROVIDERS_VARIABLES.fullmatch(name) or (value in credentials and len(value) > 7)
    ]


def answer_now(
    recorded: RecordedCall, ignored: list[str], call: WatchedCall
) -> CannedAnswer | None:
    """Where the answer repeats an ignored text, such as an id, it gets this run's in its place.

    None if a tool's arguments would keep the old one. That is so in a binary stream, and for a
    text that stood in two places of the request which now differ, such as today's date.
    """
    headers = {"content-type": recorded["content_type"]}
    successors: dict[str, set[str]] = {}
    for old, new in zip(recorded["ignored"], ignored, strict=False):
        successors.setdefault(old, set()).add(new)
    unclear = {old for old, news in successors.items() if len(news) > 1}
    changed = {old: min(news) for old, news in successors.items() if len(news) == 1}
    changed = {old: new for old, new in changed.items() if old and old != new}
    if "base64" in recorded:
        body = base64.b64decode(recorded["base64"])
    elif "text" not in recorded:
        return None
    elif changed:
        body = with_new_texts(recorded["text"], changed).encode()
    else:
        body = recorded["text"].encode()
    answer = call.format.read_answer(recorded["status"], recorded["content_type"], body)
    arguments = [each["function"]["arguments"] for each in answer.message.get("tool_calls", ())]
    stale = (changed.keys() | unclear) - set(changed.values())
    if any(old in text for old in stale for text in arguments):
        return None
    return CannedAnswer(recorded["status"], headers, body, cut_short=not answer.complete)
