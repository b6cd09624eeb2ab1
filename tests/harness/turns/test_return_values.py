import json
from dataclasses import dataclass
from unittest.mock import MagicMock

import openai
import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from tests.harness.turns.turns import Trial, listed, outputs, ran, result, says, user
from tests.support.model_server import ModelServer, calls


class PydanticState(BaseModel):
    messages: list
    step: int = 2


@dataclass
class DataclassState:
    messages: list
    step: int = 2


def test_a_string_is_the_reply_and_makes_no_model_call():
    answer = Trial().read("Hello")
    assert (answer.reply, answer.model_calls, answer.problems) == ("Hello", [], [])


@pytest.mark.parametrize(
    "returned",
    [
        says("Hello"),
        AIMessage("Hello"),
        ("assistant", "Hello"),
        {"content": "Hello"},
        [user("hi"), says("Hello")],
        {"messages": AIMessage("Hello")},
        {"messages": [{"type": "text", "text": "Hello"}]},
    ],
)
def test_a_bare_message_or_list_is_understood(returned):
    answer = Trial().read(returned)
    assert (answer.reply, answer.agent_state, answer.problems) == ("Hello", {}, [])
    assert [call.input for call in answer.model_calls] == [[user("hi")]]


@pytest.mark.parametrize("state", [PydanticState, DataclassState, lambda **s: {**s, "step": 2}])
def test_every_key_but_messages_is_agent_state(state):
    answer = Trial().read(state(messages=[says("Hello")]))
    assert (answer.reply, answer.agent_state) == ("Hello", {"step": 2})


def test_state_and_reply_are_clean_data():
    answer = Trial().read({"messages": [says("\ud800")], "seen": {1}, "score": float("nan")})
    assert (answer.reply, answer.agent_state) == ("\\ud800", {"seen": [1], "score": "NaN"})


@pytest.mark.parametrize(
    ("returned", "shown"),
    [
        (None, "None (NoneType)"),
        (42, "42 (int)"),
        ({"answer": "yes"}, "{'answer': 'yes'}"),
        ({"messages": [says("a"), 7]}, "7 (int) in place of a message"),
        (iter(["a"]), "list_iterator"),
        (MagicMock(), "MagicMock"),
        ({"output": "x" * 9999}, "xxx…"),
    ],
)
def test_what_cannot_be_understood_is_shown_and_the_calls_are_kept(returned, shown):
    answer = Trial().read(returned, seen=[ran("find", {})])
    (problem,) = answer.problems
    assert shown in problem
    assert "Return a string" in problem
    assert listed(answer) == [("find", "call_1_1", "ok")]


def test_a_value_whose_own_code_fails_is_a_problem():
    class Lazy:
        def __getattr__(self, name):
            raise RuntimeError("closed")

    assert "RuntimeError('closed')" in Trial().read(Lazy()).problems[0]


def test_a_silent_turn_keeps_its_calls_and_invents_no_reply():
    answer = Trial().read({"messages": [says("", ("c1", "render", {"chart": "bar"}))]})
    assert (answer.reply, answer.problems) == ("", [])
    assert listed(answer) == [("render", "c1", "ok")]


@pytest.mark.parametrize(
    ("ending", "reply"), [([says("Found.")], "Found."), ([], "done"), ([says("")], "")]
)
def test_the_reply_is_the_last_text_or_a_result_that_ends_the_turn(ending, reply):
    assert Trial().read([says("Looking.", ("c", "f", {})), result("c"), *ending]).reply == reply


def test_an_sdk_loop_gives_model_calls_with_usage_and_only_new_input():
    system = {"role": "system", "content": "Be brief."}
    with ModelServer([calls("find", q="x"), "Found."]) as server:
        create = openai.OpenAI(base_url=server.url, api_key="k").chat.completions.create
        asked, replied = (create(model="m", messages=[user("hi")]) for _ in range(2))
    answer = Trial().read([system, user("hi"), asked, result("call-1-0"), replied])
    assert outputs(answer) == ["", "Found."]
    assert [call.input for call in answer.model_calls] == [
        [system, user("hi")],
        [result("call-1-0")],
    ]
    assert {(c.model, c.provider, c.input_tokens, c.output_tokens) for c in answer.model_calls} == {
        ("m", "openai", 11, 7)
    }


def test_a_files_bytes_stay_out_of_the_model_call():
    file = {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:;base64,AAAA"}}
    content = [{"type": "text", "text": "see"}, file]
    answer = Trial().read([user(content), says("ok")], said=content)
    assert answer.model_calls[0].input == [user("see\n[file: a.pdf]")]


def test_input_context_and_appended_output_are_passed_on():
    extra = {
        "input_context": [{"source": "memory", "content": "likes tea"}],
        "appended_output": [{"source": "product", "site": "app.py:9", "text": " Bye."}],
    }
    answer = Trial().read({"messages": [says("Hi. Bye.")], **extra})
    assert answer.input_context == extra["input_context"]
    assert answer.appended_output == extra["appended_output"]
    assert (answer.reply, answer.agent_state) == ("Hi. Bye.", extra)


@pytest.mark.parametrize("key", ["input_context", "appended_output"])
def test_a_malformed_defined_key_is_a_problem(key):
    (problem,) = Trial().read({"messages": [], key: "text"}).problems
    assert problem.startswith(f"{key} is 'text'")


def test_any_framework_can_interrupt_with_a_returned_key():
    asked = {"prompt": "Refund?", "choices": ["yes", "no"]}
    answer = Trial().read({"interrupt": asked})
    assert (answer.interrupt, answer.problems) == ({**asked, "value": asked}, [])
    assert Trial().read({"messages": [], "interrupt": True}).interrupt is None
    assert "choices" in Trial().read({"interrupt": {**asked, "choices": "yes"}}).problems[0]


def test_a_recorded_langgraph_turn_keeps_every_call(shared):
    messages = json.loads((shared / "data/messages/langchain/plain-form.json").read_bytes())
    answer = Trial().read({"messages": messages}, said=messages[0]["content"])
    assert answer.reply == messages[-1]["content"]
    assert [call.result for call in answer.tool_calls] == [m["content"] for m in messages[2::2]]
    assert [call.input_tokens for call in answer.model_calls][:3] == [399, 492, 1163]
