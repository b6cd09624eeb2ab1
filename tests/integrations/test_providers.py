"""Real SDKs meet real failures on loopback."""

import json

import anthropic
import openai
import pytest
from google import genai
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from plurai_observability.integrations.providers import provider_failure
from tests.support.model_server import DROP, HANG, ModelServer, Raw, failure

HELLO = [{"role": "user", "content": "hello"}]


def ask_openai(server, timeout=60, **options):
    client = openai.OpenAI(base_url=server.url, api_key="k", max_retries=0, timeout=timeout)
    return list(client.chat.completions.create(model="m", messages=HELLO, **options))


def ask_anthropic(server, timeout=60, **options):
    client = anthropic.Anthropic(base_url=server.url, api_key="k", max_retries=0, timeout=timeout)
    return list(client.messages.create(model="m", max_tokens=9, messages=HELLO, **options))


def ask_google(server, timeout=60):
    options = {"base_url": server.origin, "timeout": int(timeout * 1000)}
    with genai.Client(api_key="k", http_options=options) as client:
        return client.models.generate_content(model="m", contents="hello")


def ask_langgraph(server, timeout=60):
    model = ChatOpenAI(base_url=server.url, api_key="k", max_retries=0, timeout=timeout)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    return graph.add_edge(START, "model").compile().invoke({"messages": HELLO})


every_client = pytest.mark.parametrize(
    "ask", [ask_openai, ask_anthropic, ask_google, ask_langgraph]
)


def error_from(ask, step, **options):
    with ModelServer([step]) as server:
        try:
            ask(server, **options)
        except Exception as error:
            return error
    pytest.fail("the request succeeded")


@every_client
@pytest.mark.parametrize("status", [401, 403, 429, 500, 529])
def test_refusals_and_outages_are_the_providers(ask, status):
    error = error_from(ask, failure(status))
    assert provider_failure(error) is error


@every_client
def test_a_lost_connection_and_a_timeout_are_the_providers(ask):
    for error in (error_from(ask, DROP), error_from(ask, HANG, timeout=0.05)):
        assert provider_failure(error) is error


@every_client
@pytest.mark.parametrize("status", [400, 404, 413])
def test_a_bad_request_is_the_agents(ask, status):
    assert provider_failure(error_from(ask, failure(status))) is None


@pytest.mark.parametrize(
    ("ask", "message"),
    [(ask_google, "API key not valid."), (ask_anthropic, "Your credit balance is too low")],
)
def test_account_trouble_sent_as_a_400_is_the_providers(ask, message):
    assert provider_failure(error_from(ask, failure(400, message)))


@pytest.mark.parametrize(
    "ask",
    [
        lambda server: openai.OpenAI(base_url=server.url),
        lambda server: genai.client.BaseApiClient(http_options={"base_url": server.origin}),
        lambda server: anthropic.Anthropic(base_url=server.url).messages.create(
            model="m", max_tokens=9, messages=HELLO
        ),
    ],
)
def test_a_missing_key_is_not_the_agents(ask):
    assert provider_failure(error_from(ask, "unused"))


@pytest.mark.parametrize("ask", [ask_openai, ask_anthropic])
@pytest.mark.parametrize(
    ("kind", "providers"), [("overloaded_error", True), ("invalid_request_error", False)]
)
def test_an_error_inside_a_stream_goes_by_its_kind(ask, kind, providers):
    event = json.dumps({"type": "error", "error": {"type": kind, "message": "no"}})
    error = error_from(ask, Raw(200, f"event: error\ndata: {event}\n\n"), stream=True)
    assert (provider_failure(error) is error) == providers


@pytest.mark.parametrize("ask", [ask_openai, ask_anthropic])
def test_a_stream_cut_short_is_the_providers(ask):
    assert provider_failure(error_from(ask, Raw(200, ": ", {"Content-Length": 99}), stream=True))


def test_it_is_found_behind_causes_contexts_and_groups():
    limit = error_from(ask_openai, failure(429))
    caused, during = RuntimeError("wrapped"), KeyError("fallback")
    caused.__cause__, during.__context__ = limit, caused
    assert provider_failure(ExceptionGroup("tasks", [ValueError(), during])) is limit


def test_a_bad_request_made_after_a_rate_limit_is_the_agents():
    bad = error_from(ask_openai, failure(400))
    bad.__context__ = error_from(ask_openai, failure(429))
    assert provider_failure(bad) is None


def test_the_agents_own_errors_are_not_mistaken_for_it():
    class RateLimitError(Exception):
        status_code = 429

    looped = ConnectionError("the agent's own database")
    looped.__context__ = looped
    assert provider_failure(RateLimitError()) is None
    assert provider_failure(looped) is None
    assert provider_failure(error_from(ask_openai, "unused", no_such_option=1)) is None
