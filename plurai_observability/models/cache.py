"""Recorded answers, a small file each, so that they merge and diff in version control.

A file is named by a digest of its request, and holds the answer with secrets removed. It holds no
text of the request: only a digest of each field, from which a miss can name the one that differs.
"""

import json
import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from plurai_observability.models.cache_secrets import RequestSecrets
from plurai_observability.models.clients.base import ModelReply
from plurai_observability.models.errors import NotRecorded
from plurai_observability.models.misses import explain_miss, field_digests
from plurai_observability.records.credentials import secrets_in
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import stable_id
from plurai_observability.util.errors import UsageError

FOLDER = "model_cache"


@dataclass(frozen=True)
class Cache:
    folder: Path
    mode: Literal["record", "replay", "auto"]
    """`auto` replays what the folder has, and records the rest."""
    secrets: Collection[str] = field(default_factory=lambda: secrets_in(os.environ), repr=False)
    """Kept out of the files, as is whatever looks like a credential."""
    format_1_secrets: Collection[str] = field(default=(), repr=False)
    """What files of the first format leave out of the request that gives them their name."""
    patterns: Collection[str] = ()
    """The `redact:` patterns. What they match is kept out of the files too."""


class CacheCursor:
    """One caller's place in the cache.

    It counts the requests that repeat, so that each of a judge's votes has an answer of its own.
    """

    def __init__(self, cache: Cache, model: str, role: str, scope: Sequence[object]) -> None:
        self._cache = cache
        self._model = model
        self._caller = (role, list(scope))
        self._times_sent: Counter[tuple[int, str]] = Counter()

    def entry(self, request: dict[str, Any]) -> "CacheEntry":
        """Call this once for each request. The server's address plays no part in the key."""
        # The schema's wording is pydantic's, and may change with its version.
        asked = {name: value for name, value in request.items() if name != "response_format"}
        # Without its secrets, a request is the same on each machine, and is the same whether an
        # earlier answer in it came from the model or, redacted, from a file.
        secrets = RequestSecrets(asked["messages"], self._cache.secrets)
        cleaned = asked | {"messages": secrets.messages}
        if self._cache.format_1_secrets:
            redactor = Redactor(self._cache.format_1_secrets, known_only=True)
            asked["messages"] = redactor.copy(asked["messages"])
        keys = [self._key(2, cleaned), self._key(1, asked)]
        fields = {"model": self._model} | cleaned
        return CacheEntry(self._cache, keys, stable_id(*self._caller), fields, secrets)

    def _key(self, format_number: int, request: dict[str, Any]) -> str:
        key = stable_id(self._model, *self._caller, request)
        self._times_sent[format_number, key] += 1
        return stable_id(key, self._times_sent[format_number, key])


@dataclass(frozen=True)
class CacheEntry:
    """The place of one request's answer, which may not have been recorded yet."""

    cache: Cache
    keys: list[str]
    """The file's name, and then the name that it would have in the first format."""
    caller: str
    request: dict[str, Any]
    secrets: RequestSecrets

    def read(self) -> ModelReply | None:
        """None when the model is to be called. Under `replay`, a miss raises NotRecorded."""
        folder, mode = self.cache.folder, self.cache.mode
        if mode == "record":
            return None
        for key in dict.fromkeys(self.keys):
            path = folder / f"{key}.json"
            try:
                reply = _reply_in(path)
            except FileNotFoundError:
                continue
            except (OSError, ValueError, RecursionError) as error:
                if mode == "auto":
                    return None
                raise NotRecorded(
                    f"{path} cannot be read: {error}. Record it again with --cache auto."
                ) from None
            if reply is not None:
                return replace(reply, message=self.secrets.restore(reply.message))
            if mode == "auto":
                return None
            raise NotRecorded(
                "The answer to this request was not recorded, because the model wrote text of its "
                "own that a redact: pattern matches. Give the scenario that value, so that the "
                "model only repeats it, or use --cache auto."
            )
        if mode == "auto":
            return None
        raise NotRecorded(
            f"{folder} has no answer to this request. "
            f"{explain_miss(folder, self.caller, self.request)} Record what is missing with "
            "--cache auto, or everything with --cache record."
        )

    def write(self, reply: ModelReply) -> None:
        folder = self.cache.folder
        stored = vars(reply) | {
            "message": self.secrets.hide(reply.message, self.cache.patterns),
            "caller": self.caller,
            "request": field_digests(self.request),
        }
        text = json.dumps(stored, indent=1, ensure_ascii=False) + "\n"
        draft = folder / f"{self.keys[0]}.{os.urandom(4).hex()}.new"
        try:
            folder.mkdir(exist_ok=True)
            draft.write_text(text, encoding="utf-8")
            draft.replace(folder / f"{self.keys[0]}.json")
        except OSError as error:
            raise UsageError(
                f"--cache {self.cache.mode} cannot write to {folder}: {error.strerror}. "
                "Make it a folder that can be written to."
            ) from None


def _reply_in(path: Path) -> ModelReply | None:
    """None for an answer that was withheld, whose message is null."""
    stored = json.loads(path.read_bytes())
    if isinstance(stored, dict) and stored.get("message", {}) is None:
        return None
    if not (isinstance(stored, dict) and isinstance(stored.get("message"), dict)):
        raise ValueError("it holds no message")
    counts = {name: stored.get(name) for name in ("input_tokens", "output_tokens", "cached_tokens")}
    if not all(isinstance(count, int | None) for count in counts.values()):
        raise ValueError("a count of tokens is not a whole number")
    return ModelReply(
        message=stored["message"], finish_reason=stored.get("finish_reason"), **counts
    )
