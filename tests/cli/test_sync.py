"""Delivery from the command line: `plurai sync` and `plurai run --require-delivery`."""

import json
import os
import shlex
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

from plurai_observability.cli.sync import sync as sync_command
from plurai_observability.testing.samples import new_run_id, sample_trial, write_run
from tests.sinks.fake_collector import FakeCollector
from tests.sinks.fake_server import Reply
from tests.sinks.langfuse_platform.fake import PROJECT_ID, V3
from tests.sinks.langfuse_platform.views import LangfusePlatform
from tests.sinks.rig import SAMPLE_SPANS
from tests.support.benches import PLURAI, plurai, run_bench, scenario, wait_until, write_bench

AGENT = "def invoke_agent(payload, config): return payload['messages'][0]['content']"
GOOD = [{"name": "is good", "reply_contains": "good"}]
# A pause that outlasts any deadline, so that no test waits for one.
DOWN = Reply(503, "down for maintenance", {"retry-after": "86400"})


@pytest.fixture
def langfuse(shared):
    # On v3 the commands need not import the SDK, which would double their time.
    with LangfusePlatform(shared, V3) as langfuse:
        yield langfuse


@pytest.fixture
def collector():
    with FakeCollector() as collector:
        yield collector


def bench_saying(*texts):
    return write_bench("bench", AGENT, [scenario(text, [text], GOOD) for text in texts])


def finished_run(trials=3):
    run_id = new_run_id()
    return write_run(Path("run"), [sample_trial(run_id, f"s{n}") for n in range(trials)])


def sync(folder, platform, *flags):
    return plurai("sync", folder, *flags, env=platform.environment())


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


def counts(sink, delivered=0, pending=0, rejected=0):
    return {"sink": sink, "delivered": delivered, "pending": pending, "rejected": rejected}


def test_an_outage_fails_no_run_and_the_printed_line_delivers_it_later(langfuse):
    langfuse.fault = lambda request: DOWN
    env = langfuse.environment()
    run = run_bench(bench_saying("good", "very good"), out="-it's my $run", env=env)
    assert (run.code, run.summary["delivery"]) == (0, counts("langfuse", pending=2)), run.output
    assert "0 delivered, 2 pending" in run.output and "down for maintenance" in run.output
    assert [trial["trace_url"] for trial in run.summary["trials"]] == [None, None]
    line = run.output.splitlines()[-1].partition("with: ")[2]
    program, *arguments = shlex.split(line)
    assert (program, arguments[0]) == ("plurai", "sync")

    still_down = plurai(*arguments, env=env)
    assert still_down.returncode == 4 and line in still_down.stdout

    langfuse.fault = lambda request: None
    done = plurai(*arguments, env=env)
    assert (done.returncode, run.summary["delivery"]) == (0, counts("langfuse", delivered=2))
    assert "2 delivered, 0 pending" in done.stdout and "plurai sync" not in done.stdout
    traces = f"{langfuse.url}/project/{PROJECT_ID}/traces"
    urls = [f"{traces}/{run.transcript(name)['trace_id']}" for name in ("good", "very good")]
    assert [trial["trace_url"] for trial in run.summary["trials"]] == urls
    assert urls[0] in done.stdout and "experiment main: http" in done.stdout
    assert len(langfuse.rows()) == 2

    requests = len(langfuse.requests)
    assert plurai(*arguments, env=env).stdout == done.stdout
    assert len(langfuse.requests) == requests


@pytest.mark.parametrize(
    ("reply", "answer", "code", "delivery"),
    [
        ("good", None, 0, counts("otlp", delivered=1)),
        ("good", DOWN, 4, counts("otlp", pending=1)),
        ("good", Reply(400, "cannot take that"), 4, counts("otlp", rejected=1)),
        ("bad", DOWN, 1, counts("otlp", pending=1)),
    ],
    ids=["delivered", "pending", "rejected", "the agent's failure comes first"],
)
def test_the_exit_code_when_delivery_is_required(collector, reply, answer, code, delivery):
    collector.fault = lambda request: answer
    run = run_bench(bench_saying(reply), "--require-delivery", env=collector.environment())
    assert (run.code, run.summary["delivery"]) == (code, delivery), run.output
    assert answer is None or answer.body in run.output


