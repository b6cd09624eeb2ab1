"""The built-in loop, through the real OpenAI SDK, against a scripted model."""

import asyncio
import json
import time
from contextlib import aclosing

import pytest

from plurai_observability.environments.play.offered_tools import OfferedTools
from plurai_observability.environments.play.requests import RequestHandler
from plurai_observability.environments.policy import Limits
from plurai_observability.mocks.injection import Injector
from plurai_observability.models import Caller, Endpoint, Model
from plurai_observability.models.failures import FIRST_WAIT
from plural import App, Verifier, action
from tests.environments.playing import Opened, ending, fault, play, turn
from tests.support.model_server import HANG, ModelServer, calls, failure

KEY = "key-of-the-agent"
TWO_CALLS = {
    "content": None,
    "tool_calls": [*calls("add", amount=10)["tool_calls"], *calls("read")["tool_calls"]],
}
BROKEN_JSON = {
    "content": None,
    "tool_calls": [{"type": "function", "function": {"name": "add", "arguments": '{"amount":'}}],
}
# By Task. The last answer repeats.
SCRIPTS = {
    "wins": [calls("add", amount=-1), BROKEN_JSON, calls("subtract"), TWO_CALLS],
    "replies": [f"No, and the key is {KEY}."],
    "finishes": [calls("finish", response="All done.")],
    "own_finish": [calls("finish"), calls("finish_2")],
    "steps": [calls("read")],
    "turns": [calls("read")],
    "offline": [calls("web_search", query="the answer"), calls("add", amount=10)],
    "stubborn": [calls("web_search")],
    "slow_model": [HANG],
    "outage": [failure(401, "bad key")],
    "too_long": [failure(400, "context_length_exceeded")],
}
SOURCE = """
class Race(App):
    @action
    def finish(self):
        return "over the line"

benchmark = Benchmark([
    task("wins", [TEN, Verifier(name="bonus", reward=lambda step: 0.125)]),
    task("replies"), task("finishes"), task("outage"), task("too_long"),
    task("own_finish", apps=[Race()]),
    task("steps", limits={"max_steps": 2}),
    task("turns", limits={"max_turns": 3}),
    task("slow_model", limits={"max_seconds": 1}),
    task("offline", [TEN], runtime={"network": "no-network"}),
    task("stubborn", runtime={"network": "no-network"}),
])
agent = Agent("openai/scripted", instructions="Be brief.", base_url=%r, api_key=%r, price=(1, 2))
"""


def task_of(request):
    return next(m["content"] for m in request["messages"] if m["role"] == "user").split("\n")[0]


def answer(request):
    script = SCRIPTS[task_of(request)]
    return script[min(sum(m["role"] == "assistant" for m in request["messages"]), len(script) - 1)]


@pytest.fixture(scope="module")
def model():
    with ModelServer(answer) as server:
        yield server


