"""Which words are the user's, which calls are the agent's, and what is written of them."""

import json
from pathlib import Path

import pytest

from plurai_observability.authoring.set_file import NewSet
from plurai_observability.authoring.traces.importing import import_traces
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.files.loading import load_bench
from plurai_observability.util.errors import UsageError
from tests.authoring.traces.recordings import (
    FIRST_TURN,
    ORDER,
    SECOND_TURN,
    TWO_TURNS,
    assistant,
    calling,
    content_of,
    convert,
    convert_files,
    model_row,
    result,
    row,
    save,
    user,
)

WHOLE = FIRST_TURN + SECOND_TURN
THREAD = {"metadata": {"thread_id": "chat-7"}}


@pytest.mark.parametrize("history", [[], FIRST_TURN], ids=["only what is new", "all of it"])
def test_the_traces_of_a_thread_make_one_conversation_in_any_order_of_files(history):
    first = save([model_row(FIRST_TURN, trace="a", **THREAD)], "a.json")
    second = save([model_row(history + SECOND_TURN, trace="b", at=60, **THREAD)], "b.json")
    (scenario,), _ = convert_files(second, first)
    assert (content_of(scenario), scenario["now"]) == (TWO_TURNS, "2026-03-01T09:01:00Z")


def said_in_thread(*prompts):
    rows = [
        model_row(
            [m for text in prompt for m in (user(text), assistant("ok"))], trace=f"t{at}", at=at
        )
        | THREAD
        for at, prompt in enumerate(prompts)
    ]
    scenario = convert(rows)
    earlier = [m["content"] for m in scenario["resume_seed"] if m["role"] == "user"]
    return "".join(earlier + scenario["user"]["script"])


def test_a_thread_with_a_window_a_repeat_or_an_edit():
    assert said_in_thread("a", "ab", "bc", "cd") == "abcd"
    assert said_in_thread("y", "y", "y") == "yyy"
    assert said_in_thread("a", "ab", "abc", "ax") == "ax"


def test_traces_of_no_thread_stay_apart_and_one_without_content_is_explained():
    rows = [model_row(FIRST_TURN, trace="a"), row("chat", "llm", trace="b"), model_row(WHOLE)]
    scenarios, notes = convert_files(save(rows))
    assert [scenario["id"] for scenario in scenarios] == ["where-is-o1-a", "refund-it-t1"]
    assert [note.partition(".")[0] for note in notes] == ["none of its spans has an input"]


def test_a_session_in_one_trace_has_a_turn_for_each_request():
    rows = [row("root", "task")]
    for at, turn in enumerate([FIRST_TURN, SECOND_TURN]):
        rows += [
            row(f"ask {at}", "task", {"question": turn[0]["content"]}, at=at),
            model_row(turn, name=f"chat {at}", parent=f"ask {at}", at=at),
        ]
    assert content_of(convert(rows)) == TWO_TURNS


@pytest.mark.parametrize("turn", [1, -2])
def test_an_earlier_turn_leaves_out_what_came_after(turn):
    scenario = convert([model_row(WHOLE)], turn=turn)
    assert (scenario["user"], "resume_seed" in scenario) == ({"script": ["Where is o1?"]}, False)
    assert scenario["mock_answers"] == TWO_TURNS["mock_answers"][1:]
    with pytest.raises(UsageError, match="it has 2 user turns, and --turn is 3"):
        convert([model_row(WHOLE)], turn=3)


@pytest.mark.parametrize(
    "request_input",
    [
        "Refund it.",
        {"question": "Refund it.", "customer": "c1"},
        {"args": ["c1", "Refund it."], "kwargs": {}},
        {"body": {"utterance": "Refund it."}},
    ],
    ids=str,
)
def test_the_users_words_are_taken_without_the_prompts_template(request_input):
    templated = user("Customer c1. Policy: be kind.\nQuestion: Refund it.")
    rows = [
        row("root", "task", request_input),
        model_row([*FIRST_TURN, templated, *SECOND_TURN[1:]]),
    ]
    assert content_of(convert(rows)) == TWO_TURNS


