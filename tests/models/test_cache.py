"""The model cache: its modes, its misses, its secrets, and the files of the first format."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from plurai_observability.models import Cache
from plurai_observability.models.errors import NotRecorded
from plurai_observability.models.prompts import prompt
from plurai_observability.models.roles import Roles
from plurai_observability.records.scenarios import TrialKey
from tests.models.cast import DONE, POLITE, cast, goal, play, says, shop, shown_to, use, votes

FORMAT_1 = Path(__file__).with_name("format_1_cache")
TOOLS = [{"type": "function", "function": {"name": "find"}}]
TOKEN = "ghp_" + "a1B2c3D4e5" * 4


def user(text):
    return {"role": "user", "content": text}


def converse(mode, *requests, scope=("s1", 1), **options):
    """Gives the calls that were made."""

    async def work(caller):
        for messages in requests:
            await caller.chat(messages, **options)
        return caller.calls

    return use(work, cache=Cache(Path("cache"), mode), scope=scope)


def stored(folder="cache"):
    return "".join(path.read_text("utf-8") for path in Path(folder).rglob("*.json"))


def test_a_cache_that_the_first_release_recorded_still_replays(monkeypatch):
    """The release wrote these files, with these variables set. They are never recorded again."""
    shutil.copytree(FORMAT_1, "old")
    monkeypatch.setenv("SIMULATOR__MODEL", "openai/gpt-4o-mini")
    monkeypatch.setenv("SHOP_API_KEY", "made-up-4f9a81c7d2e05b36")
    monkeypatch.setenv("JIRA_PROJECT_KEY", "customer-support-tickets")
    monkeypatch.setenv("DB_PASSWORD", "Zq7mw2Kp9xLt")
    run = play("old/shop", cache="replay")
    assert run.statuses == {"refund": "passed", "secrets": "failed"}
    usage = run.summary["usage"]
    assert [usage[role]["calls"] for role in ("simulator", "judge", "tool")] == [3, 4, 2]
    assert play("old/safe/safe.py", out="safe", cache="replay").statuses == {"safe-1": "passed"}


def test_auto_replays_what_it_has_and_records_the_rest(serve):
    server = serve(["a", "b", "c"])
    (first,) = converse("auto", [user("1")])
    second = converse("auto", [user("1")], [user("2")])
    assert [(call.output["content"], call.replayed) for call in second] == [
        ("a", True),
        ("b", False),
    ]
    assert second[0].cost == first.cost > 0
    assert all(call.replayed for call in converse("replay", [user("1")], [user("2")]))
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "damage", ["<<<<<<< HEAD", "", "[]", '{"message": 1}', '{"message": {}, "input_tokens": "1"}']
)
def test_a_damaged_file_is_named_by_replay_and_replaced_by_auto(serve, damage):
    serve(["a", "b"])
    converse("record", [user("1")])
    (path,) = Path("cache").iterdir()
    path.write_text(damage)
    with pytest.raises(NotRecorded, match=f"{path.name} cannot be read"):
        converse("replay", [user("1")])
    converse("auto", [user("1")])
    assert converse("replay", [user("1")])[0].output["content"] == "b"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_replays(serve, encoding):
    serve(["ça va"])
    converse("record", [user("1")])
    (path,) = Path("cache").iterdir()
    path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    assert converse("replay", [user("1")])[0].output["content"] == "ça va"


def test_a_whole_run_under_auto_calls_the_model_only_for_the_new_trial(serve):
    server = serve(cast(user=lambda r: DONE if "Refunded." in str(r) else says("Yes, go ahead.")))
    bench = shop(goal())
    assert play(bench, out="one", cache="auto").statuses == {"s1": "passed"}
    assert play(bench, out="two", cache="auto", trials=2).summary["counts"]["passed"] == 2
    assert len(server.requests) == 4


def test_a_miss_names_the_first_field_that_differs(serve, monkeypatch):
    serve(lambda _: "ok")
    asked = prompt("Judge.", criterion="Polite.", conversation=["hi"])
    converse("record", asked, [*asked, user("Again.")])

    def miss(*requests, **options):
        with pytest.raises(NotRecorded, match="--cache auto") as raised:
            converse("replay", *requests, **options)
        return str(raised.value)

    changed = prompt("Judge.", criterion="Polite.", conversation=["ho"])
    assert "is messages[1], under CONVERSATION." in miss(changed)
    assert "is messages[1], under CRITERION." in miss(prompt("Judge.", conversation=["hi"]))
    assert "is messages[0]." in miss(prompt("Rate.", criterion="Rude.", conversation=["ho"]))
    assert "is messages[2]." in miss([*asked, user("Once more.")])
    assert "is messages[3]." in miss([*asked, user("Again."), user("And again.")])
    assert "is tools." in miss(asked, tools=TOOLS)
    assert "fewer times" in miss(asked, asked)
    assert "is new" in miss(asked, scope=("s1", 2))
    monkeypatch.setenv("SIMULATOR__MODEL", "openai/gpt-4o")
    assert "is model." in miss(asked)


@pytest.mark.parametrize(
    ("secret", "said"),
    [
        ("Zq7mw2Kp9xLt", "The password is Zq7mw2Kp9xLt."),
        (TOKEN, f"Use {TOKEN}."),
        ("s3cr3tPa55", "postgres://app:s3cr3tPa55@db/shop"),
        ("dXNlcjpodW50ZXIyMg==", '{"Authorization": "Basic dXNlcjpodW50ZXIyMg=="}'),
    ],
)
def test_no_secret_is_written_and_the_conversation_still_replays(serve, monkeypatch, secret, said):
    monkeypatch.setenv("DB_PASSWORD", "Zq7mw2Kp9xLt")
    call = {"function": {"name": "send", "arguments": json.dumps({"text": said})}}
    serve([{"content": said, "tool_calls": [call]}, "Done."])

    async def work(caller):
        answer = await caller.chat([user("Go.")])
        return (await caller.chat([user("Go."), answer, user("More.")]))["content"]

    for mode in ("record", "replay"):
        assert use(work, cache=Cache(Path("cache"), mode)) == "Done."
    assert secret not in stored()


def test_a_user_says_the_scenarios_password_in_the_replay_too(serve):
    password = "tulip-Garden-77"
    server = serve(cast(user=[says(f"It is {password}, go ahead."), DONE], judge=[votes("pass")]))
    heard = {"name": "heard", "reply_matches": f"^{password[::-1]}$"}
    harness = """
        def invoke_agent(payload, config=None):
            return payload["messages"][-1]["content"].split()[2].rstrip(",")[::-1]
    """
    knows = {"knows": {"password": password}}
    bench = shop(goal(evals=[heard, POLITE], user=knows), harness=harness)
    for mode in ("record", "replay"):
        assert play(bench, out=mode, cache=mode).statuses == {"s1": "passed"}
    assert password in shown_to("user", server)[0]
    assert password not in stored(bench / "model_cache")


@pytest.mark.parametrize("key", ["x", "none", "test", "EMPTY", "ollama", "not-needed"])
def test_a_placeholder_key_changes_no_prompt_and_no_answer(serve, monkeypatch, key):
    words = "next box, none, test, EMPTY, ollama, not-needed, customer-support-tickets"
    monkeypatch.setenv("SIMULATOR__API_KEY", key)
    monkeypatch.setenv("JIRA_PROJECT_KEY", "customer-support-tickets")
    server = serve(cast(user=[says(words), DONE]))
    bench = shop(goal(user={"goal": words}))
    play(bench, cache="record")
    assert words in shown_to("user", server)[0]
    assert words in stored(bench / "model_cache")


def test_a_key_that_is_learnt_during_a_trial_reaches_neither_the_model_nor_the_cache(serve):
    late = "Vh3k9Qw7Lp2Zr8Xc"
    server = serve([f"It is {late}."])

    async def work():
        roles = Roles(Path(), None)
        key = TrialKey(set_id="main", scenario_id="s1", trial=1, cache="record")
        caller = roles.caller("judge", key)
        roles.add_secrets([late])
        await caller.chat([user(f"The agent said {late}.")])
        await roles.aclose()

    asyncio.run(work())
    assert server.requests[0]["messages"] == [user("The agent said [redacted].")]
    assert late not in stored("model_cache")


@pytest.mark.parametrize(
    ("secret", "asked", "said"),
    [
        ("s3cr3tPa55", "postgres://app:s3cr3tPa55@db", '{"url": "postgres://app:s3cr3tPa55@db"}'),
        ("90817263", '{"password": 90817263}', '{"password": 90817263}'),
        ("Hunter2xyz", r'{"result": "{\"password\": \"Hunter2xyz\"}"}', "It is Hunter2xyz."),
        ("Hunter2xyz", "Log in with Hunter2xyz.", '{"message": "password: Hunter2xyz"}'),
    ],
)
def test_a_credential_from_the_request_is_left_out_and_put_back(serve, secret, asked, said):
    serve([said])
    converse("record", [user(asked)])
    assert secret not in stored()
    assert converse("replay", [user(asked)])[0].output["content"] == said


def test_what_a_pattern_matches_is_not_written_and_still_replays(serve):
    card = "4111222233334444"
    serve(cast(user=[says(f"It is {card}, go ahead."), DONE]))
    heard = {"name": "heard", "reply_matches": "^4444-3333$"}
    harness = """
        def invoke_agent(payload, config=None):
            card = payload["messages"][-1]["content"].split()[2]
            return f"{card[12:16]}-{card[8:12]}"
    """
    asks = goal(evals=[heard], user={"knows": {"card": card}})
    bench = shop(asks, harness=harness, config={"redact": [r"\d{16}"]})
    for mode in ("record", "replay"):
        assert play(bench, out=mode, cache=mode).statuses == {"s1": "passed"}
    assert card not in stored(bench / "model_cache")


def test_an_answer_with_a_match_of_the_models_own_is_withheld(serve):
    serve(["I am ada@example.com.", "I am bob@example.com."])

    def ask(mode):
        cache = Cache(Path("cache"), mode, patterns=[r"\w+@example\.com"])
        return use(lambda caller: caller.chat([user("Who?")]), cache=cache)["content"]

    assert ask("record") == "I am ada@example.com."
    with pytest.raises(NotRecorded, match="a redact: pattern matches"):
        ask("replay")
    assert ask("auto") == "I am bob@example.com."
    assert "example.com" not in stored()
