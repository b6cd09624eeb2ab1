"""Each mistake is refused with its place and its remedy."""

import copy
import random
from pathlib import Path

import pytest

from plurai_observability.simulation.files.loading import load_bench
from plurai_observability.util.errors import UsageError
from tests.support.bench_files import load, one_set, refusal
from tests.support.benches import ANY_REPLY, scenario


def with_eval(**check):
    return scenario(evals=[{"name": "e", **check}])


def test_several_mistakes_come_at_once_each_with_file_line_scenario_and_field():
    text = """
        scenarios:
          - id: first
            user:
              scrpt: [hi]
          - id: second
            user: {script: [hi]}
            evals:
              - name: e
                reply_matches: (
    """
    lines = refusal({"scenarios/main.yaml": text}).splitlines()
    file = Path("bench/scenarios/main.yaml")
    assert lines[1] == (
        f"- {file}, line 4, scenario 'first', user.scrpt: unknown key. Did you mean 'script'?"
    )
    assert lines[2].startswith(
        f"- {file}, line 9, scenario 'second', evals[0].reply_matches: not a regular expression"
    )


def test_a_long_list_of_mistakes_is_capped():
    lines = refusal(one_set(*[scenario(f"s{n}", colour=1) for n in range(500)])).splitlines()
    assert len(lines) == 17
    assert lines[-1] == "These are the first 15; there are more."


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"user": {"script": ["hi"]}}, "scenario number 1, id: is missing"),
        ("hello", "scenario number 1: must be a map"),
        (scenario(7), "id: must be text, not 7. Put it in quotes."),
        (scenario(""), "id: is empty"),
        (scenario(tags="refund"), "tags: must be a list"),
        (scenario(now="March 1"), 'now: "March 1" is not a time'),
        ({"id": "a"}, "has no user"),
        (scenario(user={}), "user: says nothing"),
        (scenario(script=[]), "user.script: is empty"),
        (scenario(script=[1.5]), "user.script[0]: must be text, not 1.5"),
        (scenario(script=[{}]), "user.script[0]: is empty"),
        (scenario(script=[{"txt": "a"}]), "Did you mean 'text'?"),
        (scenario(user={"scripts": ["hi"]}), "user.scripts[0]: must be a list"),
        (scenario(user={"script": ["a"], "scripts": [["b"]]}), "both script and scripts"),
        (scenario(user={"script": ["a"], "persona": "rude"}), "Add goal"),
        (scenario(script=[{"files": ["a.pdf"]}]), "Add agent.io: {input: [text, file]}"),
        (scenario(script=[{"files": ["a.pdf"]}]), "a.pdf: no such file"),
        (scenario(script=[{"files": ["a\0"]}]), "no such file"),
        (scenario(script=[{"channel_inputs": {"cart": 1}}]), "Add it to agent.io.channels"),
        (scenario(inputs={}), "both user and inputs"),
        (scenario(world={"o1": {"total": 1}}), "world.o1: New entity 'o1' has no _entity_type"),
        (scenario(world={"o1": None}), "the set's world has none of that id"),
        (scenario(world={"o1": []}), "world.o1: must be a map"),
        (scenario(inject=[{"tool": "t"}]), "inject[0]: changes nothing"),
        (scenario(inject=[{"tool": "t", "error": "x", "result": 1}]), "both error and result"),
        (scenario(inject=[{"tool": "t", "error": "x", "call": 0}]), "greater than or equal to 1"),
        (scenario(inject=[{"tool": "t", "delay": 1, "when": "x"}]), "must be 'before' or 'after'"),
        (scenario(resume_seed=[{"role": "human", "content": "a"}]), "resume_seed[0].role: must"),
        (scenario(resume_seed=[{"role": "user", "contnet": "a"}]), "has no content"),
        (scenario(evals=[ANY_REPLY, ANY_REPLY]), "evals[1].name: two evals are named 'replied'"),
        (with_eval(name="turns", reply_contains="a"), "every trial has a score named 'turns'"),
        (with_eval(), "checks nothing"),
        (with_eval(reply_contain="a"), "Did you mean 'reply_contains'?"),
        (with_eval(reply_contains="a", tool_called="t"), "an eval of its own"),
        (with_eval(reply_contains=""), "reply_contains: is empty"),
        (with_eval(reply_matches="\bword"), "is a backspace"),
        (with_eval(world={}), "world: is empty"),
        (with_eval(tool_not_called="t", times=1), "times: does not go with tool_not_called"),
        (with_eval(tool_called="t", times=True), "times: must be a whole number"),
        ({"id": "p", "inputs": {}, "evals": [ANY_REPLY]}, "a pipeline has none"),
    ],
)
def test_a_mistake_in_a_scenario(entry, message):
    assert message in refusal(one_set(entry))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("main.yaml", "", "the set is empty"),
        ("main.yaml", "scenarios: []", "the set is empty"),
        ("main.json", " ", "the set is empty"),
        ("main.jsonl", "\n", "the set is empty"),
        ("main.yaml", "- id: a", "under the key 'scenarios'"),
        ("main.yaml", "senarios: [a]", "Did you mean 'scenarios'?"),
        ("main.yaml", "a: 1\nb: 2\na: 3", 'line 3: duplicate key "a", also on line 1'),
        ("main.yaml", "a: 1\n---\nb: 2", "line 3: a second document"),
        ("main.yaml", "a:\n  b:\xa0c", "line 2: holds a no-break space"),
        ("main.yaml", "a:\n\t- b", "line 2: not valid YAML"),
        ("main.json", '{"a": {"b": "{", "a": 1},\n"\\u0061": 2}', 'line 2: duplicate key "a"'),
        ("main.json", '{"a":\nNaN}', "line 2: NaN is not a number"),
        ("main.json", '{"a":\n-1e999}', "line 2: -1e999 is not a number"),
        ("main.json", '{"a":\n"\\ud83d"}', "line 2: a \\u escape gives half"),
        ("main.json", '{"a": 1,\n}', "no comments or trailing commas"),
        ("main.jsonl", '{"id": "a"}\n\n{"id":', "line 3: not valid JSON"),
        ("main.jsonl", '\n\n{"id": "a", "x": 1}', "line 3, scenario 'a', x: unknown key"),
        ("main.yaml.txt", "a: 1", "Rename it to main.yaml"),
        ("main.csv", "a,b", "has no scenario sets"),
    ],
)
def test_a_mistake_in_a_file(name, text, message):
    assert message in refusal({f"scenarios/{name}": text.encode()})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"scenarios/z.json": {"scenarios": [scenario()]}}, "id, already used in main.json"),
        ({"scenarios/main.yaml": {"scenarios": [scenario("b")]}}, "has the id 'main' too"),
        (one_set(scenario(), evals=[ANY_REPLY]), "two evals are named 'replied'"),
        (one_set(scenario(), world="shop.json"), "world: there is no file"),
        (one_set(scenario(), world={"o1": 3}), "world.o1: must be a map"),
        (one_set(scenario(), world="../w.json") | {"w.json": {"o1": {}}}, "w.json, o1: New entity"),
        (one_set(scenario(), world="w.json") | {"scenarios/w.json": "{"}, "w.json, line 1: not"),
        ({"evals/extra.yaml": "- name: e\n  tool_caled: t"}, "line 2, [0].tool_caled: unknown key"),
        ({"evals/extra.yaml": ""}, "extra.yaml, line 1: is empty"),
        ({"plurai.config.yaml": "shape: pipeline"}, "Give inputs instead"),
        (
            {"plurai.config.yaml": "shape: dialog"} | one_set({"id": "p", "inputs": {}}),
            "needs shape: pipeline",
        ),
        (
            {"plurai.config.yaml": "world_state: {entity_types: {order: }}"}
            | one_set(scenario(world={"u": {"_entity_type": "user"}})),
            "undeclared type 'user'",
        ),
    ],
)
def test_a_mistake_between_files(files, message):
    assert message in refusal(one_set(scenario()) | files)


