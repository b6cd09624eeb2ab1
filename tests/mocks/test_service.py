import asyncio
import inspect
import socket

import pytest

import plurai
from tests.support.benches import run_bench, scenario, write_bench

WORLD = {"entities": {"n": {"_entity_type": "counter", "value": 0}}}


def add(amount):
    value = plurai.world_state.get_entity("n")["value"] + amount
    plurai.world_state.apply({"n": {"value": value}})
    return value


@pytest.fixture
def service():
    with plurai.MockService(port=0, handlers={"add": add}) as serving:
        yield serving


def test_before_configure_there_is_no_url_session_or_world():
    assert (plurai.mock_service_url(), plurai.active_session_id()) == (None, None)
    assert plurai.world_state_snapshot() == {}
    with pytest.raises(RuntimeError, match="configure"):
        plurai.start_session("s", WORLD)


def test_a_snapshot_needs_an_active_session():
    plurai.configure(mode="local")
    with pytest.raises(RuntimeError, match="No simulation session"):
        plurai.world_state_snapshot()


def test_local_mode_ignores_the_urls_address_and_serves_the_registered_mocks():
    plurai.mock("add")(add)
    assert plurai.configure("http://127.0.0.1:1", mode="local") is None
    plurai.start_session("s", WORLD)
    client = plurai.MockServiceClient(plurai.mock_service_url())
    assert plurai.mock_result(client.call_tool("s", "add", {"amount": 2})) == 2
    assert plurai.get_full_state()["n"]["value"] == 2


def test_connecting_to_nothing_raises_and_never_falls_back():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="No mock service answers"):
            plurai.configure(f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert plurai.mock_service_url() is None


def test_a_url_without_its_token_is_refused(service):
    with pytest.raises(RuntimeError, match="whole URL"):
        plurai.configure(service.url.rpartition("/")[0])
    with pytest.raises(ValueError, match="not both"):
        plurai.configure(service.url, mock_service_url=f"{service.url}x")


def test_a_connected_process_reads_writes_and_calls_over_http(service):
    plurai.configure(mock_service_url=service.url)
    assert plurai.start_session("s", WORLD, {"user": "u"})["session_id"] == "s"
    assert (plurai.mock_service_url(), plurai.active_session_id()) == (service.url, "s")
    assert plurai.get_simulation_context().agent_context == {"user": "u"}
    plurai.world_state.apply({"n": {"value": 5}})
    assert plurai.mock_wrap(add)(2) == 7
    assert plurai.world_state.query("counter", value=7)[0]["id"] == "n"
    (event,) = plurai.get_events("s")
    assert (event["args"], event["world_changes"]) == ({"amount": 2}, {"n": {"value": 7}})
    with pytest.raises(RuntimeError, match="no session 'other'"):
        plurai.get_full_state("other")


@pytest.mark.parametrize("mode", ["local", "connect"])
def test_each_asyncio_task_has_its_own_session(service, mode):
    plurai.mock("add")(add)
    plurai.configure(service.url, mode=mode)

    async def play(amount):
        plurai.start_session(f"s{amount}", WORLD)
        for _ in range(3):
            await asyncio.sleep(0)
            plurai.mock_wrap(add)(amount)
        return plurai.active_session_id(), plurai.get_full_state()["n"]["value"]

    async def together():
        return await asyncio.gather(play(1), play(10))

    assert asyncio.run(together()) == [("s1", 3), ("s10", 30)]
    assert len(plurai.get_events("s10")) == 3


def test_the_default_address_and_the_deprecated_name():
    defaults = inspect.signature(plurai.MockService).parameters
    assert (defaults["host"].default, defaults["port"].default) == ("127.0.0.1", 8199)
    with pytest.warns(DeprecationWarning, match="use MockService"):
        assert isinstance(plurai.LocalMockService(port=0), plurai.MockService)


HARNESS = """
import asyncio, subprocess, sys, threading
import plurai

@plurai.mock("add")
def add(amount):
    plurai.world_state.apply({f"by-{amount}": {"_entity_type": "entry"}})

tool = plurai.mock_wrap(add)
JOIN = "import plurai, sys; plurai.configure(sys.argv[1])\\ndef add(amount): ...\\n"

async def invoke_agent(payload, config):
    thread = threading.Thread(target=tool, args=(1,))
    thread.start()
    thread.join()
    await asyncio.create_task(asyncio.to_thread(tool, 2))
    code = JOIN + "plurai.mock_wrap(add)(3)"
    subprocess.run([sys.executable, "-c", code, plurai.mock_service_url()], check=True)
    return str(plurai.active_session_id() == config["configurable"]["thread_id"])
"""


def test_an_agents_threads_tasks_and_subprocesses_reach_the_trials_mocks():
    transcript = run_bench(write_bench("bench", HARNESS)).transcript()
    (turn,) = transcript["turns"]
    assert (transcript["status"], turn["reply"]) == ("passed", "True")
    assert [call["args"]["amount"] for call in turn["tool_calls"]] == [1, 2, 3]
    assert list(transcript["world_changes"]) == ["by-1", "by-2", "by-3"]


def test_mock_answers_stand_in_for_a_missing_handler_only():
    harness = """
        import plurai

        def status(order): ...
        def total(order): ...
        plurai.mock("total")(lambda order: "from the handler")

        def invoke_agent(payload):
            seen = []
            for tool, order in [(status, "a"), (status, "b"), (status, "a"), (status, "a"),
                                (total, "a"), (status, payload["messages"][0]["content"])]:
                try:
                    seen.append(plurai.mock_wrap(tool)(order))
                except plurai.MockToolError as error:
                    seen.append(error.message[:4])
            return ",".join(seen)
    """
    answers = [
        {"tool": "status", "args": {"order": "a"}, "result": "open"},
        {"tool": "status", "args": {"order": "a"}, "result": "shipped"},
        {"tool": "status", "args": {"order": "b"}, "error": "gone"},
        {"tool": "total", "result": "recorded"},
    ]
    scenarios = [scenario(name, [name], mock_answers=answers) for name in ("a", "unrecorded")]
    run = run_bench(write_bench("bench", harness, scenarios))
    assert run.statuses == {"a": "passed", "unrecorded": "not_valid"}
    reply = run.transcript("a")["turns"][0]["reply"]
    assert reply == "open,gone,shipped,shipped,from the handler,shipped"
