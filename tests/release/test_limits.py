"""The limits of `.env`, the channel and values. tests/bench has those of a bench's files."""

import os
import sys
from pathlib import Path

import pytest

from plurai_observability.records.values import clean
from tests.release.capped import under_a_cap

READ_SETTINGS = "from plurai.observability import Settings; Settings()"
ENV_REFUSAL = ".env is over the limit of 1,000,000 characters"


def test_a_huge_env_file_is_refused():
    Path(".env").touch()
    os.truncate(".env", 2**31)
    assert ENV_REFUSAL in under_a_cap(200, READ_SETTINGS)


def test_variables_that_double_each_other_are_refused():
    Path(".env").write_text("A=x\n" + "A=${A}${A}\n" * 60)
    assert ENV_REFUSAL in under_a_cap(200, READ_SETTINGS)


def test_an_endless_message_from_a_child_is_refused():
    flood = "import os\nwhile True: os.write(1, bytes(2**20))"
    code = f"""
        import asyncio, os, pathlib
        from plurai_observability.runner.children.spawning import Launch, spawn

        async def listen():
            launch = Launch(pathlib.Path(), dict(os.environ), ".")
            child = await spawn(launch, {[sys.executable, "-c", flood]})
            try:
                await child.request({{"op": "load"}}, 200)
            finally:
                await child.close()

        asyncio.run(listen())
    """
    assert "ChildGone: A turn or tool result is over 512 MB" in under_a_cap(800, code)


@pytest.mark.parametrize(
    "build",
    [
        "value = ['x']\nfor _ in range(60): value = [value] * 20",
        "Node = dataclasses.make_dataclass('Node', ['friends'])\n"
        "value = [Node([]) for _ in range(30)]\n"
        "for node in value: node.friends += value",
    ],
    ids=["shared lists", "objects that all know each other"],
)
def test_a_value_with_endless_paths_through_it_is_cut(build):
    code = (
        "import dataclasses\n"
        "from plurai_observability.records.values import TOO_REPETITIVE, clean, to_json\n"
        f"{build}\nprint(TOO_REPETITIVE in to_json(clean(value)))"
    )
    assert under_a_cap(200, code) == "True\n"


def test_a_row_that_is_listed_many_times_is_kept():
    rows = [{"id": 1, "tags": ["a"]}] * 20_000
    assert clean(rows) == rows
