"""Real commands deliver to the real Phoenix, with no proxy and no key."""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.sinks.rig import PATIENCE, only
from tests.support import EXAMPLES
from tests.support.benches import Run, run_bench, scenario, write_bench

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("phoenix")]

HARNESS = """
    import plurai

    @plurai.mock("get_order")
    def get_order(order_id):
        if order_id != "o1":
            raise plurai.MockToolError(f"no order {order_id}")
        return {"status": "shipped"}

    look_up = plurai.mock_wrap(get_order)

    def invoke_agent(payload, config):
        order_id = payload["messages"][-1]["content"].split()[-1]
        if order_id == "crash":
            raise RuntimeError("the agent broke")
        try:
            reply = f"It has {look_up(order_id)['status']}."
        except plurai.MockToolError:
            reply = "I cannot find it."
        usage = {"prompt_tokens": 1000, "completion_tokens": 100}
        return {"role": "assistant", "content": reply, "model": "gpt-4o", "usage": usage}
"""
TOTALS = """
query ($id: String!) {
  trace: getTraceByOtelId(traceId: $id) {
    session { sessionId }
    costSummary { total { cost } }
    rootSpan { cumulativeTokenCountTotal }
  }
}
"""
FILTERED = """
query ($id: ID!, $filter: String!) {
  node(id: $id) {
    ... on Project { spans(first: 50, filterCondition: $filter) { edges { node { name } } } }
  }
}
"""
# On a crowded machine, Phoenix takes minutes to store the replay's spans.
PATIENT = ("--require-delivery", "--delivery-timeout", "800")


@pytest.fixture(autouse=True)
def enabled(platform, phoenix_url, monkeypatch):
    monkeypatch.setenv("ARIZE__ENABLED", "true")
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", f"{phoenix_url}/v1/traces")
    monkeypatch.setenv("ARIZE__PROJECT", platform.project)
    monkeypatch.setenv("ARIZE__DATASET", platform.dataset_name("bench"))


def test_a_run_shows_its_tree_session_tokens_errors_and_scores(platform, phoenix_url):
    found = {"name": "found", "reply_contains": "shipped"}
    scenarios = [
        scenario("two-orders", ["Where is o1", "And o2"], [found], tags=["orders"]),
        scenario("crash", ["Please crash"]),
    ]
    run = run_bench(write_bench("bench", HARNESS, scenarios), "--agent-version", "v3", *PATIENT)
    assert run.code == 1, run.output
    assert run.summary["delivery"] == {"sink": "arize", "delivered": 2, "pending": 0, "rejected": 0}

    transcript, spans = run.transcript("two-orders"), platform.spans()
    trace_id = transcript["trace_id"]
    assert run.summary["trials"][0]["trace_url"].startswith(f"{phoenix_url}/redirects/traces/")

    def tree(span):
        children = sorted((s for s in spans if s.parent_id == span.id), key=lambda s: s.name)
        return (span.name + "!" * span.error, *map(tree, children))

    assert tree(only(spans, name="two-orders")) == (
        "two-orders",
        ("turn 1: Where is o1", ("get_order",), ("gpt-4o",)),
        ("turn 2: And o2", ("get_order!",), ("gpt-4o",)),
    )
    crash = only(spans, name="crash")
    assert tree(crash) == ("crash!", ("turn 1: Please crash!", ("agent fault!",)))
    (fault,) = platform.raw_spans(name="agent fault")
    assert "the agent broke" in fault["events"][0]["attributes"]["exception.stacktrace"]

    (root,) = (span["attributes"] for span in platform.raw_spans(name="two-orders"))
    assert root["input.value"] == ("User: Where is o1\n\nAgent: It has shipped.\n\nUser: And o2")
    assert (root["output.value"], root["tag.tags"]) == ("I cannot find it.", ["orders"])
    assert (root["metadata.status"], root["metadata.agent_version"]) == ("passed", "v3")
    assert platform.graphql(TOTALS, id=trace_id)["trace"] == {
        "session": {"sessionId": transcript["thread_id"]},
        "costSummary": {"total": {"cost": pytest.approx(0.007)}},
        "rootSpan": {"cumulativeTokenCountTotal": 2200},
    }

    condition = 'metadata["status"] == "passed" and parent_id is None'
    found = platform.graphql(FILTERED, id=platform.project_id(), filter=condition)
    assert found["node"]["spans"]["edges"] == [{"node": {"name": "two-orders"}}]

    scores = {s.name: s.value for s in platform.scores() if s.trace_id == trace_id}
    assert scores.pop("latency_seconds") > 0
    assert scores == {"found": 1, "passed": 1, "turns": 2, "tool_errors": 1, "tokens": 2200}
    failure = only(platform.scores(), trace_id=crash.trace_id, name="passed")
    assert failure.value == 0 and "the agent broke" in failure.comment
    (experiment,) = platform.experiments()
    assert (experiment["successful_run_count"], experiment["failed_run_count"]) == (1, 1)


@pytest.mark.timeout(900)
def test_the_airline_replay_is_35_examples_and_140_linked_scored_runs(platform, shared):
    replay, data = EXAMPLES / "tau_airline/replay.py", shared / "data/tau-bench/airline"
    command = [sys.executable, replay, data, "out", *PATIENT]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    run = Run(Path("out"), done.returncode, done.stdout + done.stderr)
    assert run.summary["delivery"]["delivered"] == 140, run.output

    (experiment,) = platform.experiments()
    counts = [experiment[f"{what}_count"] for what in ("example", "successful_run", "missing_run")]
    assert (len(platform.items()), counts) == (35, [35, 140, 0])
    shown = {
        (row["input"]["scenario_id"], row["repetition_number"]): (
            row["trace_id"],
            next(each["label"] for each in row["annotations"] if each["name"] == "passed"),
        )
        for row in platform.runs(experiment)
    }
    assert shown == {
        key: (run.transcript(*key)["trace_id"], trial["status"])
        for trial in run.summary["trials"]
        for key in [(trial["scenario_id"], trial["trial"])]
    }
    spans = platform.spans()
    assert {s.trace_id for s in spans if not s.parent_id} == {trace for trace, _ in shown.values()}
    assert Counter(span.error for span in spans if span.kind == "tool") == {False: 742, True: 30}
    assert Counter(s.value for s in platform.scores() if s.name == "passed") == {1: 65, 0: 75}


def test_two_runs_compare_in_phoenixs_own_page(platform):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    options = ("--scenario-id", "gateway-timeout", *PATIENT)
    before = run_bench(EXAMPLES / "support_desk", *options, out="before")
    after = run_bench(EXAMPLES / "support_desk", *options, env={"SUPPORT_DESK_BUG": "1"})
    assert (before.code, after.code) == (0, 1), before.output + after.output
    (url,) = (word for word in before.output.split() if "/compare?" in word)
    url += f"&experimentId={platform.experiments()[1]['id']}"

    text = page_text(chromium, url, wait_for="failed")
    words = [before.summary["run_id"], after.summary["run_id"], "gateway-timeout ·"]
    assert [word for word in words if word not in text] == []
    assert text.count("Agent: Done: $") == 2


def page_text(chromium, url, *, wait_for):
    from playwright.sync_api import sync_playwright

    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[offline])
        page = browser.new_page(viewport={"width": 2000, "height": 1200})
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(url)
        page.locator("table").get_by_text(wait_for, exact=True).first.wait_for()
        return page.locator("body").inner_text()