@pytest.mark.parametrize("request_input", [None, "POST /chat", "Refund it."])
def test_routers_titles_scorers_and_helpers_are_not_the_conversation(request_input):
    long_aside = [user("Grade: Refund it."), assistant("1")] * 9
    rows = [
        row("root", "task", request_input),
        row("load profile", "task", {"query": "customer c1"}),
        model_row([user("Refund it."), assistant("billing")], name="route", at=1),
        model_row(WHOLE[:6], name="decide", at=2),
        model_row(WHOLE, at=3),
        model_row([user("Write a title for: Refund it."), assistant("Refund")], name="title", at=4),
        row("quality", "score", at=5),
        model_row(long_aside, name="grade", parent="quality", at=5),
    ]
    assert content_of(convert(rows)) == TWO_TURNS


def test_a_trace_with_no_model_call_is_read_from_its_request():
    asked = {"input": "Refund it.", "chat_history": FIRST_TURN}
    rows = [
        row("root", "task", asked, {"output": "Refunded."}),
        row("refund", "tool", "{'order_id': 'o1'}", "done", at=1),
    ]
    assert content_of(convert(rows)) == TWO_TURNS


@pytest.mark.parametrize("time", ["01/03/2026", "0001-01-01T00:00:00Z", "9999-12-31T23:59-12:00"])
def test_unreadable_times_and_messages_without_text_are_reported(time):
    undated = model_row(WHOLE, metrics={}, created=time)
    (scenario,), notes = convert_files(
        save([undated, model_row([user(""), *WHOLE[3:4]], trace="b")])
    )
    assert scenario == {"id": "refund-it-t1", "tags": ["from-trace"]} | TWO_TURNS
    assert ("ISO 8601" in notes[0], "Record message content" in notes[1]) == (True, True)


def test_an_observation_is_not_a_user_turn():
    react = [user("Where is o1?"), assistant("Action: look"), user("Observation: shipped")]
    assert convert([model_row([*react, assistant("Shipped.")])])["user"]["script"] == [
        "Where is o1?"
    ]


def test_results_pair_with_calls_whose_ids_repeat_and_failures_stay_failures():
    again = [calling("get_order", order_id="o2"), result("gone") | {"status": "error"}]
    rows = [
        model_row([*FIRST_TURN[:3], *again, calling("refund", "c3", order_id="o1")]),
        row(
            "refund",
            "tool",
            {"order_id": "o1"},
            error="Timeout\nTraceback (most recent call last):",
        ),
    ]
    assert convert(rows)["mock_answers"] == [
        {"tool": "get_order", "args": {"order_id": "o1"}, "result": ORDER},
        {"tool": "get_order", "args": {"order_id": "o2"}, "error": "gone"},
        {"tool": "refund", "args": {"order_id": "o1"}, "error": "Timeout"},
    ]


def test_the_seed_has_no_call_without_a_result_and_no_result_without_a_call():
    broken = [result("stray", "c0"), user("Hi"), calling("lost", "c9"), assistant("Hello.")]
    scenario = convert([model_row([assistant("Welcome."), *broken, *SECOND_TURN])])
    assert scenario["resume_seed"] == [assistant("Welcome."), user("Hi"), assistant("Hello.")]


def test_an_image_stays_in_the_seed_and_is_reported_when_the_script_loses_it():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    shown = [user([{"type": "text", "text": "This one."}, image]), assistant("I see.")]
    (scenario,), notes = convert_files(save([model_row(shown * 2)]))
    assert (scenario["resume_seed"], scenario["user"]["script"]) == (shown, ["This one."])
    assert "an image or a file" in notes[0]


