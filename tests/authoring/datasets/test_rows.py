"""Rows as people write them on a platform, and what a pull makes of each."""

import re
from pathlib import Path

import pytest

from plurai_observability.authoring.datasets import pulling
from plurai_observability.authoring.datasets.rows import scenario_of
from plurai_observability.authoring.set_file import NewSet
from plurai_observability.bridge.trace.reading import DatasetRow
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.files.loading import load_bench
from plurai_observability.util.errors import UsageError
from tests.authoring.traces.recordings import SYSTEM, assistant, calling, user
from tests.support.benches import scenario, write_bench

ASKS = {"user": {"script": ["Where is o1?"]}}


def read(given, expected=None, shape=None):
    return scenario_of(DatasetRow("r", given, expected), shape)


@pytest.fixture
def pull(monkeypatch):
    def pull(rows, out="b/scenarios/orders.yaml"):
        monkeypatch.setattr(pulling, "_read", lambda name, settings: (rows, None))
        return pulling.pull_dataset("orders", NewSet(Path(out)), Settings())

    return pull


def own_row(row_id, written, set_id="main"):
    given = {key: value for key, value in written.items() if key not in ("id", "evals")}
    expected = {"evals": written["evals"]}
    return DatasetRow(row_id, given, expected, scenario_id=written["id"], set_id=set_id)


@pytest.mark.parametrize(
    ("given", "more"),
    [
        ("Where is o1?", {}),
        ('{"question": "Where is o1?"}', {}),
        ({"Frage": "Where is o1?"}, {}),
        ({"input": ["Where is o1?"]}, {}),
        ({"messages": [SYSTEM, user("Where is o1?")]}, {}),
        (ASKS, {}),
        ({"question": "Where is o1?", "plan": "gold"}, {"agent_context": {"plan": "gold"}}),
        (
            [user("Hi."), assistant("Hello."), user("Where is o1?")],
            {"resume_seed": [user("Hi."), assistant("Hello.")]},
        ),
    ],
)
def test_the_input_is_what_the_user_says(given, more):
    assert read(given) == ASKS | more


def test_a_pipelines_row_keeps_its_fields():
    made = read({"text": "Late again."}, {"label": "complaint"}, "pipeline")
    assert made["inputs"] == {"text": "Late again."}
    assert made["evals"][0]["output"] == {"label": "complaint"}
    assert read({"width": 2, "height": 3}) == {"inputs": {"width": 2, "height": 3}}


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("No.", "no, it is not", "I do not know"),
        ({"answer": 4}, "It is 4.", "It is 4.5, or 0.4"),
        (assistant("$5 (net)"), "That is $5  (net).", "That is 5 net"),
    ],
)
def test_a_short_answer_must_be_in_the_reply_as_whole_words(expected, right, wrong):
    (check,) = read("Well?", expected)["evals"]
    assert re.search(check["reply_matches"], right) and not re.search(check["reply_matches"], wrong)


def test_a_long_answer_goes_to_a_judge_and_a_call_is_checked():
    (check,) = read("Well?", {"answer": "It left our store on Monday."})["evals"]
    assert check["judge"].endswith("\nIt left our store on Monday.")
    (check,) = read("Well?", calling("refund", order="o1"))["evals"]
    assert (check["tool_called"], check["args"]) == ("refund", {"order": "o1"})


def test_a_bench_gets_only_what_is_new_or_edited_with_its_sets_world(pull):
    kept, edited = scenario("kept"), scenario("edited")
    files = {"world.json": '{"o1": {"_entity_type": "order"}}'}
    write_bench("b", "", [kept, edited], world="../world.json", files=files)
    rows = [
        own_row("r1", kept),
        own_row("r2", edited | ASKS),
        own_row("r3", kept | ASKS),
        DatasetRow("r4", "Any mugs?", "Five"),
    ]
    pulled = pull(rows, "b/scenarios/more/new.yaml")
    assert pulled[1].notes == ["it differs from 'edited' in main.json. Keep one of the two"]
    made = load_bench(Path("b")).sets["more/new"]
    assert made.world == {"o1": {"_entity_type": "order"}}
    assert {each["id"]: each["source"]["row"] for each in made.scenarios.values()} == {
        "edited-2": "r2",
        "kept-2": "r3",
        "any-mugs-r4": "r4",
    }
    assert all(row.is_in_bench for row in pull(rows, "b/scenarios/again.yaml"))
    assert not Path("b/scenarios/again.yaml").exists()


