"""Writes a bench's files as they are typed, and loads them in this process."""

import json
import textwrap
from pathlib import Path

import pytest

from plurai_observability.simulation.files.loading import load_bench
from plurai_observability.util.errors import UsageError


def write_files(files, folder="bench"):
    """Each value is bytes, text, or data to write as JSON."""
    for name, content in files.items():
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return Path(folder)


def load(files):
    return load_bench(write_files(files))


def refusal(files):
    with pytest.raises(UsageError) as raised:
        load(files)
    return str(raised.value)


def one_set(*scenarios, **shared):
    return {"scenarios/main.json": {**shared, "scenarios": list(scenarios)}}