@pytest.mark.parametrize("name", ["new.yaml", "new.json", "new.jsonl"])
def test_awkward_values_are_read_back_as_they_were(name):
    texts = ["no", "null", "007", "12e34", "a #1", "a: b", "<<", "", " a\n b", "a\n\n", "a \nb\n"]
    texts += ["a\r\nb", "\xa0x\n\xa0y", "\u2028\x85\x00\x1b", "“quoted”", "𝄞 é", "- x\n# y\n---\nz"]
    texts += ["a, b", "x " * 200, "\ufeff", "a\n\tb", "1,000"]
    value = {"texts": texts, "keys": dict.fromkeys(texts, 1), "more": [1e22, 1e-7, 2**70, None, {}]}
    rows = [row("root", "task", "no", "ok"), row("look", "tool", value, value)]
    scenario = convert(rows, name=name)
    assert scenario["user"]["script"] == ["no"]
    assert scenario["mock_answers"] == [{"tool": "look", "args": value, "result": value}]


def test_values_that_a_bench_refuses_are_made_readable():
    deep = json.loads("[" * 200 + "]" * 200)
    rows = [row("root", "task", "half \ud83d"), row("look", "tool", {}, [float("nan"), deep])]
    import_traces([save(rows)], [], NewSet(Path("b/scenarios/new.yaml")), None, Settings())
    (scenario,) = load_bench(Path("b")).sets["new"].scenarios.values()
    assert scenario["user"]["script"] == ["half \\ud83d"]
    assert scenario["mock_answers"][0]["result"][0] == "NaN"


def test_credentials_and_the_benchs_patterns_are_redacted_everywhere(monkeypatch):
    secrets = ["correct-horse-battery", "sk-" + "a1" * 12, "hunter2", "4111111111111111"]
    monkeypatch.setenv("SHOP_TOKEN", secrets[0])
    Path("b").mkdir()
    Path("b/plurai.config.yaml").write_text(r"redact: ['\d{16}']")
    turn = [
        user(f"{secrets[3]} {secrets[0]} {secrets[1]}"),
        calling("log_in", name="ada", password=secrets[2]),
        result({"api_key": secrets[2], "card": int(secrets[3])}),
        assistant(secrets[1]),
    ]
    out = Path("b/scenarios/new.yaml")
    (made,) = import_traces([save([model_row(turn * 2)])], [], NewSet(out), None, Settings())
    assert [secret for secret in secrets if secret in out.read_text()] == []
    hidden = {"api_key": "[redacted]", "card": "[redacted]"}
    answer = {"tool": "log_in", "args": {"name": "ada"}, "result": hidden}
    assert made.scenario["mock_answers"] == [answer]


def test_a_password_that_is_a_number_is_a_secret_too():
    turn = [user("Hi."), calling("log_in", password=86753), result({"secret": 86753, "tries": 2})]
    scenario = convert([model_row([*turn, assistant("Welcome.")] * 2)])
    assert "86753" not in json.dumps(scenario)
    shown = json.loads(scenario["resume_seed"][2]["content"])
    assert shown == scenario["mock_answers"][0]["result"] == {"secret": "[redacted]", "tries": 2}


def test_a_set_that_cannot_be_written_is_refused_before_any_work():
    Path("taken").touch()
    with pytest.raises(UsageError, match="cannot be written: Not a directory"):
        NewSet(Path("taken/scenarios/new.yaml"))
    NewSet(Path("fresh/scenarios/new.yaml"))
    assert [path.name for path in Path().iterdir()] == ["taken"]


def test_no_file_is_overwritten_and_no_id_is_used_twice_in_a_bench():
    export = save([model_row(WHOLE)])
    for name in ("one.yaml", "two.jsonl", "three.json"):
        import_traces([export], [], NewSet(Path("b/scenarios", name)), None, Settings())
    ids = [name for found in load_bench(Path("b")).sets.values() for name in found.scenarios]
    assert sorted(ids) == ["refund-it-t1", "refund-it-t1-2", "refund-it-t1-3"]
    for name, message in [
        ("one.yaml", "never overwritten"),
        ("one.json", "already has the set id"),
    ]:
        with pytest.raises(UsageError, match=message):
            NewSet(Path("b/scenarios", name))
    late = NewSet(Path("late.yaml"))
    Path("late.yaml").write_text("mine")
    with pytest.raises(UsageError, match="never overwritten"):
        import_traces([export], [], late, None, Settings())
    assert Path("late.yaml").read_text() == "mine"
