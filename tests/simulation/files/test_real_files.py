"""Files as people type and save them give what was meant, or a message."""

import json
import subprocess
import sys

import pytest

from tests.support.bench_files import load, one_set, refusal, write_files
from tests.support.benches import scenario

SCENARIO = {"id": "café", "user": {"script": ["Où est ma commande ?\n😀\n"]}}
TEXTS = {
    "yaml": "scenarios:\n- id: café\n  user:\n    script:\n    - |\n"
    "      Où est ma commande ?\n      😀\n",
    "yml": json.dumps({"scenarios": [SCENARIO]}),
    "json": json.dumps({"scenarios": [SCENARIO]}, indent=2, ensure_ascii=False),
    "JSONL": json.dumps(SCENARIO, ensure_ascii=False) + "\n",
}
SAVED = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: f"\n\n{text}\n\n".encode(),
}
WORDS = ["no", "007", "1.50", "2026-03-01", "True", "null", "~", "1e3", "12:30", "0x1F", ".inf"]


def typed(body):
    lines = "".join(f"  {line}\n" for line in body.splitlines())
    return {"scenarios/main.yaml": f"scenarios:\n- id: s1\n{lines}"}


def context(value):
    return typed(f"user: {{script: [hi]}}\nagent_context:\n  value: {value}")


def only_scenario(files):
    (found,) = load(files).sets["main"].scenarios.values()
    return found


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("suffix", TEXTS)
def test_every_format_reads_the_same_however_it_was_saved(suffix, saved):
    assert only_scenario({f"scenarios/main.{suffix}": SAVED[saved](TEXTS[suffix])}) == SCENARIO


def test_a_legacy_encoding_is_named_with_its_line():
    message = refusal({"scenarios/main.yaml": "scenarios:\n- id: café\n".encode("cp1252")})
    assert "line 2: the text is not UTF-8. Save the file as UTF-8." in message


def test_a_line_separator_inside_text_does_not_end_a_json_line():
    entry = scenario(script=["a\u2028b"])
    assert only_scenario({"scenarios/main.jsonl": json.dumps(entry, ensure_ascii=False)}) == entry


@pytest.mark.parametrize("word", WORDS)
def test_unquoted_words_stay_as_typed_where_text_is_meant(word):
    text = f"""
        scenarios:
        - id: {word}
          tags: [{word}]
          user:
            script:
            - {word}
            - text: {word}
          evals:
          - name: {word}
            reply_contains: {word}
    """
    assert only_scenario({"scenarios/main.yaml": text}) == {
        "id": word,
        "tags": [word],
        "user": {"script": [word, {"text": word}]},
        "evals": [{"name": word, "reply_contains": word}],
    }


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("'no'", "no"),
        ("yes", "yes"),
        ("007", "007"),
        ("+4930123", "+4930123"),
        ("1_000", "1_000"),
        ("12:30", "12:30"),
        ("2026-03-01", "2026-03-01"),
        ("1.50", 1.5),
        ("-40", -40),
        ("1e-07", 1e-07),
        ("True", True),
        ("'true'", "true"),
        ("!!str 12", "12"),
        ("", None),
        ("12 #a comment", 12),
        ("word # a comment", "word"),
        ("[100,200]", [100, 200]),
        ("{1: a, true: b, 007: , x: }", {"1": "a", "true": "b", "007": None, "x": None}),
    ],
)
def test_data_holds_json_values_only(written, meant):
    value = only_scenario(context(written))["agent_context"]["value"]
    assert (value, type(value)) == (meant, type(meant))


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("12e345", "could be text or a number"),
        ("1.0e+999", "could be text or a number"),
        (".nan", "could be text or a number"),
        ("see order #12", 'drops "#12" as a comment'),
        ("#ff0000", 'drops "#ff0000" as a comment'),
        ("{note: Hello, world}", '"world" has no value'),
        ("{total: 1,000}", '"000" has no value'),
        ("[1,000]", 'splits "1,000" at the comma'),
        ("{{name}}", "braces in quotes"),
        ("*really*", "as an alias"),
        ("!important", "as a tag"),
        ("!!python/object:os.sep x", "as a tag"),
        ('"\\ud83d"', "half of a character"),
        ("a\x00b", "control character U+0000"),
        ("Note: hello", "not valid YAML"),
        ("\u201csorry\u201d", "Use straight quotes"),
    ],
)
def test_data_that_yaml_would_misread_is_refused(written, cause):
    message = refusal(context(written))
    assert cause in message
    assert "line 5" in message


