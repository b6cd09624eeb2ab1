"""The real SDKs talk to ScriptedModel, and `wire` reads the bytes that passed between them."""

from collections.abc import Iterator

import pytest

from plurai_observability.records.messages import arguments_of
from plurai_observability.testing import ScriptedModel
from plurai_observability.wire import format_of
from tests.wire import sdks

ORDERS = [{"order_id": "o1"}, {"order_id": 'ö "2"\n'}]
STEPS = [
    {
        "content": "Let me look.",
        "reasoning": "It needs the tool.",
        "tool_calls": [{"name": "get_order", "arguments": order} for order in ORDERS],
        "usage": {"input_tokens": 100, "output_tokens": 20, "cached_tokens": 60},
    },
    "It has shipped. ✈",
]
VARIANTS = (sdks.azure, sdks.anthropic_on_bedrock, sdks.anthropic_on_vertex)
each_agent = pytest.mark.parametrize(
    "agent",
    [pytest.param(each, marks=[pytest.mark.heavy] * (each in VARIANTS)) for each in sdks.AGENTS],
)


class TappedModel(ScriptedModel):
    """Keeps the status, content type and chunks of each response."""

    def __init__(self, script):
        super().__init__(script)
        self.sent = []

    def _answer(self, path, body, headers):
        raw = super()._answer(path, body, headers)
        chunks = [raw.body]
        if isinstance(raw.body, Iterator):
            raw.body = iter(chunks := list(raw.body))
        self.sent.append((raw.status, raw.headers.get("content-type", "application/json"), chunks))
        return raw

    def read(self, index):
        status, content_type, chunks = self.sent[index]
        wire = format_of(self.calls[index].request.path)
        return wire.read_answer(status, content_type, b"".join(chunks))


@each_agent
@pytest.mark.parametrize("stream", [False, True])
def test_one_script_drives_every_sdk_and_reads_back_alike(agent, stream):
    with TappedModel(STEPS) as model:
        assert agent(model.url, stream) == STEPS[1]

    first, second = model.calls
    assert (first.request.model, first.request.stream) == ("m", stream)
    assert first.request.tools == [sdks.FUNCTION]
    assert (len(model.sent[0][2]) > 5) == stream
    answer = model.read(0)
    assert (answer.error, answer.complete, answer.reasoning) == (None, True, "It needs the tool.")
    assert answer.message == first.message
    assert list(map(arguments_of, answer.message["tool_calls"])) == ORDERS
    assert (answer.usage.input_tokens, answer.usage.output_tokens) == (100, 20)
    assert answer.usage.cached_tokens == (None if agent is sdks.ollama else 60)
    assert model.read(1).message == {"role": "assistant", "content": STEPS[1]}

    system, user, echo, *results = second.request.messages
    assert system == {"role": "system", "content": sdks.SYSTEM}
    assert user == {"role": "user", "content": sdks.QUESTION}
    assert repr(echo) == repr(answer.message)
    assert [(each["role"], each["tool_call_id"], each["content"]) for each in results] == [
        ("tool", call["id"], sdks.run_tool(order))
        for call, order in zip(echo["tool_calls"], ORDERS, strict=True)
    ]


@pytest.mark.heavy
@each_agent
def test_a_failure_raises_the_sdks_usual_exception(agent):
    usual = {
        sdks.gemini: ["ClientError", "ServerError", "ClientError"],
        sdks.bedrock: ["ThrottlingException", "InternalServerException", "ValidationException"],
        sdks.ollama: ["ResponseError"] * 3,
    }.get(agent, ["RateLimitError", "InternalServerError", "BadRequestError"])
    with TappedModel([429, 500, {"status": 400, "content": "scripted nonsense"}]) as model:
        for name in usual:
            with pytest.raises(Exception, match="scripted") as raised:
                agent(model.url, stream=name == usual[0])
            assert type(raised.value).__name__ == name
    answers = [model.read(index) for index in range(3)]
    assert [answer.providers_fault for answer in answers] == [True, True, False]
    assert answers[2].error.startswith("HTTP 400: scripted nonsense")
    assert [call.status for call in model.calls] == [429, 500, 400]


@pytest.mark.heavy
def test_one_function_scripts_every_api():
    def script(request):
        last = request.messages[-1]
        if last["role"] == "tool":
            return last["content"]
        return {"tool_calls": [{"name": request.tools[0]["name"], "arguments": ORDERS[0]}]}

    with ScriptedModel(script) as model:
        assert {agent(model.origin, False) for agent in sdks.AGENTS} == {"o1 has shipped"}
    assert len({call.request.api for call in model.calls}) == 6


def test_a_script_sees_the_conversation_that_a_response_continues():
    import openai

    with ScriptedModel(lambda request: str(len(request.messages))) as model:
        create = openai.OpenAI(base_url=model.url, api_key="test").responses.create
        first = create(model="m", instructions="Old.", input="a")
        create(model="m", instructions="New.", input="b", previous_response_id=first.id)
    assert [each["content"] for each in model.calls[1].request.messages] == ["New.", "a", "2", "b"]


@pytest.mark.parametrize("stream", [False, True])
def test_ollama_generates(stream):
    import ollama

    with TappedModel([{"content": "A cat.", "reasoning": "Fur.", "delay": 0.01}]) as model:
        client = ollama.Client(host=model.origin)
        answer = client.generate("m", "What?", system="Look.", images=[b"png"], stream=stream)
        assert "".join(each.response for each in (answer if stream else [answer])) == "A cat."
    assert [each["content"] for each in model.calls[0].request.messages] == [
        "Look.",
        "What?\n[image]",
    ]
    assert (model.read(0).message["content"], model.read(0).reasoning) == ("A cat.", "Fur.")


def test_counting_tokens_uses_no_step():
    import anthropic

    with ScriptedModel(["Hello."]) as model:
        client = anthropic.Anthropic(base_url=model.origin, api_key="test")
        with pytest.raises(anthropic.NotFoundError, match="does not count tokens"):
            client.messages.count_tokens(model="m", messages=[])
        assert sdks.anthropic(model.origin, False) == "Hello."
