"""A stream reads like the whole answer, any cut of it like its beginning, and garbage safely."""

import json

import pytest

from plurai_observability.testing.scripted_answers import ScriptedAnswer, write_stream, write_whole
from plurai_observability.util.json import to_jsonable
from plurai_observability.wire import format_of
from tests.properties.generating import json_value

each_path = pytest.mark.parametrize(
    "path",
    [
        "/v1/chat/completions",
        "/v1/responses",
        "/v1/messages",
        "/model/m/invoke-with-response-stream",
        "/models/m:streamGenerateContent?alt=sse",
        "/models/m:streamGenerateContent",
        "/model/m/converse-stream",
        "/api/chat",
    ],
)
PIECES = ["a", " ", "é", "😀", "\n\n", "\r", "\u2028", '"', "\\", "data: ", "[DONE]", "}]"]


def words(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(6)))


def scripted(chance):
    functions = [
        {"name": f"tool{n}", "arguments": json.dumps({"value": words(chance)})}
        for n in range(chance.randrange(3))
    ]
    return ScriptedAnswer(
        number=1,
        model="m",
        text=words(chance),
        reasoning=words(chance),
        tool_calls=[{"id": f["name"], "type": "function", "function": f} for f in functions],
        input_tokens=9,
        output_tokens=5,
        cached_tokens=chance.randrange(3),
        finish_reason="stop",
    )


@each_path
def test_a_stream_and_any_cut_of_it(chance, path):
    wire = format_of(path)
    for _ in range(4):
        answer = scripted(chance)
        names = [name for _, name, _ in answer.calls()]
        whole = wire.read_answer(200, "application/json", write_whole(wire.name, answer))
        assert (whole.message["content"], whole.reasoning or "") == (answer.text, answer.reasoning)
        content_type, chunks = write_stream(wire.name, path, answer)
        body = b"".join(chunks)
        assert wire.read_answer(200, content_type, body) == whole
        assert wire.tools_named(content_type, body) == names
        # A stream's end may be followed by one more chunk, which has usage or closes it.
        before_end = len(b"".join(chunks[:-2]))
        for cut in chance.sample(range(1, len(body)), 25):
            read = wire.read_answer(200, content_type, body[:cut])
            assert read.error is None
            assert answer.text.startswith(read.message["content"])
            assert not read.complete or (cut > before_end and read.message == whole.message)
            begun = [call["function"]["name"] for call in read.message.get("tool_calls", ())]
            assert wire.tools_named(content_type, body[:cut]) == begun == names[: len(begun)]


def spoiled(chance, value):
    """A copy with some values replaced by others, of any type."""
    if chance.random() < 0.08:
        return json_value(chance)
    if isinstance(value, dict):
        return {key: spoiled(chance, item) for key, item in value.items()}
    return [spoiled(chance, item) for item in value] if isinstance(value, list) else value


@each_path
def test_garbage_gives_clean_data_or_an_error(chance, path):
    wire = format_of(path)
    for _ in range(25):
        answer = scripted(chance)
        content_type, chunks = write_stream(wire.name, path, answer)
        flipped = bytearray(b"".join(chunks))
        flipped[chance.randrange(len(flipped))] = chance.randrange(256)
        whole = spoiled(chance, json.loads(write_whole(wire.name, answer)))
        for kind, body in [
            (content_type, bytes(flipped)),
            (content_type, b"".join(chance.choices(chunks, k=5))),
            (content_type, chance.randbytes(40)),
            ("application/json", json.dumps(whole).encode()),
        ]:
            read = wire.read_answer(chance.choice([200, 200, 200, 400, 503]), kind, body)
            assert bool(read.error) != bool(read.message)
            fields = [read.id, read.message, read.results, read.reasoning, read.error]
            assert to_jsonable(fields) == fields
            assert all(type(name) is str for name in wire.tools_named(kind, body))


@each_path
def test_a_spoiled_request_is_read_or_left_alone(chance, path):
    wire, read_count = format_of(path), 0
    message = {"role": "user", "content": [{"type": "text", "text": "a"}], "parts": [{"text": "a"}]}
    tool = {"type": "function", "name": "f", "function": {"name": "f"}, "toolSpec": {"name": "f"}}
    body = {"model": "m", "anthropic_version": "v", "system": "s", "previous_response_id": "r"}
    body |= {"tools": [tool | {"functionDeclarations": [tool]}], "toolConfig": {"tools": [tool]}}
    body |= {"messages": [{"role": "user", "content": "a"}], "tool_choice": tool}
    body |= {"input": [message], "contents": [message]}
    for _ in range(60):
        if request := wire.read_request(path, spoiled(chance, body)):
            read_count += 1
            texts = [request.model, request.forced_tool, request.continues]
            assert all(each is None or type(each) is str for each in texts)
            assert all(type(tool["name"]) is str for tool in request.tools)
            for item in request.items:
                assert all(type(each["content"]) is str for each in wire.read_item(item))
    assert read_count > 15
