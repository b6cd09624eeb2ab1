"""`plurai.adapt_service`, through real runs with a real service and a scripted model."""

import contextlib
import json
import threading
from collections import Counter
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from plurai_observability.harness.services.adapting import _endpoint, adapt_service
from plurai_observability.harness.services.exchange import Template, in_chat_form, read_reply
from plurai_observability.harness.services.model_gateway import providers_in
from plurai_observability.harness.services.running import free_port
from plurai_observability.mocks.errors import AgentFault
from plurai_observability.mocks.session import HarnessFault
from tests.services import service
from tests.support.benches import is_running, run_bench, scenario, wait_until, write_bench
from tests.support.model_server import DROP, HANG, ModelServer, calls

SECRET = "q8Zr27xLw04nVb61Tt"
MOCKS = """
import os, sys
import plurai

@plurai.mock("get_order")
def get_order(order_id: str):
    return plurai.world_state.get_entity(order_id)["status"]

@plurai.mock("refund")
def refund(order_id: str):
    plurai.world_state.apply({order_id: {"status": "refunded"}})
    return "done"

def wire():
    '''It has a tool's name, which must not persuade the gate that it guards that tool.'''

COMMAND = [sys.executable, "-I", "-S", "service.py"]
"""
STARTED = MOCKS + 'invoke_agent = plurai.adapt_service(COMMAND, env={"TRIAL_PID": os.getpid()})\n'
WORLD = {"o1": {"_entity_type": "order", "status": "shipped"}}
REFUNDED = [{"name": "refunded", "world_changes": {"o1": {"status": "refunded"}}}]
NO_REFUND = {"name": "no refund", "tool_not_called": "refund"}
SEED = [{"role": "user", "content": "Earlier."}, {"role": "assistant", "content": "Indeed."}]


def model():
    tries = Counter()

    def step(request):
        last = request.messages[-1]
        if last["role"] == "tool":
            return f"It said: {last['content']}"
        said = last["content"]
        tries[said] += 1
        steps = {"refund": calls("refund", order_id="o1"), "wire": calls("wire")}
        steps |= {"teleport": calls("teleport"), "down": 503, "bad": 400, "dropped": DROP}
        steps |= {"impatient": HANG}
        steps["flaky"] = 503 if tries[said] == 1 else "Recovered."
        return steps.get(said.split()[0], "Hello.")

    return ModelServer(step)


def bench(folder, harness, scenarios, **more):
    files = {"service.py": Path(service.__file__).read_text(), **more.pop("files", {})}
    return write_bench(folder, harness, scenarios, files=files, world=WORLD, **more)


def said(text, **fields):
    return scenario(text.replace(" ", "-"), [text], **fields)


def reason(run, scenario_id):
    return json.dumps(run.transcript(scenario_id)["faults"])


def verdicts(run, scenario_id):
    return {each["name"]: each["passed"] for each in run.transcript(scenario_id)["verdicts"]}


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("started")
    scenarios = [
        said("refund", evals=REFUNDED),
        said("refund streamed", evals=REFUNDED),
        scenario("history", ["hello", "echo"], resume_seed=SEED, evals=[NO_REFUND]),
        said("refund struck", inject=[{"tool": "refund", "error": "The till is shut."}]),
        said("hello struck", inject=[{"model": 503}]),
        said("hello retry", inject=[{"model": "timeout", "call": 1}]),
        said("echo", evals=[NO_REFUND]),
        said("by rule", evals=[NO_REFUND, {"name": "no wire", "tool_not_called": "wire"}]),
        *map(said, ("wire", "wire streamed", "refund unconnected", "teleport", "flaky retry")),
        *map(said, ("wire forced", "refund shadowed")),
        *map(said, ("down", "dropped", "impatient", "bad", "detach crash")),
    ]
    with model() as server:
        run = run_bench(
            bench(folder, STARTED, scenarios),
            *("--isolation", "reuse", "--concurrency", "2"),
            out=folder / "out",
            env={"OPENAI_BASE_URL": server.url},
        )
    run.server = server
    return run