def test_a_failure_is_printed_with_its_trace_url(langfuse):
    run = run_bench(bench_saying("good", "bad"), env=langfuse.environment())
    (url,) = (trial["trace_url"] for trial in run.summary["trials"] if trial["status"] == "failed")
    assert url.endswith(f"/traces/{run.transcript('bad')['trace_id']}")
    assert f"  trace: {url}\n" in run.output


def test_a_delivered_run_also_goes_whole_to_a_second_platform(collector, langfuse):
    folder = finished_run()
    for name, platform in [("otlp", collector), ("langfuse", langfuse), ("otlp", collector)]:
        assert sync(folder, platform).returncode == 0
        summary = summary_of(folder)
        assert summary["delivery"] == counts(name, delivered=3)
        assert [bool(trial["trace_url"]) for trial in summary["trials"]] == [platform.has_urls] * 3
    first, second = (sorted(span.id for span in each.spans()) for each in (collector, langfuse))
    assert first == second and len(first) == 3 * SAMPLE_SPANS
    assert [row.scores["passed"] for row in langfuse.rows()] == [1] * 3


def test_a_second_sync_waits_for_the_first_and_nothing_is_sent_twice(collector):
    folder, go_on = finished_run(), threading.Event()
    collector.fault = lambda request: None if go_on.wait(200) else DOWN

    def start():
        env = os.environ | collector.environment()
        return subprocess.Popen([PLURAI, "sync", folder], env=env, stdout=subprocess.PIPE)

    with start() as first, start() as second:
        try:
            wait_until(lambda: collector.requests)
            impatient = sync(folder, collector, "--timeout", 1)
        finally:
            go_on.set()
        outputs = [process.communicate(timeout=200)[0] for process in (first, second)]
    assert impatient.returncode == 4 and "another process" in impatient.stdout
    assert (first.returncode, second.returncode) == (0, 0)
    assert all(b"3 delivered, 0 pending" in output for output in outputs)
    assert len(collector.spans()) == 3 * SAMPLE_SPANS
    assert summary_of(folder)["delivery"] == counts("otlp", delivered=3)


def test_a_refused_key_ends_a_sync_at_once_and_is_named(langfuse):
    env = langfuse.environment() | {"LANGFUSE__SECRET_KEY": "sk-lf-revoked"}
    done = plurai("sync", finished_run(), env=env)
    assert done.returncode == 4 and "3 pending" in done.stdout
    assert "LANGFUSE__SECRET_KEY" in done.stdout and "sk-lf-revoked" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "enabled", "message"),
    [
        (["run"], "false", "No platform is enabled"),
        (["elsewhere"], "true", "elsewhere"),
        (["run", "--timeout", "-1"], "true", "--timeout"),
    ],
)
def test_a_sync_that_cannot_start_exits_with_2(collector, arguments, enabled, message):
    finished_run()
    done = plurai("sync", *arguments, env=collector.environment() | {"OTLP__ENABLED": enabled})
    assert (done.returncode, collector.requests) == (2, [])
    assert done.stderr.startswith("Error: ") and message in done.stderr


def test_verify_needs_a_platform_that_can_be_read_and_resend_does_not(collector, langfuse):
    folder = finished_run()
    assert sync(folder, collector).returncode == 0
    refused = sync(folder, collector, "--verify")
    assert refused.returncode == 2 and "Use --resend" in refused.stderr
    assert sync(folder, collector, "--resend").returncode == 0
    assert set(Counter(span.id for span in collector.spans()).values()) == {2}
    assert sync(folder, langfuse).returncode == 0
    done = sync(folder, langfuse, "--verify")
    assert done.returncode == 0 and "Read back 3 trials: none lacked a span." in done.stdout


def test_a_read_only_run_is_refused_with_the_remedy(monkeypatch):
    folder = finished_run()
    # Permissions do not bind root, who may be running the tests.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    with pytest.raises(ValueError, match=r"is read-only.*sync a copy"):
        sync_command(folder)
