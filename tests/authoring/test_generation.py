"""`plurai scenarios generate`, through the real client against a scripted model."""

import asyncio
import json
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from plurai_observability.authoring.generation.checking import checked
from plurai_observability.authoring.generation.drafting import Drafter
from plurai_observability.authoring.generation.subject import Subject, read_subject
from plurai_observability.authoring.set_file import NewSet
from plurai_observability.evals.modules import EvalModules
from plurai_observability.models import Endpoint, Model
from plurai_observability.records.config import BenchConfig, EntityType
from plurai_observability.records.redaction import Redactor
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.files.contents import Bench
from plurai_observability.simulation.files.loading import load_bench
from plurai_observability.util.errors import UsageError
from tests.support.benches import PLURAI, plurai, run_bench, wait_until, write_bench
from tests.support.model_server import HANG, ModelServer, failure

HARNESS = '''
import plurai

@plurai.mock_wrap
def refund(order_id): raise AssertionError("the real tool ran")

@plurai.mock("refund", business_rules=["Only once."])
def mock_refund(order_id: str):
    """Pays an order back."""
    plurai.world_state.apply({order_id: {"status": "refunded"}})

def invoke_agent(payload, config):
    try:
        refund("o1")
    except plurai.MockToolError:
        refund("o1")
    return "Refunded."
'''
CONFIG = {"world_state": {"entity_types": {"order": {"fields": {"status": "str"}}}}}
FAULT = {"inject": [{"tool": "refund", "call": 1, "error": "gateway timeout"}]}
SECRET = "k8Zq2VnT4xLw9RbH7cYd"


def draft(says="Refund o1.", **changes):
    return {
        "id": "refund",
        "user": {"script": [says]},
        "world": {"o1": {"_entity_type": "order", "status": "shipped"}},
        "evals": [{"name": "refunded", "world": {"o1": {"status": "refunded"}}}],
    } | changes


def by_kind(**answers):
    """Each kind's answers in turn; the last repeats."""
    asked = Counter()

    def script(request):
        kind = re.search(r'"kind": "([\w-]+)"', request["messages"][1]["content"])[1]
        listed = answers[kind.replace("-", "_")]
        asked[kind] += 1
        step = listed[min(asked[kind], len(listed)) - 1]
        return json.dumps(step) if isinstance(step, dict) else step

    return script


def settings_for(server):
    model = {"SIMULATOR__MODEL": "openai/small", "SIMULATOR__PRICE": "0.1,0.1"}
    return model | {"SIMULATOR__BASE_URL": server.url}


@pytest.fixture
def subject():
    config = BenchConfig()
    config.world_state.entity_types["order"] = EntityType()
    bench = Bench(folder=Path(), config=config, modules=EvalModules(Path()))
    tools = {"refund": {"mode": "mock"}, "search": {"mode": "real"}}
    return Subject(bench=bench, tools=tools, policy="", redactor=Redactor())


def drafted(subject, script, count):
    notes = []
    with ModelServer(script) as server:
        model = Model(Endpoint(model="openai/small", base_url=server.url))
        out = NewSet(Path("new.yaml"))
        drafter = Drafter(subject=subject, model=model, out=out, on_draft=len, on_note=notes.append)
        asyncio.run(drafter.draft(count))
    return drafter.drafts, notes, server.requests


