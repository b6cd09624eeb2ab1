"""However a tool's call was recorded, it is read or else named."""

import json
from pathlib import Path

import pytest

from tests.authoring.traces.recordings import (
    assistant,
    calling,
    convert,
    convert_files,
    model_row,
    result,
    row,
    save,
    user,
)

REFUND = {"tool": "refund", "args": {"order": "o1"}, "result": "done"}
STOCK = {"tool": "stock", "args": {"sku": "mug"}, "result": "5 left"}
ASKED = row("root", "task", {"question": "Any mugs?"}, "Five.")


@pytest.mark.parametrize(
    ("name", "words", "answers"),
    [
        ("gemini-contents", "Where is my parcel?", []),
        ("other-conventions", "Refund o1.", [REFUND]),
        ("pydantic-history", "Refund o1.", [REFUND]),
        ("tool-args-boxed", "Any mugs?", [STOCK]),
        ("tool-lost", "Any mugs?", [STOCK]),
        ("tool-wrapper", "Refund o1.", [REFUND | {"result": {"paid": 40}}]),
    ],
)
def test_an_export(name, words, answers):
    (scenario,), notes = convert_files(Path(__file__).with_name("exports") / f"{name}.json")
    assert (scenario["user"]["script"], scenario.get("mock_answers", [])) == ([words], answers)
    called = [each["tool_called"] for each in scenario["evals"] if "tool_called" in each]
    assert (called, notes) == ([answer["tool"] for answer in answers], [])
    assert "resume_seed" not in scenario


def test_a_trace_that_mlflow_wrote():
    (scenario,), _ = convert_files(Path(__file__).with_name("exports") / "mlflow.json")
    assert (scenario["user"]["script"], scenario["mock_answers"]) == (["Refund o1."], [REFUND])
    assert scenario["reviews"] == [{"name": "correct", "score": 0, "comment": "Not due."}]


def test_vercels_model_calls_give_the_history():
    def span(number, operation, **attributes):
        ids = {"traceId": "ab" * 16, "spanId": f"{number:016}", "name": operation}
        named = {f"ai.{key.replace('_', '.')}": value for key, value in attributes.items()}
        return ids | {
            "startTime": 1772355600 + number,
            "attributes": {"ai.operationId": operation} | named,
        }

    said = [user([{"type": "text", "text": "Hi."}]), assistant("Hello."), user("Any mugs?")]
    call = {"toolCallId": "c", "toolName": "stock", "input": '{"sku":"mug"}'}
    model = {"prompt_messages": json.dumps(said), "response_toolCalls": json.dumps([call])}
    tool = {"toolCall_name": "stock", "toolCall_id": "c", "toolCall_result": '"5 left"'}
    scenario = convert([span(1, "ai.streamText.doStream", **model), span(2, "ai.toolCall", **tool)])
    assert scenario["resume_seed"] == [user("Hi."), assistant("Hello.")]
    assert scenario["mock_answers"] == [STOCK]


@pytest.mark.parametrize("contents", [["Any mugs?"], [{"text": "Any mugs?"}]])
def test_geminis_contents_without_a_role(contents):
    scenario = convert([row("chat", "llm", {"contents": contents}, "Five.")])
    assert scenario["user"] == {"script": ["Any mugs?"]}


@pytest.mark.parametrize(
    "given",
    [
        {"arguments": '{"sku": "mug"}'},
        {"kwargs": {"sku": "mug"}},
        {"input_str": "{'sku': 'mug'}", "kwargs": {"color": "green"}},
        {"input": "{'sku': 'mug'}"},
        {"type": "tool_call", "id": "c", "name": "stock", "args": {"sku": "mug"}},
    ],
)
def test_arguments_are_taken_out_of_their_box(given):
    assert convert([ASKED, row("stock", "tool", given, "5 left")])["mock_answers"] == [STOCK]


def test_a_parameter_that_is_named_like_a_box_stays():
    args = {"input": {"sku": "mug"}}
    messages = [user("Any mugs?"), calling("stock", **args), result("5 left"), assistant("Five.")]
    scenario = convert([model_row(messages), row("stock", "tool", args, "5 left")])
    assert scenario["mock_answers"] == [STOCK | {"args": args}]


@pytest.mark.parametrize(
    ("span", "note"),
    [
        (row("tool: stock", "task", {"sku": "mug"}, "5"), "the span 'tool: stock' is left out"),
        (row("s", "task", {}, "5", metadata={"tool_name": "stock"}), "the span 's' is left out"),
        (row("x", "tool") | {"span_attributes": {"type": "tool"}}, "the tool span x is left out"),
        (row("s", "task", metadata={"acme.tool.name": "stock"}), "the span 's' is left out"),
        (row("stock", "tool", {"args": ["mug"], "kwargs": {}}, "5"), "the arguments of stock"),
    ],
)
def test_what_cannot_be_read_is_named(span, note):
    _, (found,) = convert_files(save([ASKED, span]))
    assert found.startswith(note)


def test_calls_in_one_millisecond_keep_their_order_in_an_export_of_the_newest_first():
    def observation(name, kind, second, **fields):
        time = f"2026-03-01T09:00:0{second}.000Z"
        return {"id": name, "traceId": "t", "name": name, "type": kind, "startTime": time} | fields

    tools = [observation(name, "TOOL", 1, input={}, output="ok") for name in ("second", "first")]
    scenario = convert([*tools, observation("chat", "SPAN", 0, input="Go.", output="Done.")])
    assert [answer["tool"] for answer in scenario["mock_answers"]] == ["first", "second"]
