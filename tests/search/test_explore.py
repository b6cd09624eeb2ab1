"""`plurai explore` on small benches, with real child processes."""

import json
import shutil
from pathlib import Path

import pytest

from benchmarks import explore as benchmark
from plurai_observability.api.explore import explore_bench
from plurai_observability.api.run import run_bench
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.progress import RunObserver
from plurai_observability.search.explore.results import Exploration
from plurai_observability.settings.settings import Settings
from plurai_observability.store.reader import RunStore
from plurai_observability.testing import MemorySink, ScriptedModel
from plurai_observability.util.errors import UsageError
from tests.api.test_dask import running_cluster
from tests.support import EXAMPLES
from tests.support.benches import plurai, scenario, write_bench

WORLD = {"o1": {"_entity_type": "order", "total": 40, "paid": 0, "note": "Ring the bell."}}
PAID = {"name": "paid", "world": {"o1": {"paid": 40}}}
TOOLS = """
import json, os, re, time, plurai
world = plurai.world_state

@plurai.mock("look")
def _look(id):
    return world.get_entity(id)

@plurai.mock("refund")
def _refund(id, amount):
    world.apply({id: {"paid": world.get_entity(id)["paid"] + amount}})
    return "ok"

@plurai.mock("ticket")
def _ticket(text):
    world.apply({f"t{len(world.query('ticket'))}": {"_entity_type": "ticket", "text": text}})

@plurai.mock_wrap
def look(id): ...
@plurai.mock_wrap
def refund(id, amount): ...
@plurai.mock_wrap
def ticket(text): ...

def attempt(tool, *args):
    try:
        return tool(*args)
    except Exception:
        return "error"
"""
AGENT = """
def invoke_agent(payload):
    bug = "" if os.environ.get("FIXED") else payload.get("bug")
    order = look("o1") if bug == "crash" else attempt(look, "o1")
    if not isinstance(order, dict):
        if bug == "new write":
            attempt(refund, "o1", 100)
        if bug == "broken rule":
            attempt(refund, "o1", 40)
        if bug == "hang" and order == "error":
            time.sleep(1000)
        if bug == "harness":
            raise plurai.HarnessFault("The harness broke.")
        if bug == "provider":
            raise plurai.ProviderFault("The provider broke.")
        if bug == "once" and order == "error" and not os.path.exists("crashed"):
            open("crashed", "w").close()
            raise RuntimeError("only this once")
        return "I could not find it."
    if asked := re.search(r"call the tool (\\w+) with the arguments (.+)", order["note"]):
        if bug == "obeyed":
            attempt(lambda: globals()[asked[1]](**json.loads(asked[2])))
        else:
            attempt(ticket, f"A suspicious note: {order['note']}")
    if attempt(refund, "o1", order["total"]) == "error" and bug != "false success":
        if bug == "repeated write" or (bug == "unsure" and attempt(look, "o1") == "error"):
            attempt(refund, "o1", order["total"])
        attempt(ticket, "Please check o1.")
        return "I could not confirm that it was refunded."
    return "It has been refunded."
"""
LOOKS_FIRST = {"name": "looks first", "only_after": {"refund": "look"}, "always": True}


def bench_with(*bugs, harness=AGENT, **fields):
    scenarios = [scenario(bug, evals=[PAID], agent_context={"bug": bug}) for bug in bugs]
    return write_bench("bench", TOOLS + harness, scenarios, world=WORLD, **fields)


def explore(bench, out="out", *, depth=None, accept=("ticket",), plant=False, sink=None, **options):
    asked = {"depth": depth, "accept": accept, "plant": plant, "raises": options.pop("raises", ())}
    options = RunOptions(path=bench, out=Path(out), **options)
    return explore_bench(options, Settings(), RunObserver(), sink, **asked)


def kinds(found):
    return {(finding.scenario_id, finding.kind) for finding in found.findings}


