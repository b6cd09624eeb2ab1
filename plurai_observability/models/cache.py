"""Recorded answers, a small file each, so that they merge and diff in version control."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from plurai_observability.models.errors import NotRecorded
from plurai_observability.models.model import Completion
from plurai_observability.util.errors import UsageError

FOLDER = "model_cache"


@dataclass(frozen=True)
class Cache:
    folder: Path
    mode: Literal["record", "replay"]

    def read(self, key: str) -> Completion:
        path = self._path(key)
        try:
            completion = Completion(**json.loads(path.read_bytes()))
            if not isinstance(completion.message, dict):
                raise TypeError("its message is not an object")
        except FileNotFoundError:
            raise NotRecorded(
                f"{self.folder} has no answer to this request. The conversation, the scenario or "
                "the model differs from the recording. Record again with --cache record."
            ) from None
        except (OSError, ValueError, TypeError) as error:
            raise NotRecorded(
                f"{path} cannot be read: {error}. Record again with --cache record."
            ) from None
        return completion

    def write(self, key: str, completion: Completion) -> None:
        path = self._path(key)
        draft = path.with_suffix(f".{os.urandom(4).hex()}.new")
        text = json.dumps(vars(completion), indent=1, ensure_ascii=False) + "\n"
        try:
            self.folder.mkdir(exist_ok=True)
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
        except OSError as error:
            raise UsageError(
                f"--cache record cannot write to {self.folder}: {error.strerror}. "
                "Make it a folder that can be written to."
            ) from None

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.json"
