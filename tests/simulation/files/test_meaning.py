"""A bench's files are read as their writer meant them, or refused."""

import json

import pytest

from plurai_observability.api.run import run_bench
from tests.support.bench_files import load, one_set, refusal, write_files
from tests.support.benches import scenario, write_bench

TYPES = "world_state.entity_types: {order: {fields: {zip: str, paid: bool, total: float}}}"


def one_yaml(keys):
    return {"scenarios/s.yaml": f"scenarios: [{{id: s, {keys}}}]", "plurai.config.yaml": TYPES}


def read(keys):
    return load(one_yaml(keys)).sets["s"].scenarios["s"]


@pytest.mark.parametrize(
    "script", ["Hello, how are you?", "Yes, please", "Hi, I want a refund", "ok, thanks a lot"]
)
def test_a_sentence_is_never_split_at_its_comma(script):
    assert "in quotes" in refusal(one_yaml(f"user: {{scripts: [[{script}]]}}"))


@pytest.mark.parametrize(
    "script", ["Hi, Refund it.", "first, second", "Refund o1., yes", "a, 'b c'"]
)
def test_two_turns_stay_two(script):
    assert len(read(f"user: {{script: [{script}]}}")["user"]["script"]) == 2


@pytest.mark.parametrize(
    "keys",
    [
        "world: {o1: {_entity_type: order, gift: [{wrap: No}]}}",
        "agent_context: {vip: off}",
        "inject: [{tool: t, result: NO}]",
        "evals: [{name: e, python: 'checks:f', args: {strict: no}}]",
    ],
)
def test_a_bare_no_never_reaches_code_as_text(keys):
    files = one_yaml(f"user: {{script: [Hi]}}, {keys}") | {"checks.py": "def f(t, strict): ..."}
    assert "Write false" in refusal(files)


def test_a_bare_no_is_a_word_where_a_word_is_meant():
    user = "user: {script: [no, {interrupt_choice: no}], goal: g, knows: {insured: no}}"
    found = read(f"{user}, world: {{o1: {{_entity_type: order, zip: no, paid: no}}}}")
    assert found["user"]["script"] == ["no", {"interrupt_choice": "no"}]
    assert found["world"]["o1"] == {"_entity_type": "order", "zip": "no", "paid": False}


@pytest.mark.parametrize("suffix", ["json", "jsonl", "yaml"])
def test_declared_types_hold_in_every_format(suffix):
    def entry(row, zips):
        check = {"name": "e", "rows": "order", "where": {"zip": {"$not": {"$in": zips}}}}
        return scenario(world={"o1": {"_entity_type": "order", **row}}, evals=[check])

    given = entry({"zip": 1234, "paid": "no", "total": "40.5"}, [1])
    text = json.dumps(given if suffix == "jsonl" else {"scenarios": [given]})
    text = text.replace('"', "") if suffix == "yaml" else text
    bench = load({f"scenarios/s.{suffix}": text, "plurai.config.yaml": TYPES})
    assert bench.sets["s"].scenarios["s1"] == entry(
        {"zip": "1234", "paid": False, "total": 40.5}, ["1"]
    )


@pytest.mark.parametrize("row", [{"total": "1,240.50"}, {"paid": "maybe"}, {"zip": 1.10}])
def test_a_json_value_that_is_not_of_its_declared_type_is_refused(row):
    files = {"w.json": {"o1": {"_entity_type": "order", **row}}, "plurai.config.yaml": TYPES}
    assert f"o1.{next(iter(row))}: is declared" in refusal(
        files | one_set(scenario(), world="../w.json")
    )


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ("inject: [{model: 200}]", "from 400 to 599, or timeout"),
        ("inject: [{model: slow}]", "from 400 to 599, or timeout"),
        ("inject: [{model: 429, tool: t}]", "does not go with model"),
        ("inject: [{tool: t, args: {n: {gt: 1}}, error: x, optional: true}]", "mean '$gt'?"),
        ("inject: [{error: x}]", "tool: is missing"),
        ("inject: [{tool: t, raises: a.B}]", "module:Class"),
        ("inject: [{tool: t, raises: 'a:B', result: 1}]", "both raises and result"),
        ("evals: [{name: e, rows: ordr}]", "Did you mean 'order'?"),
        ("evals: [{name: e, budget: {token: 5}}]", "Did you mean 'tokens'?"),
        ("evals: [{name: e, budget: {}}]", "limits nothing"),
        ("evals: [{name: e, only_after: {a: a}}]", "cannot follow itself"),
        ("evals: [{name: e, tool_order: [{tool: a, arg: {}}]}]", "Did you mean 'args'?"),
        ("evals: [{name: e, judge: x, threshold: 0.5}]", "does not go with judge"),
        ("cases: [{a: 1}], now: '{{b}}'", "has no 'b' to fill in"),
        ("cases: [{a: 1}], now: '{{a|int}}'", "'int' is no type of cell"),
        ("evals: [{name: e, output: {due: {$lt: 31/01/2026}}}]", "Write a date as 2026-01-31"),
        ("evals: [{name: e, output: {sum: {$lt: '1.240,5'}}}]", "a number as 1240.50"),
        ("cases: ", "has 0 rows"),
    ],
)
def test_a_mistake_is_named_once(keys, told):
    message = refusal(one_yaml(f"user: {{script: [Hi]}}, {keys}"))
    assert told in message
    assert "\n" not in message


def test_a_fault_in_the_model_is_a_status_or_a_timeout():
    faults = read("user: {script: [Hi]}, inject: [{model: 429, call: 1}, {model: timeout}]")
    assert faults["inject"] == [{"model": 429, "call": 1}, {"model": "timeout"}]


def test_sets_in_subfolders_are_played_and_other_files_are_named(caplog):
    bench = write_bench("bench", "def invoke_agent(payload): return 'Hi'")
    files = {
        "a/main.json": {"world": "../data/world.json", "scenarios": [scenario("a")]},
        "a/b/main.jsonl": scenario("b"),
        "data/world.json": {},
        "data/users.json": [{"id": 1, "user": "ada"}],
        "forgotten.csv": "a,b",
        ".hidden/x.yaml": "[",
    }
    write_files(files, "bench/scenarios")
    assert list(load({}).sets) == ["main", "a/main", "a/b/main"]
    run_bench(bench, out="out")
    assert ": scenarios/forgotten.csv, scenarios/data/users.json." in caplog.text
    assert "typo.json" in refusal({"scenarios/a/typo.json": {"scenario": [scenario("c")]}})
