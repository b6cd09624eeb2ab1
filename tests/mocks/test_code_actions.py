"""Code that an agent runs reaches the mocks. Each scenario's one turn is a script to run."""

import json
import os
import textwrap

import pytest

from plurai_observability.simulation.files.config import load_config
from plurai_observability.util.errors import UsageError
from tests.support import EXAMPLES
from tests.support.benches import run_bench, scenario, write_bench
from tests.support.model_server import ModelServer

HARNESS = """
import json, os, subprocess, sys
import plurai

at_import = plurai.code_action_env()
earlier = []

@plurai.mock("refund")
def refund(charge, amount=None):
    if charge == "bad":
        raise plurai.MockToolError("card declined")
    plurai.world_state.apply({"c1": {"refunded": amount}})
    return {"id": "r1", "lines": [{"amount": amount}]}

for name in ("list_cards", "fetch", "upload"):
    plurai.mock(name)(lambda **given: given)

@plurai.mock("lookup")
def lookup():
    raise plurai.MockToolError("not found")

@plurai.mock("broken")
def broken():
    return 1 / 0

@plurai.mock("pay")
def pay(argv):
    if argv == ["fail"]:
        raise plurai.MockToolError("no such account")
    if argv == ["differ"]:
        return {"stdout": "a", "stderr": "b", "exit_code": 3}
    return {"ok": True} if argv == ["json"] else "|".join(argv)

@plurai.mock("load")
def load(stdin, cwd):
    return f"{stdin.upper()} in {os.path.basename(cwd)}"

def invoke_agent(payload):
    earlier.append(plurai.code_action_env())
    env = {"now": earlier[-1], "first": earlier[0], "import": at_import}[payload.get("env", "now")]
    program = ["bash"] if payload.get("shell") else [sys.executable]
    command = [*program, "-c", payload["messages"][0]["content"]]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    return json.dumps([done.returncode, done.stdout, done.stderr])
"""
TOOLS = {
    "refund": {"code": {"python": "acme.refunds.create"}},
    "list_cards": {"code": {"python": "acme.Client.cards.list"}},
    "fetch": {"code": {"python": "acme.aio.fetch", "awaited": True}},
    "lookup": {"code": {"python": "acme.lookup"}, "error_channel": "returns"},
    "broken": {"code": {"python": "acme.broken"}},
    "unanswered": {"code": {"python": "absent.unanswered"}},
    "upload": {"code": {"python": "cloud.storage.upload"}},
    "pay": {"code": {"command": "pay"}},
    "load": {"code": {"command": "load"}},
    "plain": {"code": {"command": "plain"}, "mode": "real"},
}
INSTALLED = {
    "acme/__init__.py": "open(__file__ + '.ran', 'w')",
    "cloud/storage/__init__.py": "open(__file__ + '.ran', 'w')",
    "cloud/formats.py": "NAME = 'real'",
    "pay": "#!/bin/sh\ntouch $0.ran",
    "plain": "#!/bin/sh\necho real",
}
PYTHON = {
    "function": """
        from acme.refunds import create
        made = create("c1", amount=5)
        print(made.id, made["lines"][0].amount)
    """,
    "nested": """
        import subprocess, sys
        inner = "import acme; print(acme.refunds.create('c1', 7).id)"
        subprocess.run(["sh", "-c", '"$0" -c "$1"', sys.executable, inner], cwd="/")
    """,
    "pool": """
        import acme, multiprocessing
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.map(acme.refunds.create, ["c1"])[0].id)
    """,
    "client": """
        import acme, dataclasses, datetime, decimal
        acme.api_key = "test"
        Owner = dataclasses.make_dataclass("Owner", ["name"])
        def cards(client: acme.Client | None):
            return client.cards.list(
                since=datetime.date(2026, 1, 2), least=decimal.Decimal("1.5"), owner=Owner("Zoë"),
                kinds={"visa"}, currency=acme.Currency.EUR,
            )
        with acme.Client(api_key="test") as client:
            print(cards(client).since)
    """,
    "awaited": """
        import acme.aio, asyncio
        print(asyncio.run(acme.aio.fetch(page=2)))
    """,
    "failures": """
        import acme
        from acme.errors import CardError
        for arguments in (["bad"], [], ["c1", 1, 2]):
            try:
                acme.refunds.create(*arguments)
            except CardError as error:
                print(error)
        print(acme.lookup())
    """,
    "shapes": """
        import acme, datetime, json
        page = acme.Client().cards.list(items=[{"n": 1}], by={datetime.date(2026, 1, 2): 3})
        print(page.items[0].n, len(page.items()), json.dumps(page))
        try:
            acme.refunds.create("bad")
        except acme.errors.Declined as error:
            print(error)
    """,
    "no-member": "import cloud; cloud.delete_all()",
    "namespace": """
        from cloud import formats, storage
        print(formats.NAME, storage.upload(name="a"))
    """,
    "guarded": "import sitecustomize; print(sitecustomize.LOG_VARIABLE)",
    "uncovered": """
        import acme
        try:
            acme.charges.delete("c1")
        except Exception:
            pass
    """,
    "broken": "import acme; acme.broken()",
    "full-path": "import os, subprocess; subprocess.run([os.environ['SITE'] + '/pay'])",
    "own-path": "import os, subprocess; subprocess.run('pay', env={'PATH': os.environ['SITE']})",
    "unanswered": "import absent; absent.unanswered()",
}
SHELL = {
    "command": """pay 'a b' '' '$HOME;é' --help; pay json; plain""",
    "fail": "pay fail",
    "shell-path": 'cd /; if true; then A=1 timeout 5 "$SITE/pay" x; fi',
    "substituted": 'echo "paid: $(/bin/pay x)"',
    "script-path": "echo '$SITE/pay by path' | bash",
    "mentioned": "echo 'a; /bin/pay' # /bin/pay\n$(command -v pay) found",
    "differ": "pay differ",
    "stdin": "cd /usr; printf rows | load",
    "unread": "printf 'a\\nb\\n' | while read line; do pay $line; done",
    "login": "PATH=/usr/bin:/bin bash --noprofile -lc 'pay again'",
}
WORLD = {"c1": {"_entity_type": "charge", "refunded": 0}}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code actions")
    # Bash cannot redirect a path that has a space.
    site = tmp_path_factory.mktemp("site")
    for name, text in INSTALLED.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
        (site / name).chmod(0o755)
    scenarios = [scenario(name, [textwrap.dedent(code)]) for name, code in PYTHON.items()]
    scenarios += [scenario(n, [code], agent_context={"shell": True}) for n, code in SHELL.items()]
    late = [PYTHON["function"].replace("\n        ", "\n")]
    scenarios += [scenario(env, late, agent_context={"env": env}) for env in ("first", "import")]
    injected = [{"tool": "pay", "error": "timed out"}]
    scenarios += [scenario("injected", ["pay x"], agent_context={"shell": True}, inject=injected)]
    bench = write_bench(folder / "bench", HARNESS, scenarios, config={"tools": TOOLS}, world=WORLD)
    env = {name: f"{os.environ[name]}{os.pathsep}{site}" for name in ("PATH", "PYTHONPATH")}
    env["SITE"] = str(site)
    run = run_bench(bench, "--concurrency", "2", out=folder / "out", env=env)
    assert not list(site.rglob("*.ran")), "the real package or program ran"
    return run