def test_a_row_that_would_break_the_bench_is_named_and_left_out(pull):
    bad = [
        DatasetRow("empty", {}, "Five"),
        own_row("typo", scenario(usr=1)),
        own_row("pattern", scenario("s2", evals=[{"name": "e", "reply_matches": "("}])),
    ]
    with pytest.raises(UsageError, match=r"(?s)row empty: its input.*row typo: usr.*row pattern: "):
        pull(bad)
    pulled = pull([*bad, DatasetRow("good", "Hi. My key is sk-" + "a1" * 12, None)])
    assert [len(row.notes) for row in pulled] == [1] * 4
    (made,) = load_bench(Path("b")).sets["orders"].scenarios.values()
    assert made["user"] == {"script": ["Hi. My key is [redacted]"]}


def test_a_synced_row_whose_input_was_replaced_is_read_like_any_other():
    for given in ("Where is o1?", {"question": "Where is o1?"}):
        assert scenario_of(DatasetRow("r", given, None, scenario_id="s"), None) == ASKS


def test_an_expected_number_is_not_found_in_its_negative():
    pattern = read("7 less 2?", "5")["evals"][0]["reply_matches"]
    found = [bool(re.search(pattern, reply)) for reply in ("It is 5.", "3-5", "It is -5.", "-5")]
    assert found == [True, True, False, False]


def test_a_row_can_name_only_the_files_and_the_code_that_the_bench_already_does(pull):
    def handing(name):
        return {"user": {"script": [{"files": [name]}]}}

    def calling_eval(name):
        return {"evals": [{"name": "e", "python": name}]}

    def raising(name):
        return {"inject": [{"tool": "get", "raises": name, "error": "down"}]}

    files = {
        "plurai.config.yaml": "agent: {io: {input: [text, file]}}",
        "checks.py": "from os import system\ndef fine(trial): return True",
        "other.py": "open('imported', 'w')",
        "bill.txt": "40",
        "credentials.json": "{}",
        "people.csv": "name\nAda",
    }
    known = [handing("../bill.txt"), calling_eval("checks:fine"), raising("shop:Closed")]
    write_bench("b", "", [scenario(f"k{n}") | each for n, each in enumerate(known)], files=files)
    allowed = [*known, raising("TimeoutError")]
    refused = [
        *map(handing, ("../credentials.json", "../simulate.py", "../bill.txt\0")),
        {"user": {"goal": "Pay.", "files": ["../credentials.json"]}},
        *map(calling_eval, ("checks:system", "other:f", "os:system")),
        *map(raising, ("os:system", "exec", "builtins:eval")),
        {"cases": "../people.csv", "user": {"script": ["{{name}}"]}},
        {"cases": [{"f": "../credentials.json"}]} | handing("{{f}}"),
    ]
    rows = [own_row(f"r{n}", scenario(f"s{n}") | each) for n, each in enumerate(allowed + refused)]
    pulled = pull(rows)
    assert [bool(row.scenario) for row in pulled] == [True] * len(allowed) + [False] * len(refused)
    assert all("by hand" in row.notes[0] for row in pulled[len(allowed) :])
    assert len(load_bench(Path("b")).sets["orders"].scenarios) == len(allowed)
    assert not Path("imported").exists()
    # A set that is written outside a bench may be moved into one.
    assert [row.row_id for row in pull(rows, "loose.yaml") if row.scenario] == ["r3"]