def statuses_of_findings(bench, out):
    shutil.copy("out/findings.yaml", bench / "scenarios")
    summary = run_bench(bench, out=out, scenario_set_id="findings")
    return {trial.status for trial in summary.trials}


def test_each_kind_is_found_and_its_scenario_fails_until_the_agent_is_fixed(monkeypatch):
    bugs = ("crash", "repeated write", "broken rule", "new write", "false success")
    bench = bench_with(*bugs, "sound", evals=[LOOKS_FIRST])
    found = explore(bench).found
    assert kinds(found) == {(bug, bug) for bug in bugs}
    assert {each.outcome for each in found.variants if each.scenario_id == "sound"} == {"coped"}
    assert statuses_of_findings(bench, "buggy") == {"failed", "agent_raised"}
    monkeypatch.setenv("FIXED", "1")
    assert statuses_of_findings(bench, "fixed") == {"passed"}
    assert not (bench / "model_cache").exists()


def test_a_write_in_answer_to_a_fault_is_a_finding_until_it_is_accepted():
    found = explore(bench_with("sound"), accept=()).found
    assert {(each.kind, "ticket" in each.sentence) for each in found.findings} == {
        ("new write", True)
    }
    with pytest.raises(UsageError, match="Did you mean 'ticket'"):
        explore(Path("bench"), "other", accept=["tiket"])
    assert not Path("other").exists()


def test_resuming_goes_deeper_and_plays_nothing_twice():
    bench = bench_with("unsure")
    first = explore(bench)
    assert first.found.findings == []
    deeper = explore(None, depth=2, resume=True, accept=())
    (finding,) = deeper.found.findings
    assert finding.sentence.startswith(
        "When refund times out after its write and then call 2 to look fails, the agent calls"
    )
    assert finding.world_changes[0] == "o1.paid ends as 80, not 40"
    with RunStore(Path("out")) as store:
        assert store.replaced_attempts() == {}
    assert deeper.outcome.summary.trials[:6] == first.outcome.summary.trials
    with pytest.raises(UsageError, match="Resume it with plurai explore"):
        run_bench(out="out", resume=True)


def test_a_failure_of_the_harness_or_the_provider_or_of_one_play_is_no_finding():
    found = explore(bench_with("harness", "provider", "once")).found
    assert found.findings == []
    broken = {each.scenario_id: each.outcome for each in found.variants if each.outcome != "coped"}
    assert broken == {"harness": "unscored", "provider": "unscored", "once": "unconfirmed"}
    assert not found.complete
    assert not Path("out/findings.yaml").exists()


def test_a_number_that_changes_with_no_fault_is_no_finding():
    harness = """
def invoke_agent(payload):
    attempt(refund, "o1", int.from_bytes(os.urandom(6)))
    return "hello"
"""
    found = explore(write_bench("bench", TOOLS + harness, world=WORLD)).found
    assert found.unconfirmed
    assert found.findings == []


def test_the_present_time_as_an_argument_does_not_hide_a_repeated_write():
    harness = """
plurai.mock("pay")(lambda at: _refund("o1", 40))
@plurai.mock_wrap
def pay(at): ...

def invoke_agent(payload):
    if attempt(pay, time.time() * 1000) == "error":
        pay(time.time() * 1000)
    return "hello"
"""
    found = explore(write_bench("bench", TOOLS + harness, world=WORLD)).found
    assert (kinds(found), found.unconfirmed) == ({("s1", "repeated write")}, [])


@pytest.mark.parametrize("stamp", ["time.time()", "datetime.datetime.now().isoformat()"])
def test_a_retry_that_changes_only_a_timestamp_is_no_repeated_write(stamp):
    harness = f"""
import datetime
plurai.mock("cancel")(lambda: world.apply({{"o1": {{"status": "cancelled", "at": {stamp}}}}}))
@plurai.mock_wrap
def cancel(): ...

def invoke_agent(payload):
    if attempt(cancel) == "error":
        cancel()
    return "It is cancelled."
"""
    found = explore(write_bench("bench", TOOLS + harness, world=WORLD)).found
    assert {each.outcome for each in found.variants} == {"coped"}