pytestmark = pytest.mark.xdist_group("code actions")


def outcome(run, name):
    (turn,) = run.transcript(name)["turns"]
    return tuple(json.loads(turn["reply"]))


def calls(run, name):
    (turn,) = run.transcript(name)["turns"]
    return [(call["tool"], call["args"], call["status"]) for call in turn["tool_calls"]]


@pytest.mark.parametrize("name", ["function", "import"])
def test_a_function_reaches_its_mock_and_the_world(played, name):
    assert outcome(played, name) == (0, "r1 5\n", "")
    assert calls(played, name) == [("refund", {"charge": "c1", "amount": 5}, "ok")]
    assert played.transcript(name)["world_changes"] == {"c1": {"refunded": 5}}


@pytest.mark.parametrize("name", ["nested", "pool"])
def test_processes_that_the_code_starts_are_covered(played, name):
    assert outcome(played, name) == (0, "r1\n", "")
    assert [call[0] for call in calls(played, name)] == ["refund"]


def test_a_client_is_built_and_its_arguments_become_data(played):
    assert outcome(played, "client") == (0, "2026-01-02\n", "")
    args = {"since": "2026-01-02", "least": "1.5", "owner": {"name": "Zoë"}, "kinds": ["visa"]}
    assert calls(played, "client") == [
        ("list_cards", args | {"currency": "acme.Currency.EUR"}, "ok")
    ]


def test_an_async_function_is_awaited(played):
    assert outcome(played, "awaited") == (0, "{'page': 2}\n", "")


def test_failures_reach_the_code_and_leave_the_trial_valid(played):
    assert outcome(played, "failures")[1].splitlines() == [
        "card declined",
        "Invalid arguments for refund: missing charge.",
        "Invalid arguments for refund: unexpected arg3.",
        "{'error': 'not found'}",
    ]
    assert played.statuses["failures"] == "passed"


def test_code_that_suits_a_real_sdk_does_not_trip_on_the_stand_in(played):
    printed = '1 2 {"items": [{"n": 1}], "by": {"2026-01-02": 3}}\ncard declined\n'
    assert outcome(played, "shapes") == (0, printed, "")


def test_other_members_of_a_namespace_package_stay_real(played):
    assert outcome(played, "namespace") == (0, "real {'name': 'a'}\n", "")


