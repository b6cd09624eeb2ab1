"""One conversation converts alike from every dialect, and no input is a crash."""

import json
from types import SimpleNamespace

from plurai_observability.records.messages import (
    UnknownMessage,
    arguments_of,
    convert_messages,
    is_user_turn,
    role_of,
    text_of,
)
from plurai_observability.util.json import to_jsonable
from tests.properties.generating import hashable, json_value, text

KEYS = """role type content text tool_calls function name arguments args input id call_id output
tool_call_id tool_use_id choices message object source data url usage input_tokens model status
additional_kwargs function_call lc kwargs is_error response_metadata"""
WORDS = """user assistant tool system ai human text message function_call function_call_output
tool_use tool_result image file reasoning web_search_call custom_tool_call response error"""


def conversation(chance):
    """Each step: what the user says, the tool calls with their results, and the reply."""
    return [
        (
            text(chance) + "?",
            [
                (f"c{step}{n}", f"tool{n}", {"value": json_value(chance)}, text(chance))
                for n in range(chance.randrange(3))
            ],
            text(chance) + ".",
        )
        for step in range(chance.randrange(1, 4))
    ]


def chat(asked, calls, reply):
    yield {"role": "user", "content": asked}
    if calls:
        listed = [
            {
                "id": id,
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args, ensure_ascii=False)},
            }
            for id, name, args, _ in calls
        ]
        yield {"role": "assistant", "content": "", "tool_calls": listed}
    for id, _, _, result in calls:
        yield {"role": "tool", "tool_call_id": id, "content": result}
    yield {"role": "assistant", "content": reply}


def langchain(asked, calls, reply):
    yield SimpleNamespace(type="human", content=asked)
    if calls:
        listed = [{"id": id, "name": name, "args": args} for id, name, args, _ in calls]
        yield SimpleNamespace(type="ai", content="", tool_calls=listed)
    for id, _, _, result in calls:
        yield SimpleNamespace(type="tool", tool_call_id=id, content=result)
    yield ("ai", reply)


def anthropic(asked, calls, reply):
    yield {"role": "user", "content": [{"type": "text", "text": asked}]}
    if calls:
        uses = [{"type": "tool_use", "id": i, "name": n, "input": args} for i, n, args, _ in calls]
        results = [{"type": "tool_result", "tool_use_id": i, "content": r} for i, _, _, r in calls]
        yield {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm"}, *uses]}
        yield {"role": "user", "content": results}
    yield {"role": "assistant", "content": [{"type": "text", "text": part} for part in reply]}


def responses(asked, calls, reply):
    yield {"type": "message", "role": "user", "content": [{"type": "input_text", "text": asked}]}
    for id, name, args, _ in calls:
        arguments = json.dumps(args, ensure_ascii=False)
        yield {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
    for id, _, _, result in calls:
        yield {"type": "function_call_output", "call_id": id, "output": result}
    said = [{"type": "output_text", "text": reply}]
    yield {"type": "message", "role": "assistant", "content": said}


def test_every_mix_of_dialects_gives_the_same_chat_messages(chance):
    for _ in range(150):
        steps = conversation(chance)
        dialects = [chat, langchain, anthropic, responses]
        items = [item for step in steps for item in chance.choice(dialects)(*step)]
        messages = [converted.message for converted in convert_messages(items)]
        assert messages == [message for step in steps for message in chat(*step)]
        assert sum(map(is_user_turn, items)) == len(steps)
        assert [arguments_of(call) for each in messages for call in each.get("tool_calls", ())] == [
            args for _, calls, _ in steps for _, _, args, _ in calls
        ]


def garbled(chance, depth=3):
    kind = chance.random()
    if not depth or kind < 0.35:
        return chance.choice([chance.choice(WORDS.split()), hashable(chance), json_value(chance)])
    if kind < 0.55:
        return [garbled(chance, depth - 1) for _ in range(chance.randrange(3))]
    keys = chance.sample(KEYS.split(), 4) + chance.sample(["content", "tool_calls"], 1)
    label = {chance.choice(["role", "type"]): chance.choice(WORDS.split())}
    return {key: garbled(chance, depth - 1) for key in keys} | label


def test_a_garbled_message_is_converted_to_clean_data_or_refused(chance):
    converted_count = 0
    for _ in range(600):
        item = garbled(chance)
        assert role_of(item) in (None, "user", "assistant", "tool", "system")
        try:
            messages = [converted.message for converted in convert_messages([item])]
        except UnknownMessage:
            continue
        converted_count += 1
        assert to_jsonable(messages) == messages
        assert all(isinstance(text_of(message), str) for message in messages)
        again = [converted.message for converted in convert_messages(messages)]
        assert list(map(text_of, again)) == list(map(text_of, messages))
    assert converted_count > 100