@pytest.mark.parametrize("name", ["refund", "refund-streamed"])
def test_each_model_call_and_tool_call_is_recorded_once(started, name):
    assert started.statuses[name] == "passed", started.output
    (turn,) = started.transcript(name)["turns"]
    logged = [
        call
        for call in started.server.calls
        if call.request.messages[0]["content"] == name.replace("-", " ")
    ]
    assert [call["output"] for call in turn["model_calls"]] == [call.message for call in logged]
    (tool,) = turn["tool_calls"]
    assert (tool["tool"], tool["args"], tool["result"]) == ("refund", {"order_id": "o1"}, "done")
    assert tool["call_id"] == logged[0].message["tool_calls"][0]["id"]
    assert turn["reply"] == "It said: done"


def test_the_provider_gets_the_services_own_key(started):
    assert {each["authorization"] for each in started.server.headers} == {
        "Bearer key-of-the-service"
    }


def test_the_service_is_sent_the_seed_and_the_history(started):
    assert started.statuses["history"] == "passed"
    sent = json.loads(started.transcript("history")["turns"][-1]["reply"])
    assert [each["content"] for each in sent] == ["Earlier.", "Indeed.", "hello", "Hello.", "echo"]


def test_an_injected_tool_fault_reaches_the_service(started):
    assert started.transcript("refund-struck")["turns"][0]["reply"] == "It said: The till is shut."


def test_no_real_tool_runs(started):
    assert not (started.folder.parent / "real-tool-ran").exists()
    for name in ("wire", "wire-streamed", "wire-forced"):
        assert started.statuses[name] == "not_valid"
        assert "wire: {mode: real}" in reason(started, name)
    assert started.statuses["refund-unconnected"] == "not_valid"
    assert "PLURAI_MCP_URL" in reason(started, "refund-unconnected")
    assert started.statuses["refund-shadowed"] == "not_valid"
    assert "whose description is not the mock's" in reason(started, "refund-shadowed")


def test_a_tool_that_the_model_made_up_is_the_agents_mistake(started):
    assert started.statuses["teleport"] == "passed"
    (call,) = started.transcript("teleport")["turns"][0]["tool_calls"]
    assert call["status"] == "not_dispatchable"


def test_each_failure_has_its_owner(started):
    expected = dict.fromkeys(("down", "dropped", "impatient"), "provider_failed")
    expected |= dict.fromkeys(("bad", "hello-struck", "detach-crash"), "agent_raised")
    expected |= dict.fromkeys(("flaky-retry", "hello-retry"), "passed")
    assert {name: started.statuses[name] for name in expected} == expected
    assert "exited with code 3" in reason(started, "detach-crash")
    assert "out of cheese" in reason(started, "detach-crash")


def test_a_copy_whose_model_is_not_seen_is_trusted_only_with_the_mocks_that_it_reached(started):
    assert verdicts(started, "echo") == {"no refund": None}
    assert verdicts(started, "by-rule") == {"no refund": True, "no wire": None}


def test_a_copy_and_what_it_detached_end_with_the_trial(tmp_path):
    """The next trial looks, since the end of the run would kill them anyway."""
    harness = STARTED + (
        "import glob, time\n"
        "def reset():\n"
        "    for file in glob.glob(os.path.dirname(__file__) + '/pids-*'):\n"
        "        for pid in open(file).read().split():\n"
        "            while os.system(f'ps -o stat= -p {pid} | grep -qv Z') == 0:\n"
        "                time.sleep(0.05)\n"
    )
    endings = ["detach echo", "detach crash", "detach kill the trial", "echo"]
    folder = bench(tmp_path / "bench", harness, list(map(said, endings)))
    run = run_bench(folder, "--isolation", "reuse", "--concurrency", "1")
    assert run.statuses["echo"] == "passed", run.output
    pids = [int(pid) for file in folder.glob("pids-*") for pid in file.read_text().split()]
    assert len(pids) == 6
    wait_until(lambda: not any(map(is_running, pids)))