def test_an_existing_sitecustomize_still_runs(played):
    assert outcome(played, "guarded") == (0, "PLURAI_TEST_CONNECTION_LOG\n", "")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("uncovered", "called acme.charges.delete, which no mock covers"),
        ("no-member", "called cloud.delete_all, which no mock covers"),
        ("full-path", "Start it by its name alone"),
        ("shell-path", "Start it by its name alone"),
        ("substituted", "Start it by its name alone"),
        ("own-path", "Add plurai.code_action_env()"),
        ("broken", "ZeroDivisionError"),
        ("unanswered", "nothing answers it"),
    ],
)
def test_a_call_that_no_mock_answers_is_the_harnesss_fault(played, name, cause):
    (fault,) = played.transcript(name)["faults"]
    assert (played.statuses[name], fault["owner"]) == ("not_valid", "harness")
    assert cause in fault["message"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("command", (0, 'a b||$HOME;é|--help\n{"ok": true}\nreal\n', "")),
        ("fail", (1, "", "no such account\n")),
        ("injected", (1, "", "timed out\n")),
        ("differ", (3, "a\n", "b\n")),
        ("stdin", (0, "ROWS in usr\n", "")),
        ("unread", (0, "a\nb\n", "")),
        ("script-path", (0, "by|path\n", "")),
        ("mentioned", (0, "a; /bin/pay\nfound\n", "")),
        ("login", (0, "again\n", "")),
    ],
)
def test_a_command_prints_and_exits_as_a_program_does(played, name, expected):
    assert outcome(played, name) == expected


def test_a_command_is_recorded_with_its_arguments_and_input(played):
    assert calls(played, "fail") == [("pay", {"argv": ["fail"]}, "error")]
    assert calls(played, "stdin") == [("load", {"argv": [], "stdin": "rows"}, "ok")]


def test_code_left_from_one_trial_cannot_write_to_the_next():
    script = ["import acme; acme.refunds.create('c1', 9)"]
    envs = {"s1": "now", "s2": "first", "s3": "import"}
    scenarios = [scenario(id, script, agent_context={"env": env}) for id, env in envs.items()]
    bench = write_bench("bench", HARNESS, scenarios, config={"tools": TOOLS}, world=WORLD)
    run = run_bench(bench, "--isolation", "reuse", "--concurrency", "1")
    changed = {"c1": {"refunded": 9}}
    assert [run.transcript(id)["world_changes"] for id in envs] == [changed, {}, changed]


def test_a_bench_with_no_code_tools_needs_no_variables():
    from plurai import code_action_env

    assert code_action_env() == {}


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ("a: {code: {}}", "give either python"),
        ("a: {code: {python: x.y, command: z}}", "give either python"),
        ("a: {code: {python: 'acme:create'}}", "with dots alone"),
        ("a: {code: {python: os.system}}", "os is part of Python"),
        ("a: {code: {command: gh pr create}}", "Give the name alone"),
        ("a: {code: {command: ../gh}}", "Give the name alone"),
        ("a: {code: {command: gh, awaited: true}}", "awaited is for a Python function"),
        ("a: {code: {command: gh}, mode: observe}", "cannot be observed"),
        ("a: {code: {command: gh}}, b: {code: {command: gh}}", "the tool a already has gh"),
        ("a: {code: {python: x.f}}, b: {code: {python: x.g}, mode: real}", "replaces all of x"),
        ("a: {code: {pyton: x.f}}", "python"),
    ],
)
def test_a_wrong_code_block_is_refused_with_its_remedy(tmp_path, tools, message):
    (tmp_path / "plurai.config.yaml").write_text(f"tools: {{{tools}}}")
    with pytest.raises(UsageError, match=message):
        load_config(tmp_path)


def test_the_example_is_scored_on_the_world_that_its_snippets_leave():
    run = run_bench(EXAMPLES / "code_agent", "--concurrency", "2")
    assert (run.code, run.summary["counts"]["passed"]) == (0, 3), run.output
    assert "Warning" not in run.output
    assert calls(run, "refund") == [
        ("get_charge", {"charge_id": "ch_1"}, "ok"),
        ("refund", {"charge_id": "ch_1"}, "ok"),
        ("ledger", {"argv": ["add", "ch_1", "40"]}, "ok"),
    ]


def test_the_example_fails_a_model_that_forgets_the_ledger():
    with ModelServer(
        ["```python\nimport acme_pay\nacme_pay.refunds.create('ch_1')\n```", "Ok."]
    ) as s:
        model = {"EXAMPLE_MODEL": "small", "OPENAI_BASE_URL": s.url, "OPENAI_API_KEY": "test"}
        run = run_bench(EXAMPLES / "code_agent", "--scenario-id", "refund", env=model)
    assert run.statuses == {"refund": "failed"}
    assert run.transcript("refund")["world_changes"] == {"ch_1": {"status": "refunded"}}