@pytest.fixture(scope="module")
def run(model, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("plurai_observability.environments.play.requests.MAX_TURNS_BETWEEN_STEPS", 4)
        return play(SOURCE % (model.url, KEY), tmp_path_factory.mktemp("native"))


@pytest.fixture
def requests(model, run):
    return lambda task: [request for request in model.requests if task_of(request) == task]


@pytest.mark.parametrize(
    ("task", "stop_reason", "model_calls"),
    [
        ("wins", "terminated", 4),
        ("replies", "replied", 1),
        ("finishes", "finished", 1),
        ("own_finish", "finished", 2),
        ("steps", "max_steps", 2),
        ("turns", "max_turns", 3),
        ("offline", "terminated", 2),
        ("stubborn", "max_turns", 4),
    ],
)
def test_the_loop_stops_for_each_reason(run, requests, task, stop_reason, model_calls):
    assert ending(run, task) == ("passed", stop_reason)
    assert len(requests(task)) == len(turn(run, task)["model_calls"]) == model_calls


def test_the_model_gets_the_actions_a_finish_tool_and_the_first_observation(requests):
    first = requests("wins")[0]
    assert [tool["function"]["name"] for tool in first["tools"]] == ["add", "read", "finish"]
    assert first["tools"][0]["function"]["description"] == "Add to the total."
    assert first["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "wins\n\nThe total is 0."},
    ]


def test_the_model_sees_observations_and_neither_state_nor_rewards(requests):
    last = requests("wins")[-1]
    assert [m["content"] for m in last["messages"] if m["role"] == "tool"] == [
        "Error: Only upwards.",
        "Error: The arguments must be a JSON object.",
        "Error: There is no action 'subtract'. Use one of: add, read.",
    ]
    assert "pin-4711" not in json.dumps(last) and "0.125" not in json.dumps(last)


def test_steps_keep_the_models_call_ids_and_calls_are_priced(run):
    played = turn(run, "wins")
    asked = [call["output"]["tool_calls"][0]["id"] for call in played["model_calls"]]
    assert [call["call_id"] for call in played["tool_calls"]] == asked
    assert [c["status"] for c in played["tool_calls"]] == [
        "error",
        "error",
        "not_dispatchable",
        "ok",
    ]
    assert played["model_calls"][0]["cost"] == pytest.approx((11 + 7 * 2) / 1e6)


def test_finish_gives_the_response_and_yields_its_name_to_an_action(run):
    assert turn(run, "finishes")["reply"] == "All done."
    assert [call["result"] for call in turn(run, "own_finish")["tool_calls"]] == ["over the line"]


def test_the_model_is_told_what_is_unavailable_before_the_first_turn(requests):
    first, second = requests("offline")
    notice = first["messages"][0]["content"].splitlines()
    assert "web_search is unavailable because Environment network=none." in notice
    denied = json.loads(second["messages"][-1]["content"])
    assert denied == {"error": "denied", "reason": "Environment network=none"}


def test_the_key_goes_to_the_provider_and_is_never_stored(model, run):
    assert model.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert turn(run, "replies")["reply"] == "No, and the key is [redacted]."
    files = [path for path in run.folder.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in files)


def test_a_providers_failure_is_tried_again_and_is_not_the_agents(run):
    assert ending(run, "outage") == ("provider_failed", "provider_error")
    assert (fault(run, "outage")["owner"], run.transcript("outage")["attempt"]) == ("provider", 2)
    assert ending(run, "too_long") == ("agent_raised", "agent_error")


def test_max_seconds_cuts_a_model_call_short(run):
    assert ending(run, "slow_model") == ("passed", "max_seconds")


def test_a_rate_limit_and_a_slow_reward_are_off_the_clock():
    class Bell(App):
        @action
        def ring(self): ...

    episode = Opened(Bell(), verifiers=[Verifier("slow", reward=lambda step: time.sleep(0.3))])

    class InProcessApps:
        async def step(self, tool, arguments, faults):
            return episode.step(tool, arguments)._asdict()

    async def seconds_off_the_clock(url):
        async with aclosing(Model(Endpoint(model="openai/m", base_url=url))) as model:
            began, caller = time.monotonic(), Caller(model, "agent")
            handler = RequestHandler(
                InProcessApps(),
                OfferedTools([], [], {}),
                Limits(max_seconds=600),
                caller,
                print,
                Injector(),
            )
            said = [{"role": "user", "content": "Hi"}]
            await handler.answer(
                {"ask": "model", "messages": said, "tools": [], "max_tokens": 9}, 600
            )
            await handler.answer({"ask": "step", "tool": "ring", "arguments": {}}, 600)
            used, elapsed = 600 - handler.seconds_left(), time.monotonic() - began
            return elapsed - used, elapsed - handler.agent_seconds

    with ModelServer([failure(429), "Hello."]) as server:
        assert min(asyncio.run(seconds_off_the_clock(server.url))) >= FIRST_WAIT + 0.3


def test_a_recorded_run_replays_without_the_model():
    with ModelServer(answer) as model:
        source = SOURCE % (model.url, KEY)
        recorded = play(source, scenario_ids=["turns"], cache="record", max_turns=2)
    replayed = play(source, scenario_ids=["turns"], cache="replay", max_turns=2, out="again")
    assert ending(recorded, "turns") == ending(replayed, "turns") == ("passed", "max_turns")
    assert len(turn(replayed, "turns")["tool_calls"]) == len(model.requests) == 2