@pytest.mark.parametrize(
    ("reference", "source", "message"),
    [
        ("checks.py:ok", "", "write checks:my_check"),
        ("other:ok", "", "other.py. Put the module in the bench folder"),
        ("checks:refunded", "def refund(trial): ...", "Did you mean 'refund'?"),
        ("checks:ok", "def ok(trial, limit): ...", "missing a required argument: 'limit'"),
        ("checks:ok", "def ok(:", "(checks.py, line 1)"),
        ("checks:ok", "import absent", "No module named 'absent' (checks.py, line 1)"),
        ("checks:ok", "raise SystemExit(3)", "SystemExit: 3"),
    ],
)
def test_a_python_eval_that_cannot_be_called(reference, source, message):
    assert message in refusal(one_set(with_eval(python=reference)) | {"checks.py": source})


def test_a_missing_folder_says_how_to_make_one():
    with pytest.raises(UsageError, match="plurai init"):
        load_bench(Path("absent"))


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_any_value_in_any_place_loads_or_is_refused_but_never_crashes(suffix):
    whole = {
        "world": {"o1": {"_entity_type": "order"}},
        "evals": [{"name": "w", "world": {"o1": {"a": 1}}}],
        "scenarios": [
            scenario(
                user={"scripts": [["a", {"text": "b", "files": [], "interrupt_choice": 1}]]},
                tags=["t"],
                world={"o1": {"a": 2}},
                inject=[{"tool": "t", "delay": 1}],
                resume_seed=[{"role": "user", "content": "a"}],
                evals=[{"name": "t", "tool_called": "t", "args": {}, "times": 1}],
            )
        ],
    }
    odd_values = [None, True, 0, 1.5, "", "x", [], [None], [[]], {}, {"str": {}}, {"text": [1]}]
    chance = random.Random(1)
    outcomes = set()
    for _ in range(150):
        data = holder = copy.deepcopy(whole)
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (holder[key] and isinstance(holder[key], dict | list)) or chance.random() < 0.2:
                break
            holder = holder[key]
        holder[key] = chance.choice(odd_values)
        try:
            load({f"scenarios/main.{suffix}": data})
            outcomes.add("loaded")
        except UsageError:
            outcomes.add("refused")
    assert outcomes == {"loaded", "refused"}