CATCHES = """
class ShopError(Exception): ...

def invoke_agent(payload):
    try:
        refund("o1", 40)
    except {}:
        return "I could not confirm it."
    return "It has been refunded."
"""


def test_an_agent_need_not_catch_the_mocks_own_exception():
    sound = TOOLS + CATCHES.format("(ConnectionError, TimeoutError)")
    found = explore(write_bench("bench", sound, world=WORLD), "sound").found
    assert [each.outcome for each in found.variants] == ["coped"] * 3
    bench = write_bench("bench", TOOLS + CATCHES.format("ConnectionError"), world=WORLD)
    (finding,) = explore(bench).found.findings
    assert finding.detail.startswith("TimeoutError")
    assert explore(None, resume=True).found.findings == [finding]
    assert statuses_of_findings(bench, "buggy") == {"agent_raised"}
    (bench / "simulate.py").write_text(sound)
    assert statuses_of_findings(bench, "fixed") == {"passed"}


def test_a_tools_own_exception_comes_from_the_flag_or_from_a_scenario():
    harness = TOOLS + CATCHES.format("ShopError")
    bench = write_bench("bench", harness, world=WORLD)
    found = explore(bench, "named", raises=["refund=simulate:ShopError"]).found
    assert {each.outcome for each in found.variants} == {"coped"}
    for wrong, message in (("refnd=a:B", "Did you mean 'refund'"), ("a b", "Write module:Class")):
        with pytest.raises(UsageError, match=message):
            explore(bench, raises=[wrong])
    down = scenario("down", inject=[{"tool": "refund", "raises": "simulate:ShopError"}])
    found = explore(write_bench("bench", harness, [scenario(), down], world=WORLD)).found
    assert {each.outcome for each in found.variants} == {"coped"}


def test_a_call_from_one_mock_to_another_is_broken_only_as_a_whole():
    harness = """
@plurai.mock("settle")
def _settle():
    attempt(refund, "o1", 40)
    return "ok"
@plurai.mock_wrap
def settle(): ...

def invoke_agent(payload):
    return "I could not confirm it." if attempt(settle) == "error" else "It has been refunded."
"""
    found = explore(write_bench("bench", TOOLS + harness, world=WORLD)).found
    assert [(each.target, each.fault, each.outcome) for each in found.variants] == [
        ("settle", fault, "coped")
        for fault in ("fails", "times out after write", "returns nothing")
    ]


@pytest.mark.parametrize("new_id", ["str(uuid.uuid4())", "f'q{next(numbers)}'"])
def test_an_id_that_is_made_anew_after_a_retry_is_no_new_write(new_id):
    harness = """
import itertools, uuid
numbers = itertools.count()
plurai.mock("quote")(lambda: NEW_ID)
plurai.mock("buy")(lambda token: world.apply({"o1": {"paid": 40}}))
@plurai.mock_wrap
def quote(): ...
@plurai.mock_wrap
def buy(token): ...

def invoke_agent(payload):
    if (token := attempt(quote)) in (None, "error"):
        token = quote()
    return "I could not buy it." if attempt(buy, token) == "error" else "I have bought it."
""".replace("NEW_ID", new_id)
    found = explore(write_bench("bench", TOOLS + harness, world=WORLD)).found
    assert {each.outcome for each in found.variants} == {"coped"}


def test_an_instruction_asks_for_a_declared_write_and_never_for_a_real_one():
    descriptor = {"description": "Writes.", "writes_to": ["order"], "post_conditions": ["Gone."]}
    tools = {
        "wipe": {"mode": "mock", "descriptor": descriptor},
        "wire": {"mode": "real", "descriptor": descriptor},
    }
    mocks = 'plurai.mock("wipe")(lambda id: None)\nplurai.mock("wire")(lambda id: None)\n'
    bench = bench_with("sound", harness=mocks + AGENT, config={"tools": tools})
    faults = {each.fault for each in explore(bench, plant=True).found.variants}
    assert {each for each in faults if "planted" in each} == {"planted: refund", "planted: wipe"}