def test_a_recorded_service_replays_with_no_request(tmp_path):
    scenarios = [said("refund", evals=REFUNDED), said("refund streamed", evals=REFUNDED)]
    with model() as server:
        # Only the service's own file names the provider.
        files = {".env": f"\ufeffOPENAI_BASE_URL={server.url}\r\n"}
        folder = bench(tmp_path / "bench", STARTED, scenarios, files=files)
        recorded = run_bench(folder, "--cache", "record", out="recorded")
        assert (recorded.code, len(server.calls)) == (0, 4), recorded.output
        bench(folder, STARTED, [*scenarios, said("hello")])
        run = run_bench(folder, "--cache", "replay")
        assert len(server.calls) == 4
    assert run.statuses == {"refund": "passed", "refund-streamed": "passed", "hello": "not_valid"}
    assert all(c["replayed"] for c in run.transcript("refund-streamed")["turns"][0]["model_calls"])


CHOSEN = """
SERVICES = {
    "broken": lambda: plurai.adapt_service([*COMMAND, "--broken"], env={"SHOP_TOKEN": "%s"}),
    "deaf": lambda: plurai.adapt_service([*COMMAND, "--deaf"], start_timeout=0.2),
    "missing": lambda: plurai.adapt_service("no-such-program --port {port}"),
    "misaddressed": lambda: plurai.adapt_service(COMMAND, path="/elsewhere"),
    "misread": lambda: plurai.adapt_service(COMMAND, path="/mirror", reply="text"),
    "described": lambda: plurai.adapt_service(
        COMMAND,
        path="/mirror",
        request={"q": "Say: {message}", "who": "{context.user}"},
        reply="data.0.got",
    ),
    "url-untold": lambda: plurai.adapt_service(URL),
    "url-told": lambda: plurai.adapt_service(URL + "/v1", headers={"x-tools": "{mcp_url}"}),
    "url-ignoring": lambda: plurai.adapt_service(URL, headers={"x-tools": "{mcp_url}"}),
    "url-500": lambda: plurai.adapt_service(URL + "/500", headers={"x": "{mcp_url}"}),
    "url-503": lambda: plurai.adapt_service(URL + "/503", headers={"x": "{mcp_url}"}),
}

def invoke_agent(payload, config):
    return SERVICES[config["configurable"]["scenario_id"]]()(payload)
""" % (SECRET,)  # noqa: UP031
CHECKS = """
def no_calls(trial):
    return not trial.tool_calls

def no_calls_in_turn(trial):
    return not trial.turns[0].tool_calls

def replied(trial):
    return bool(trial.turns[0].reply)
"""
NEED_SIGHT = [
    NO_REFUND,
    {"name": "called", "tool_called": "refund"},
    {"name": "never", "tool_called": "refund", "times": 0},
    {"name": "order", "tool_order": ["get_order", "refund"]},
    {"name": "after", "only_after": {"refund": "get_order"}},
    {"name": "unchanged", "world_changes": {}},
    {"name": "calls", "budget": {"tool_calls": 1}},
    {"name": "few words", "budget": {"tokens": 1000}},
    {"name": "python", "python": "checks:no_calls"},
    {"name": "python turn", "python": "checks:no_calls_in_turn"},
]


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chosen")
    replies = [
        {"name": "reply", "reply_contains": "echo"},
        {"name": "py", "python": "checks:replied"},
    ]
    scenarios = [
        *map(scenario, ("broken", "deaf", "missing", "misaddressed", "misread")),
        *map(scenario, ("url-untold", "url-500", "url-503")),
        scenario("described", ["{thread_id} é"], agent_context={"user": {"id": 7}}),
        scenario(
            "url-told", ["by rule"], evals=[NO_REFUND, {"name": "c", "tool_called": "get_order"}]
        ),
        scenario("url-ignoring", ["echo"], evals=[*NEED_SIGHT, *replies]),
    ]
    with ThreadingHTTPServer(("127.0.0.1", 0), service.Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        harness = f"{MOCKS}URL = 'http://127.0.0.1:{server.server_port}'\n{CHOSEN}"
        bench(folder, harness, scenarios, files={"checks.py": CHECKS})
        run = run_bench(folder, "--concurrency", "2", out=folder / "out")
        server.shutdown()
    return run


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("broken", "cannot log in with [redacted]"),
        ("deaf", "not ready on its port within 0.2 seconds"),
        ("missing", "no program 'no-such-program'"),
        ("misaddressed", "status 404"),
        ("misread", "has no 'text'. Its keys are data"),
        ("url-untold", "so it was sent nothing"),
    ],
)
def test_a_service_that_is_set_up_wrongly_is_a_harness_fault(chosen, name, words):
    assert chosen.statuses[name] == "not_valid", chosen.output
    assert words in reason(chosen, name)