def test_bad_drafts_are_asked_for_again_and_the_written_set_runs():
    bench = write_bench("b", HARNESS, [draft("Money back for o1!")], config=CONFIG)
    Path("policy.md").write_text(f"Refunds within 30 days.\r\n{SECRET}", encoding="utf-16")
    script = by_kind(
        easy_path=[f"Here it is:\n```json\n{json.dumps(draft())}\n```"],
        policy_edge=[json.dumps(draft())[:-30], {"scenario": draft("It is day 30.", inject=[])}],
        awkward_user=[draft("money back for O1", id="other"), draft("Er, no, yes.")],
        tool_fault=[draft("Try.", evals=[{"name": "x"}], **FAULT), draft("Try.", **FAULT)],
    )
    with ModelServer(script) as server:
        args = ["b", "--policy", "policy.md", "--count", 4, "--out", "b/scenarios/new.yaml"]
        done = plurai(
            "scenarios", "generate", *args, env=settings_for(server) | {"SHOP_API_KEY": SECRET}
        )
    assert (done.returncode, done.stderr) == (0, "")
    assert "Drafted 4 of 4 in 7 model calls (126 tokens, $0.000013)" in done.stdout

    asked = server.requests[0]["messages"][1]["content"]
    for fact in ("Pays an order back.", "Only once.", "order_id", "30 days.", '"status": "str"'):
        assert fact in asked
    assert SECRET not in json.dumps(server.requests)
    told = " ".join(request["messages"][-1]["content"] for request in server.requests)
    for problem in ("no complete JSON object", "repeats the scenario 'refund'", "checks nothing"):
        assert problem in told

    assert (
        Path("b/scenarios/new.yaml").read_text().startswith("# Written by a model (openai/small)")
    )
    written = load_bench(bench).sets["new"].scenarios
    assert list(written) == ["refund-2", "refund-3", "refund-4", "refund-5"]
    kinds = ["awkward-user", "easy-path", "policy-edge", "tool-fault"]
    assert sorted(s["tags"] for s in written.values()) == [["model-written", k] for k in kinds]
    run = run_bench(bench, "--tag", "model-written")
    assert run.statuses == dict.fromkeys(written, "passed"), run.output


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"usr": {}}, "usr: unknown key. Did you mean 'user'"),
        ({"user": {"persona": "rude"}}, "Add goal"),
        ({"now": "yesterday"}, "is not a time"),
        ({"world": {"o1": {"_entity_type": "parcel"}}}, "undeclared type 'parcel'"),
        ({"world": {}}, "the world has no 'o1'"),
        ({"evals": []}, 'no "evals"'),
        ({"evals": [{"name": "x", "tool_not_called": "refnd"}]}, "Did you mean 'refund'"),
        ({"evals": [{"name": "x", "python": "planted:check"}]}, "cannot have a python eval"),
        ({"user": {"goal": "Send it.", "files": [".env"]}}, "cannot name files"),
        ({"inject": []}, "No tool fails"),
        ({"inject": [{"tool": "search", "error": "down"}]}, "not a mocked tool"),
    ],
)
def test_a_draft_is_checked_as_a_hand_written_one_and_more(subject, changes, problem):
    Path("planted.py").write_text("open('imported', 'w')")
    assert checked(draft(**FAULT), "tool-fault", subject) == draft(**FAULT)
    with pytest.raises(ValueError, match=problem):
        checked(draft(**FAULT) | changes, "tool-fault", subject)
    assert not Path("imported").exists()


def test_a_model_that_repeats_itself_is_not_asked_for_ever(subject):
    drafts, notes, requests = drafted(subject, lambda request: json.dumps(draft(**FAULT)), 100)
    assert (len(drafts), len(notes), len(requests)) == (1, 7, 1 + 7 * 3)
    assert "it repeats the scenario 'refund'" in notes[0]
    assert 'EARLIER SCENARIOS\n"refund"' in requests[-1]["messages"][1]["content"]


def test_drafts_outlive_a_failing_provider(subject):
    refused = [failure(401, "Incorrect API key")]
    script = by_kind(
        easy_path=[draft()], policy_edge=refused, awkward_user=refused, tool_fault=refused
    )
    drafts, notes, requests = drafted(subject, script, 8)
    assert (len(drafts), len(notes), len(requests)) == (1, 1, 4)
    assert notes[0].startswith("Drafting stopped")


def test_a_pipeline_without_mocks_gets_inputs_and_no_tool_fault(subject):
    subject.bench.config.shape, subject.tools = "pipeline", {}

    def script(request):
        assert '"inputs": {' in request["messages"][0]["content"]
        evals = [{"name": "sum", "output": {"total": 3}}]
        return json.dumps(
            {"id": "add", "inputs": {"asked": request["messages"][1]}, "evals": evals}
        )

    drafts, notes, _ = drafted(subject, script, 4)
    kinds = Counter(each["tags"][1] for each in drafts)
    assert (kinds, notes) == ({"easy-path": 2, "policy-edge": 1, "awkward-user": 1}, [])


def test_ctrl_c_keeps_what_was_drafted_for_a_bench_with_no_scenarios_yet(monkeypatch):
    shutil.rmtree(write_bench("b", HARNESS) / "scenarios")
    with ModelServer(by_kind(easy_path=[draft()], policy_edge=[HANG])) as server:
        for name, value in settings_for(server).items():
            monkeypatch.setenv(name, value)
        command = [PLURAI, "scenarios", "generate", "b", "--count=2", "--out=b/scenarios/new.jsonl"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout.readline() == "refund: easy-path\n"
            wait_until(lambda: len(server.requests) == 2)
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 130
    (scenario,) = load_bench(Path("b")).sets["new"].scenarios.values()
    assert scenario["tags"] == ["model-written", "easy-path"]


def test_without_a_model_the_setting_is_named():
    done = plurai("scenarios", "generate", write_bench("b", HARNESS), "--out", "new.yaml")
    assert (done.returncode, "SIMULATOR__MODEL is not set" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("policy", "message"),
    [(None, "names no tool"), ("gone.md", "no such file"), ("rules.pdf", "not UTF-8 text")],
)
def test_nothing_to_go_on_is_refused(policy, message):
    bench = write_bench("b", "def invoke_agent(payload): return 'Hello.'")
    Path("rules.pdf").write_bytes(b"%PDF-1.7\n\xe2\xe3\xcf\xd3")
    with pytest.raises(UsageError, match=message):
        asyncio.run(read_subject(bench, policy and Path(policy), Settings(), print))
