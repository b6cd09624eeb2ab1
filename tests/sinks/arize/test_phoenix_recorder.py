"""The example web service against real Phoenix: two workers, an outage and a kill."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from runpy import run_path

import httpx
import pytest

from plurai.testing import ScriptedModel
from plurai_observability.testing.scripted_model import HANG
from tests.sinks.fake_server import Reply
from tests.sinks.rig import PATIENCE
from tests.support import EXAMPLES
from tests.support.benches import plurai, wait_until

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("phoenix")]
EXAMPLE = EXAMPLES / "record_own_loop"


@contextmanager
def worker(env):
    """One worker process on a port of its own, so that the test decides who gets a request."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptor = listener.fileno()
        command = ["uvicorn", "service:app", "--app-dir", EXAMPLE, "--fd", str(descriptor)]
        with subprocess.Popen(
            [sys.executable, "-m", *command], env=os.environ | env, pass_fds=[descriptor]
        ) as process:
            process.url = f"http://127.0.0.1:{listener.getsockname()[1]}/chat"
            listener.close()
            try:
                yield process
            finally:
                process.kill()


def ask(process, thread, *questions):
    body = {"thread": thread, "user": "u1", "questions": questions}
    return httpx.post(process.url, json=body, timeout=PATIENCE, verify=False).json()["trace_id"]


def is_spooled(text):
    with closing(sqlite3.connect("runs/spool/spool.sqlite", timeout=PATIENCE)) as connection:
        query = "SELECT 1 FROM events WHERE event LIKE ?"
        return bool(connection.execute(query, (f"%{text}%",)).fetchall())


def test_two_workers_lose_and_double_nothing_through_an_outage_and_a_kill(platform):
    answer, stuck = run_path(str(EXAMPLE / "stand_in_model.py"))["answer"], threading.Event()

    def script(request):
        if request.messages[-1]["content"] == "never answered":
            stuck.set()
            return HANG
        return answer(request)

    def roots():
        return [span for span in platform.spans() if span.parent_id is None]

    with ScriptedModel(script) as model, ThreadPoolExecutor() as pool:
        env = platform.environment() | {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none"}
        with worker(env) as first, worker(env) as second:
            ids = [ask(each, "before", "Where is o1?", "And o2?") for each in (first, second)]
            wait_until(lambda: len(platform.scores()) == 2)

            platform.fault = lambda request: Reply(503)
            ids += pool.map(lambda each: ask(each, "outage", "Where is o1?"), [first, second] * 3)
            killed = pool.submit(ask, first, "killed", "Is o1 late?", "never answered")
            assert stuck.wait(PATIENCE)
            wait_until(lambda: is_spooled("Is o1 late?"))
            first.kill()
            with suppress(httpx.HTTPError):
                killed.result()

            platform.fault = lambda request: None
            ids.append(ask(second, "after", "Where is o1?"))
            wait_until(lambda: len(roots()) == 10)
            second.send_signal(signal.SIGTERM)
            second.wait(PATIENCE)

    assert plurai("sync", "runs/spool", env=env).returncode == 0
    spans = platform.spans()
    threads = Counter(span.thread_id for span in roots())
    assert threads == {"before": 2, "outage": 6, "killed": 1, "after": 1}
    assert set(ids) < {span.trace_id for span in roots()}
    assert Counter(span.kind for span in spans) == {"other": 10 + 12, "model": 24, "tool": 12}
    assert [span.name for span in spans if span.error] == ["get_order"] * 2
    assert sorted(score.value for score in platform.scores()) == [0] * 2 + [1] * 7
    assert {span["attributes"]["user.id"] for span in platform.raw_spans(parent_id="null")} == {
        "u1"
    }
    assert platform.datasets() == []

    done = plurai("scenarios", "from-traces", "--trace-id", ids[0], "--out", "live.yaml", env=env)
    assert done.returncode == 0, done.stderr
    written = Path("live.yaml").read_text(encoding="utf-8")
    assert [text for text in ("Where is o1?", "And o2?", "get_order") if text not in written] == []