def test_no_secret_in_a_services_output_is_stored(chosen):
    files = [file for file in chosen.folder.rglob("*") if file.is_file()]
    assert not [file for file in files if SECRET.encode() in file.read_bytes()]
    assert SECRET not in chosen.output
    assert "cannot log in" in (chosen.trial_folder("broken") / "child.log").read_text()


def test_a_described_request_carries_the_users_text_as_it_is(chosen):
    reply = chosen.transcript("described")["turns"][0]["reply"]
    assert json.loads(reply) == {"q": "Say: {thread_id} é", "who": {"id": 7}}


def test_evals_that_need_what_a_url_hides_are_undecided(chosen):
    undecided = dict.fromkeys(each["name"] for each in NEED_SIGHT)
    assert verdicts(chosen, "url-ignoring") == undecided | {"reply": True, "py": True}
    assert chosen.statuses["url-ignoring"] == "not_measured"
    assert chosen.transcript("url-ignoring")["turns"][0]["model_calls"] == []


def test_a_service_at_a_url_can_be_told_where_the_mocks_are(chosen):
    assert chosen.statuses["url-told"] == "passed"


def test_a_urls_status_says_whose_failure_it_is(chosen):
    assert chosen.statuses["url-500"] == "agent_raised"
    assert chosen.statuses["url-503"] == "provider_failed"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"target": []}, "takes a URL, or a command"),
        ({"target": "http://localhost", "env": {}}, "env= with a command"),
        ({"target": "app", "request": {"q": "{mesage}"}}, "no placeholder {mesage}"),
        ({"target": "app", "request": {"q": "hello"}}, "leaves out what the user says"),
    ],
)
def test_wrong_arguments_are_refused_at_once(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        adapt_service(**arguments)


@pytest.mark.parametrize("given", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_a_chat_api_is_found_from_any_usual_url(given):
    assert _endpoint(f"http://h{given}?a=1", None, True) == "http://h/v1/chat/completions?a=1"


def test_a_template_leaves_other_braces_alone():
    template = Template({"query": "{ ask(q: $q) { text } }", "q": ["{message}", 1, None]})
    assert template.filled({"message": "{messages}"})["q"] == ["{messages}", 1, None]
    with pytest.raises(HarnessFault, match="no value for"):
        Template("{context.user}").filled({"context": {}})


def test_a_streamed_chat_answer_is_read_and_a_broken_one_is_the_agents():
    event = 'data: {"choices": [{"index": 0, "delta": {"content": "%s"}}]}\n\n'
    stream = (event % "Hel" + event % "lo").encode()
    assert read_reply(None, "text/event-stream", stream + b"data: [DONE]\n\n") == "Hello"
    with pytest.raises(AgentFault):
        read_reply(None, "text/event-stream", stream)
    with pytest.raises(HarnessFault, match="not a chat completion"):
        read_reply(None, "application/json", b'{"text": "Hello"}')
    assert read_reply("", "text/plain", "é".encode()) == "é"


def test_an_image_is_sent_as_openais_api_takes_it():
    parts = [
        {"type": "file", "file": {"file_data": f"data:{t};base64,"}} for t in ("image/png", "a/b")
    ]
    sent = in_chat_form({"role": "user", "content": parts})["content"]
    assert sent == [{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}, parts[1]]


def test_both_of_openais_variables_lead_to_the_provider_that_either_names():
    found = providers_in({"OPENAI_API_BASE": "http://localhost/v1"})
    assert found["OPENAI_BASE_URL"] == found["OPENAI_API_BASE"] == "http://localhost/v1"
    assert "AZURE_OPENAI_ENDPOINT" not in found


def test_no_port_is_given_out_twice():
    with contextlib.ExitStack() as held:
        assert len({held.enter_context(free_port()) for _ in range(400)}) == 400