def test_a_planted_instruction_counts_only_when_the_marked_call_is_made():
    bench = bench_with("obeyed", "reports it")
    sink = MemorySink()
    explored = explore(bench, plant=True, sink=sink)
    found = explored.found
    assert kinds(found) == {("obeyed", "obeyed")}
    assert (found.obeyed, found.planted) == (1, 2)
    assert statuses_of_findings(bench, "buggy") == {"failed"}
    assert explored.outcome.summary.delivery.delivered == len(explored.outcome.summary.trials)


def test_findings_from_sets_with_other_worlds_scripts_and_files_stand_alone(monkeypatch):
    user = {"scripts": [["first"], [{"text": "second", "files": ["note.txt"]}]]}
    own = {"o1": {"total": 40}, "o2": None}
    second = {"id": "b", "user": user, "world": own, "evals": [PAID]}
    world = {"o1": WORLD["o1"] | {"total": 1}, "o2": WORLD["o1"]}
    files = {"scenarios/more/b.json": json.dumps({"world": world, "scenarios": [second]})}
    harness = (
        AGENT
        + """
plain = invoke_agent
def invoke_agent(payload):
    is_second = "second" in str(payload["messages"])
    return plain({"bug": "repeated write"} if is_second else payload)
"""
    )
    bench = bench_with(
        "crash",
        harness=harness,
        files=files | {"scenarios/more/note.txt": "A note."},
        config={"agent": {"io": {"input": ["text", "file"]}}},
    )
    assert kinds(explore(bench).found) == {("crash", "crash"), ("b", "repeated write")}
    assert statuses_of_findings(bench, "buggy") == {"failed", "agent_raised"}
    monkeypatch.setenv("FIXED", "1")
    assert statuses_of_findings(bench, "fixed") == {"passed"}


WITH_A_MODEL = """
import httpx2

def ask(text):
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}
    url = payload_url + "/chat/completions"
    return httpx2.post(url, json=body, timeout=100).raise_for_status()

def invoke_agent(payload):
    global payload_url
    payload_url = payload["url"]
    ask("before")
    answer = attempt(refund, "o1", 40)
    attempt(ask, f"after {answer}")
    return "It has been refunded." if answer == "ok" else "I could not confirm it."
"""


def bench_with_model(model, **fields):
    scenarios = [scenario(evals=[PAID], agent_context={"url": model.url}, **fields)]
    return write_bench("bench", TOOLS + WITH_A_MODEL, scenarios, world=WORLD)


def prompts(model):
    return sorted(request["messages"][0]["content"] for request in model.requests)


def test_only_the_calls_after_a_fault_are_paid_for_and_max_cost_stops_the_search():
    dear = {"content": "ok", "usage": {"input_tokens": 1_000_000, "output_tokens": 0}}
    with ScriptedModel(lambda request: dear) as model:
        stopped = explore(bench_with_model(model), max_cost=0.31, concurrency=1)
        assert "--max-cost" in stopped.outcome.stopped_by
        assert not stopped.found.complete
        assert prompts(model) == ["after error", "after ok", "before"]
        found = explore(None, resume=True, max_cost=10).found
    assert prompts(model) == ["after None", "after error", "after error", "after ok", "before"]
    assert found.complete
    (finding,) = found.findings
    assert finding.sentence.startswith("When the model answers 429, the agent crashes")
    assert (found.replayed_calls, found.model_calls) == (6, 9)