@pytest.mark.parametrize("line", ["Note: hello", "Where is order #123?", "[pay 1,250]"])
def test_a_script_line_that_yaml_would_misread_asks_for_quotes(line):
    message = refusal(typed(f"user:\n  script:\n  - {line}"))
    assert "line 5" in message
    assert "in quotes" in message


def test_a_field_declared_as_text_stays_as_typed_in_worlds_and_evals():
    config = "world_state.entity_types: {app: {fields: {version: str, price: float}}}"
    found = only_scenario(
        {"plurai.config.yaml": config}
        | typed(
            "user: {script: [hi]}\n"
            "world: {a: {_entity_type: app, version: 1.10, price: 1.10}}\n"
            "evals: [{name: e, world: {a: {version: 1.20}}}]"
        )
    )
    assert found["world"]["a"] == {"_entity_type": "app", "version": "1.10", "price": 1.1}
    assert found["evals"][0]["world"] == {"a": {"version": "1.20"}}


def declared(fields):
    config = "world_state.entity_types: {order: {fields: {paid: bool, total: float}}}"
    row = "".join(f"\n    {line}" for line in ["_entity_type: order", *fields])
    return {"plurai.config.yaml": config} | typed(f"user: {{script: [hi]}}\nworld:\n  o1:{row}")


@pytest.mark.parametrize(
    ("written", "meant"),
    [("no", False), ("Yes", True), ("1", True), ("OFF", False), ("'no'", "no"), ("", None)],
)
def test_a_field_declared_as_a_flag_takes_the_usual_words(written, meant):
    value = only_scenario(declared([f"paid: {written}"]))["world"]["o1"]["paid"]
    assert (value, type(value)) == (meant, type(meant))


@pytest.mark.parametrize("line", ["paid: maybe", "total: 1,240.50", "total: $40", "total: 007"])
def test_unquoted_text_in_a_declared_flag_or_number_is_refused(line):
    message = refusal(declared([line]))
    assert "line 7" in message and "is declared as a" in message


def test_anchors_and_merges_work_and_an_empty_key_takes_its_default():
    text = """
        ---
        world:
        scenarios:
        - &base {id: a, tags: [x], user: {script: [hi]}}
        - <<: *base
          id: b
          evals:
        ---
    """
    scenarios = load({"scenarios/main.yaml": text}).sets["main"].scenarios
    assert scenarios["b"] == {"id": "b", "tags": ["x"], "user": {"script": ["hi"]}}


@pytest.mark.parametrize("name", ["../x", "CON", "x" * 300, " a "])
def test_an_id_is_any_text(name):
    bench = load(one_set(scenario(name), scenario("A"), scenario("a")))
    assert list(bench.sets["main"].scenarios) == [name, "A", "a"]


def test_sets_share_one_copy_of_a_world_file_even_among_the_sets():
    rows = {"o1": {"_entity_type": "order"}}
    bench = load(
        {
            "scenarios/my shop.json": rows,
            "scenarios/a.json": {"world": "my shop.json", "scenarios": [scenario("a")]},
            "scenarios/b.json": {"world": "..\\scenarios\\my shop.json", "scenarios": [scenario()]},
            "scenarios/._a.json": b"\x00\x05",
        }
    )
    assert list(bench.sets) == ["a", "b"]
    assert bench.sets["a"].world == rows
    assert bench.sets["a"].world is bench.sets["b"].world


def test_a_json_bench_never_imports_the_yaml_library():
    folder = write_files(one_set(scenario()))
    program = (
        "import sys, pathlib;"
        "from plurai_observability.simulation.backend.embedded import EmbeddedBackend;"
        f"EmbeddedBackend(pathlib.Path('{folder}')); print('ruamel.yaml' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
