"""One conversation, in the forms that each platform exports, always gives one scenario."""

import base64
import gzip
import itertools
import json
from pathlib import Path

import pytest

from plurai_observability.authoring.traces import scenarios
from plurai_observability.authoring.traces.exports import Exports
from plurai_observability.records.redaction import Redactor
from plurai_observability.util.errors import UsageError
from tests.authoring.traces.recordings import (
    FIRST_TURN,
    ORDER,
    SECOND_TURN,
    SYSTEM,
    TWO_TURNS,
    content_of,
    convert,
    convert_files,
    model_row,
    row,
    save,
)

PROMPT = [SYSTEM, *FIRST_TURN, *SECOND_TURN[:-1]]
ANSWER = SECOND_TURN[-1]
TRACE, SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TIME, NANOSECONDS = "2026-03-01T09:00:00Z", 1772355600 * 10**9


def parts(message):
    if message["role"] == "tool":
        answer = {"id": message["tool_call_id"], "response": message["content"]}
        return {"role": "tool", "parts": [{"type": "tool_call_response", **answer}]}
    calls = [
        {"type": "tool_call", "id": call["id"], **call["function"]}
        for call in message.get("tool_calls", ())
    ]
    thought = [{"type": "reasoning", "content": "hmm"}] * (message["role"] == "assistant")
    said = calls or [{"type": "text", "content": message["content"]}]
    return {"role": message["role"], "parts": thought + said}


def flattened(value, name):
    if not isinstance(value, dict | list):
        return {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flattened(item, f"{name}.{key}").items()}


def openinference_message(message):
    calls = [{"tool_call": call} for call in message.get("tool_calls", ())]
    return {"message": message | {"tool_calls": calls}}


NESTED = {
    "openinference": {"span": {"kind": "LLM"}},
    "llm": {
        "input_messages": [openinference_message(message) for message in PROMPT],
        "output_messages": [openinference_message(ANSWER)],
    },
}
OPENINFERENCE = {"openinference.span.kind": "LLM"} | flattened(NESTED["llm"], "llm")
GENAI = {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": [parts(message) for message in PROMPT],
    "gen_ai.output.messages": [parts(ANSWER)],
}
OPENLLMETRY = (
    {"llm.request.type": "chat"}
    | flattened(PROMPT, "gen_ai.prompt")
    | flattened([ANSWER], "gen_ai.completion")
)


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": key_values(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    return {"stringValue": value}


