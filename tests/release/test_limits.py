"""Past a limit comes a refusal, under a memory cap. tests/bench has a bench's own files."""

import gzip
import os
import sys
from pathlib import Path

import pytest

from plurai_observability.util.json import to_jsonable
from tests.release.capped import under_a_cap
from tests.support.benches import write_bench

READ_SETTINGS = "from plurai.observability import Settings; Settings()"
ENV_REFUSAL = ".env is over the limit of 1,000,000 characters"


def test_a_huge_env_file_is_refused():
    Path(".env").touch()
    os.truncate(".env", 2**31)
    assert ENV_REFUSAL in under_a_cap(200, READ_SETTINGS)


def test_variables_that_double_each_other_are_refused():
    Path(".env").write_text("A=x\n" + "A=${A}${A}\n" * 60)
    assert ENV_REFUSAL in under_a_cap(200, READ_SETTINGS)


def test_a_small_export_that_unpacks_to_gigabytes_is_refused():
    Path("export.json.gz").write_bytes(gzip.compress(b" " * 2**20) * 4000)
    code = """
        import pathlib
        from plurai_observability.authoring.traces.exports import Exports
        Exports().add_file(pathlib.Path("export.json.gz"))
    """
    assert "export.json.gz holds more than the limit of 500 MB" in under_a_cap(800, code)


def test_a_huge_policy_is_refused():
    Path("policy.md").touch()
    os.truncate("policy.md", 2**31)
    code = """
        import pathlib
        from plurai_observability.authoring.generation.subject import _read_policy
        _read_policy(pathlib.Path("policy.md"))
    """
    assert "the limit is 1 MB" in under_a_cap(200, code)


def test_the_mock_service_refuses_a_huge_body_and_goes_on():
    start = """
        from plurai_observability.mocks.service import MockService
        url = MockService(port=0).url
    """
    huge, unmeasured, deep, small = answers_under_a_cap(start, "health")
    assert huge.startswith("413") and "over the limit of 256 MB" in huge
    assert unmeasured.startswith("411") and "Content-Length" in unmeasured
    assert (deep[:3], small[:3]) == ("400", "200")


def test_the_backend_refuses_a_huge_body_and_goes_on():
    write_bench("bench", "")
    start = """
        import pathlib, threading
        from plurai_observability.simulation.backend.embedded import EmbeddedBackend
        from plurai_observability.simulation.backend.server import BackendServer
        server = BackendServer(EmbeddedBackend(pathlib.Path("bench")), "127.0.0.1", 0, None)
        threading.Thread(target=server.run, daemon=True).start()
        url = f"{server.url}/v1"
    """
    huge, unmeasured, deep, small = answers_under_a_cap(start, "catalog")
    for answer in (huge, unmeasured):
        assert answer.startswith("413") and "over the limit of 100 MB" in answer
    assert (deep[:3], small[:3]) == ("400", "200")


def answers_under_a_cap(start, operation):
    """To a body larger than the cap, with and without its length, a deep one and a small one."""
    requests = f"""
        import http.client, urllib.parse
        url, huge = urllib.parse.urlsplit(url), [bytes(2**20)] * 300
        for body, headers in [
            (huge, {{"Content-Length": 300 * 2**20}}),
            (huge, {{}}),
            ("[" * 2**20, {{}}),
            ('{{"selection": {{}}}}', {{}}),
        ]:
            connection = http.client.HTTPConnection(url.netloc)
            connection.request("POST", url.path + "/{operation}", body, headers)
            answer = connection.getresponse()
            print(answer.status, answer.read().decode())
            connection.close()
    """
    return under_a_cap(250, start + requests).splitlines()


def test_an_endless_message_from_a_child_is_refused():
    flood = "import os\nwhile True: os.write(1, bytes(2**20))"
    code = f"""
        import asyncio, os, pathlib
        from plurai_observability.process.launch import Launch, spawn

        async def listen():
            launch = Launch(pathlib.Path(), dict(os.environ), ".", "")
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
        "from plurai_observability.util.json import TOO_REPETITIVE, to_jsonable, to_json\n"
        f"{build}\nprint(TOO_REPETITIVE in to_json(to_jsonable(value)))"
    )
    assert under_a_cap(200, code) == "True\n"


def test_a_row_that_is_listed_many_times_is_kept():
    rows = [{"id": 1, "tags": ["a"]}] * 20_000
    assert to_jsonable(rows) == rows
