"""Exits, kills, forks, several workers and a full spool."""

import logging
import sqlite3
import subprocess
import sys
import textwrap
from collections import Counter
from contextlib import closing
from pathlib import Path

from plurai.observability import Recorder, Settings
from plurai_observability.bridge.delivery.spool_sync import sync_spool
from plurai_observability.bridge.sink.factory import create_observability_sink
from tests.sinks.fake_server import Reply
from tests.sinks.rig import PATIENCE, only
from tests.support.benches import plurai, wait_until

SPOOL = Path("runs/spool")
PROLOGUE = """
import multiprocessing, os, sys
from plurai.observability import Recorder
recorder = Recorder()

def talk(word):
    with recorder.conversation(word) as chat, chat.turn(word) as turn:
        turn.reply = "ok"
"""


def application(code, **options):
    return subprocess.Popen([sys.executable, "-c", PROLOGUE + textwrap.dedent(code)], **options)


def roots(collector):
    names = (span.name for span in collector.spans() if span.parent_id is None)
    return Counter(name.removeprefix("invoke_workflow ") for name in names)


def spooled(table):
    if not (SPOOL / "writers").exists():
        return 0
    with closing(sqlite3.connect(SPOOL / "spool.sqlite", timeout=PATIENCE)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def talk(recorder, text="hello"):
    with recorder.conversation() as chat, chat.turn(text):
        pass


def test_forked_workers_and_an_exit_without_close_send_everything_once(collector):
    code = """
    talk("before")
    def work(name):
        for number in range(20):
            talk(f"{name} {number}")
    with recorder.conversation("open across the fork") as chat:
        fork = multiprocessing.get_context("fork")
        workers = [fork.Process(target=work, args=(name,)) for name in "ab"]
        if (child := os.fork()) == 0:
            work("c")
            sys.exit()
        for worker in workers:
            worker.start()
        work("parent")
        for worker in workers:
            worker.join()
        os.waitpid(child, 0)
        with chat.turn("still the parent's"):
            pass
    """
    with application(code) as process:
        assert process.wait(PATIENCE) == 0
    # On a loaded machine the time that an exit is given may run out.
    with create_observability_sink() as sink:
        sync_spool(SPOOL, sink, PATIENCE)
    names = [f"{name} {number}" for name in ("a", "b", "c", "parent") for number in range(20)]
    assert roots(collector) == Counter([*names, "before", "open across the fork"])
    assert (
        "still the parent's"
        in only(collector.spans(), name="invoke_workflow open across the fork").text
    )
    assert spooled("traces") == spooled("events") == 0


def test_after_a_kill_sync_delivers_even_the_conversation_that_was_open(collector):
    collector.fault = lambda request: Reply(503)
    code = """
    talk("ended")
    with recorder.conversation("open") as chat:
        chat.score("early", 1)
        with chat.turn("first question") as turn:
            turn.reply = "first answer"
        sys.stdin.read()
    """
    with application(code, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: spooled("events") == 2)
            with create_observability_sink() as sink:
                assert sync_spool(SPOOL, sink, 0).still_open == 1
        finally:
            process.kill()
    collector.fault = lambda request: None
    done = plurai("sync", SPOOL)
    assert (done.returncode, done.stdout) == (0, "Sent to otlp: 2 delivered, 0 pending\n")
    assert roots(collector) == {"ended": 1, "open": 1}
    root = only(collector.spans(), name="invoke_workflow open")
    assert "first answer" in root.text and "process_ended" in root.text and not root.error
    assert only(collector.scores(), name="early").trace_id == root.trace_id


def test_a_full_spool_says_so_keeps_the_oldest_and_recovers(collector, caplog):
    collector.fault = lambda request: Reply(503)
    with Recorder(Settings(plurai={"spool_limit_mb": 0.3})) as recorder:
        for number in range(40):
            talk(recorder, f"number {number} " + "word " * 4000)
        recorder.flush(0)
        (error,) = (r.getMessage() for r in caplog.records if r.levelno == logging.ERROR)
        assert "limit of 0.3 MB" in error and "PLURAI__SPOOL_LIMIT_MB" in error
        collector.fault = lambda request: None
        assert recorder.flush(PATIENCE)
        talk(recorder, "afterwards")
    texts = [span.text for span in collector.spans() if span.parent_id is None]
    whole = [text for text in texts if "spool_full" not in text]
    assert 8 < len(whole) < 18 and "number 0 " in str(texts) and "afterwards" in whole[-1]
    with create_observability_sink() as sink:
        assert sync_spool(SPOOL, sink, PATIENCE).lost == 41 - len(whole)


def test_a_spool_that_cannot_be_made_is_named_and_traces_still_go_out(collector, caplog):
    Path("runs").write_text("a file in the way")
    with Recorder() as recorder:
        talk(recorder)
    assert roots(collector) == {"conversation": 1}
    assert "Set PLURAI__SPOOL" in caplog.text


def test_traces_keep_their_project_and_their_privacy_whoever_sends_them(collector, caplog):
    collector.fault = lambda request: Reply(503)
    recorder = Recorder(Settings(otlp={"project": "shop", "record_content": False}))
    talk(recorder, "PRIVATE")
    recorder.close(0)
    wait_until(lambda: not recorder._delivery._sender.is_alive())
    collector.fault = lambda request: None
    with Recorder():
        wait_until(lambda: "recorded with other settings" in caplog.text)
    with create_observability_sink() as sink:
        assert sync_spool(SPOOL, sink, PATIENCE).for_other_projects == 1
    assert collector.spans() == []
    moved = Settings(otlp={"project": "shop", "endpoint": f"{collector.url}/v1/traces"})
    with create_observability_sink(moved) as sink:
        assert sync_spool(SPOOL, sink, PATIENCE).delivered == 1
    assert collector.spans() and "PRIVATE" not in str(collector.spans())


def test_a_refused_key_is_logged_once_and_nothing_is_lost(collector, caplog):
    collector.fault = lambda request: Reply(401)
    with Recorder() as recorder:
        for _ in range(3):
            talk(recorder)
        assert not recorder.flush(PATIENCE)
    assert caplog.text.count("OTLP__HEADERS") == 1 and "3 traces are not delivered" in caplog.text
    collector.fault = lambda request: None
    with Recorder():
        pass
    assert roots(collector) == {"conversation": 3}