def key_values(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def otlp(attributes, events=(), write_id=str):
    span = {
        "traceId": write_id(TRACE),
        "spanId": write_id(SPAN),
        "name": "chat",
        "kind": 3,
        "startTimeUnixNano": str(NANOSECONDS),
        "attributes": key_values(attributes),
        "events": [{"name": name, "attributes": key_values(fields)} for name, fields in events],
        "links": [{"traceId": "1" * 32, "spanId": "2" * 16}],
    }
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": [span]}]}]}


def message_event(message):
    fields = {"content": message["content"], "id": message.get("tool_call_id", "")}
    calls = {"tool_calls": json.dumps(message.get("tool_calls", []))}
    return f"gen_ai.{message['role']}.message", fields | calls


RUN = {"id": "r2", "run_type": "llm", "start_time": TIME, "inputs": {"messages": PROMPT}}
RUN_OUTPUTS = {"outputs": {"choices": [{"message": ANSWER}]}}
ROOT_RUN = {"id": TRACE, "run_type": "chain", "start_time": TIME, "session_id": "a project"}
GENERATION = {"id": "g", "type": "GENERATION", "input": PROMPT, "output": ANSWER}
PHOENIX = {"name": "chat", "context": {"trace_id": TRACE, "span_id": SPAN}, "start_time": TIME}
ROW = model_row(FIRST_TURN + SECOND_TURN, trace=TRACE)

EXPORTS = {
    "langsmith runs": {"runs": [ROOT_RUN, RUN | RUN_OUTPUTS | {"parent_run_id": TRACE}]},
    "langsmith tree": ROOT_RUN | {"child_runs": [RUN | RUN_OUTPUTS | {"parent_run_id": TRACE}]},
    "langsmith v2": {
        "items": [ROOT_RUN, RUN | RUN_OUTPUTS | {"run_type": "LLM", "parent_run_ids": [TRACE]}]
    },
    "langsmith batch": {
        "patch": [{"id": "r2", "end_time": TIME, "inputs": None} | RUN_OUTPUTS],
        "post": [RUN | {"trace_id": TRACE, "outputs": {}}],
    },
    "langfuse trace": {
        "id": TRACE,
        "timestamp": TIME,
        "input": "Refund it.",
        "observations": [GENERATION | {"traceId": TRACE, "startTime": TIME}],
        "scores": [{"id": "s", "traceId": TRACE, "timestamp": TIME, "value": 1}],
    },
    "langfuse v2": {
        "data": [GENERATION | {"traceId": TRACE, "startTime": TIME, "input": json.dumps(PROMPT)}],
        "meta": {"cursor": None},
    },
    "langfuse snake case": [GENERATION | {"trace_id": TRACE, "start_time": "2026-03-01 09:00:00"}],
    "braintrust pages": [
        {"events": [ROW | {"_xact_id": "10"}]},
        {"events": [ROW | {"_xact_id": "9", "input": FIRST_TURN[:1], "output": None}]},
    ],
    "otlp openinference": otlp(OPENINFERENCE),
    "otlp base64": otlp(GENAI, write_id=lambda id: base64.b64encode(bytes.fromhex(id)).decode()),
    "otlp genai text": otlp(
        {k: v if k.endswith("name") else json.dumps(v) for k, v in GENAI.items()}
    ),
    "otlp openllmetry": otlp(OPENLLMETRY),
    "otlp events": otlp(
        {"gen_ai.operation.name": "chat"},
        [*map(message_event, PROMPT), ("gen_ai.choice", {"message": json.dumps(ANSWER)})],
    ),
    "otlp details event": otlp({}, [("gen_ai.client.inference.operation.details", GENAI)]),
    "phoenix rest": {
        "data": [PHOENIX | {"span_kind": "LLM", "attributes": flattened(NESTED["llm"], "llm")}]
    },
    "phoenix nested": [PHOENIX | {"attributes": NESTED}],
    "phoenix dataframe": [
        {"name": "chat", "span_kind": "LLM", "start_time": NANOSECONDS // 10**6}
        | {"context.trace_id": TRACE, "context.span_id": SPAN, "attributes.input.value": None}
        | {
            f"attributes.llm.{side}": [flattened(each["message"], "message") for each in messages]
            for side, messages in NESTED["llm"].items()
        }
    ],
    "console": PHOENIX
    | {"context": {"trace_id": f"0x{TRACE}", "span_id": f"0x{SPAN}"}, "attributes": GENAI},
    "jaeger": {
        "data": [
            {
                "traceID": TRACE,
                "spans": [
                    {"traceID": TRACE, "spanID": SPAN, "operationName": "chat"}
                    | {"startTime": NANOSECONDS // 1000}
                    | {"tags": [{"key": k, "value": v} for k, v in OPENINFERENCE.items()]}
                ],
            }
        ]
    },
}


@pytest.mark.parametrize("form", EXPORTS)
def test_every_form_gives_the_same_scenario(form):
    about = {"id": "refund-it-1c80319c", "tags": ["from-trace"], "now": TIME}
    if form == "langfuse trace":
        about["reviews"] = [{"name": "review", "score": 1}]
    assert convert(EXPORTS[form]) == about | TWO_TURNS


ASKED, REPLIED = "Where is o1?", "It has shipped."
CALL = {"name": "get_order", "args": {"order_id": "o1"}}
DIALECTS = {
    "anthropic": [
        {"role": "user", "content": ASKED},
        {
            "role": "assistant",
            "content": [
                {"type": "tool_use", "id": "c1", "name": "get_order", "input": CALL["args"]}
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c1", "content": ORDER}],
        },
    ],
    "gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": ASKED}]},
            {"role": "model", "parts": [{"text": "hmm", "thought": True}, {"functionCall": CALL}]},
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": "get_order", "response": ORDER}}],
            },
        ]
    },
    "bedrock": [
        {"role": "user", "content": [{"text": ASKED}]},
        {
            "role": "assistant",
            "content": [
                {"toolUse": {"toolUseId": "c1", "name": "get_order", "input": CALL["args"]}}
            ],
        },
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "c1", "content": [{"json": ORDER}]}}],
        },
    ],
    "vercel": [
        {"role": "user", "content": [{"type": "text", "text": ASKED}]},
        {
            "role": "assistant",
            "content": [{"type": "tool-call", "toolCallId": "c1", "toolName": "get_order"} | CALL],
        },
        {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c1", "result": ORDER}]},
    ],
    "langchain pairs": {"messages": [["human", ASKED], *FIRST_TURN[1:3]]},
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_providers_messages_are_read(dialect):
    scenario = convert([row("chat", "llm", DIALECTS[dialect], REPLIED)])
    assert scenario["user"] == {"script": [ASKED]}
    assert scenario["mock_answers"] == TWO_TURNS["mock_answers"][1:]
    assert [spec["name"] for spec in scenario["evals"]] == ["called get_order", "replied"]


ROWS = [row("root", "task"), model_row(FIRST_TURN + SECOND_TURN)]
LINES = "".join(f"{json.dumps(each)}\r\n\r\n" for each in ROWS)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("lines.json", LINES.encode()),
        ("notepad.jsonl", LINES.encode("utf-8-sig")),
        ("powershell.jsonl", LINES.encode("utf-16")),
        ("indented.log", "".join(json.dumps(each, indent=4) for each in ROWS).encode()),
        ("blob.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("joined.jsonl", LINES.encode("utf-8-sig") * 2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_read_however_it_was_saved(name, data):
    Path(name).write_bytes(data)
    (scenario,), notes = convert_files(Path(name))
    assert (content_of(scenario), notes) == (TWO_TURNS, [])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "holds no LangSmith runs"),
        (b'{"data": []}', "holds no LangSmith runs"),
        (b"id,input\n1,hello\n", "line 1: not valid JSON"),
        (LINES.encode()[:-40], "line 3: not valid JSON"),
        (b"PAR1\x15\xff\xfe", "is not UTF-8 text"),
        (b"[" * 100_000, "too deep"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named_and_nothing_is_written(data, message):
    Path("bad.json").write_bytes(data)
    with pytest.raises(UsageError, match=rf"bad\.json.* {message}"):
        convert_files(save(ROWS), Path("bad.json"))
    assert not list(Path().glob("bench*"))


def places(value):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in list(items):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def test_a_field_of_the_wrong_type_is_never_a_crash():
    wrong = itertools.cycle([None, 7, "x", ["x"], {"x": 1}])
    converted, redactor = 0, Redactor((), ())
    for data in [*EXPORTS.values(), *([row("chat", "llm", d)] for d in DIALECTS.values())]:
        data = json.loads(json.dumps(data))
        for holder, key in places(data):
            right, holder[key] = holder[key], next(wrong)
            exports = Exports()
            exports.add(data, "export")
            for made in scenarios.convert(exports.traces(), None, redactor):
                assert made.scenario or made.notes
                converted += made.scenario is not None
            holder[key] = right
    assert converted > 1000