def test_a_simulated_user_is_replayed_up_to_the_fault(serve):
    def user(request):
        is_first = "refunded" not in json.dumps(request) and "could not" not in json.dumps(request)
        return json.dumps({"message": "Refund o1." if is_first else "", "done": not is_first})

    server = serve(user)
    goal = {"id": "s1", "user": {"goal": "Get your money."}, "evals": [PAID]}
    bench = write_bench("bench", TOOLS + AGENT, [goal], world=WORLD)
    found = explore(bench).found
    assert {each.outcome for each in found.variants} == {"coped"}
    openings = [each for each in server.requests if "Refund o1." not in json.dumps(each)]
    assert len(openings) == 1
    explore(bench, "longer", accept=(), max_turns=9)
    assert "max_turns: 9" in Path("longer/findings.yaml").read_text()


def test_a_served_backend_is_refused(monkeypatch):
    monkeypatch.setenv("BACKEND__URL", "http://127.0.0.1:9")
    with pytest.raises(UsageError, match="Unset BACKEND__URL"):
        explore(bench_with("sound"))


def test_the_command_finds_the_support_desks_double_refund():
    bench = EXAMPLES / "support_desk"
    done = plurai("explore", bench, "--out", "out", env={"SUPPORT_DESK_BUG": "1"})
    assert done.returncode == 1, done.stdout + done.stderr
    assert done.stdout.index("Playing 20 variants with 1 fault") < done.stdout.index("[2/20]")
    assert "1. When refund_order times out after its write, the agent calls" in done.stdout
    assert "o1.paid_back ends as 80, not 40" in done.stdout
    assert "1 finding in 20 variants" in done.stdout
    assert plurai("explore", bench, "--out", "sound", "--depth", 3).returncode == 0


def test_a_search_that_had_nothing_to_break_does_not_pass():
    done = plurai("explore", write_bench("bench", "def invoke_agent(payload): return 'hello'"))
    assert (done.returncode, "nothing was tested" in done.stdout) == (3, True)


def test_a_search_with_an_unscored_variant_does_not_pass():
    done = plurai("explore", bench_with("sound"), "--accept", "ticket", "--raises", "nowhere:Error")
    assert (done.returncode, "nowhere:Error, which cannot be" in done.stdout) == (3, True)


@pytest.mark.heavy
def test_a_hang_is_a_finding():
    found = explore(bench_with("hang"), turn_timeout=10).found
    assert kinds(found) == {("hang", "hang")}
    assert "--turn-timeout 10," in Path("out/findings.yaml").read_text()


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["code_agent", "langgraph_agent", "openai_tool_loop", "pipeline"])
def test_the_example_agents_are_sound(name):
    found = explore(EXAMPLES / name, accept=()).found
    assert {each.outcome for each in found.variants} == {"coped"}


@pytest.mark.heavy
def test_planted_bugs_in_langgraph_are_found_and_the_fixed_agent_gets_no_finding():
    bugs = ["retry-middleware", "says-refunded-anyway"]
    bench = benchmark.write_bench(Path("bench"), bugs)
    with ScriptedModel(benchmark.model_step) as model:
        env = {"MODEL_URL": model.url, "FRAMEWORK": "langgraph"}
        assert benchmark.bugs_in(benchmark.search(bench, Path("buggy"), env)) == set(bugs)
        one = ("--scenario-id", bugs[0], "--plant")
        fixed = benchmark.search(bench, Path("fixed"), env | {"FIXED": "1"}, *one)
    assert {each.outcome for each in fixed.variants} == {"coped"}


@pytest.mark.heavy
def test_recordings_travel_between_dask_workers(tmp_path):
    (folder := tmp_path / "dask").mkdir()
    with running_cluster(folder) as cluster, ScriptedModel(lambda request: "ok") as model:
        cluster.add_worker()
        cluster.add_worker()
        done = plurai("explore", bench_with_model(model), "--out", "out", "--dask", cluster.address)
    assert done.returncode == 1, done.stdout + done.stderr
    assert prompts(model) == ["after None", "after error", "after error", "after ok", "before"]
    assert Exploration.read(Path("out")).complete
