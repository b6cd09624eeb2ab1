"""The real server and the real client, over loopback."""

import asyncio
import contextlib
import http.client
import importlib
import socket
import sys
import threading

import httpx2
import pytest

from plurai_observability.records.events import FaultEvent, ModelCall, ToolEvent, TurnEvent
from plurai_observability.records.scenarios import Exchange, Played, Selection, TrialKey
from plurai_observability.simulation.backend import api
from plurai_observability.simulation.backend.client import OrchestratorClient, RetryPolicy
from plurai_observability.simulation.backend.embedded import EmbeddedBackend
from plurai_observability.simulation.backend.protocol import BackendError
from plurai_observability.simulation.backend.server import BackendServer
from plurai_observability.util.errors import UsageError
from tests.models.cast import play
from tests.support.bench_files import one_set, write_files
from tests.support.benches import scenario, write_bench

KEY = TrialKey(set_id="main", scenario_id="a/b ?é")
QUICK = RetryPolicy(attempts=3, first_delay=0.001)
HISTORY = [Exchange(index=1, user="one", reply="…", interrupt={"choices": [1]})]
PLAYED = Played(
    events=[
        ToolEvent(turn=1, tool="pay", args={"n": 10**30, "ok": True}, result=[1.0]),
        TurnEvent(index=1, reply="Done ✓", model_calls=[ModelCall(input_tokens=3)]),
        FaultEvent(owner="provider", message="slow"),
    ],
    written={"o1": None},
)


@pytest.fixture
def backend():
    entry = scenario(
        KEY.scenario_id,
        ["one", {"text": "two", "files": ["../a.png"], "interrupt_choice": 1}, "three"],
        [
            {"name": "paid", "tool_called": "pay", "args": {"n": 10**30, "ok": True}},
            {"name": "said", "reply_contains": "the expected answer"},
        ],
        inject=[{"tool": "pay", "result": None}],
    )
    files = {"plurai.config.yaml": "agent.io.input: [text, file]", "a.png": b"\x89PNG"}
    world = {"o1": {"_entity_type": "order"}}
    return EmbeddedBackend(write_files(files | one_set(entry, world=world)))


@contextlib.contextmanager
def served(backend, api_key=None, **options):
    server = BackendServer(backend, "127.0.0.1", 0, api_key, **options)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server.url
    finally:
        server.stop()
        thread.join()


def ask(url, operation, *arguments, **options):
    async def call():
        async with OrchestratorClient(url, **{"retry": QUICK, **options}) as client:
            return await getattr(client, operation)(*arguments)

    return asyncio.run(call())


def test_served_answers_equal_embedded_ones_without_the_expected_answers(backend):
    async def answers(source):
        return [
            await source.catalog(Selection()),
            await source.setup(KEY),
            await source.shared_world("main"),
            await source.next_turn(KEY, HISTORY, None),
            await source.next_turn(KEY, HISTORY, 1),
            await source.score(KEY, PLAYED),
        ]

    expected = asyncio.run(answers(backend))
    assert [verdict.passed for verdict in expected[-1].verdicts] == [True, False]
    expected[0].items = list(expected[0].items)
    expected[0].items[0].expected = expected[1].item.expected = {}
    with served(backend, show_expected=True) as url:
        client = OrchestratorClient(f"{url}/")
        # One client serves a script that starts several event loops.
        assert asyncio.run(answers(client)) == asyncio.run(answers(client)) == expected
        assert (
            "expected answer" not in httpx2.post(f"{url}/v1/catalog", json={"selection": {}}).text
        )


def test_what_a_failed_eval_expected_stays_in_the_servers_log(backend):
    lines = []
    with served(backend, log=lines.append) as url:
        scoring = ask(url, "score", KEY, PLAYED)
    assert [verdict.passed for verdict in scoring.verdicts] == [True, False]
    assert "expected answer" not in repr(scoring)
    assert ["the expected answer" in line for line in lines] == [True]


def test_a_usage_error_crosses_as_it_is(backend):
    with served(backend) as url, pytest.raises(UsageError, match=r"^There is no scenario set 'x'"):
        ask(url, "shared_world", "x")


def test_a_retry_after_a_lost_answer_does_not_advance_the_conversation(backend):
    next_turn, moves = backend.next_turn, []

    async def lose_two_answers(**arguments):
        moves.append(await next_turn(**arguments))
        if len(moves) < 3:
            raise OSError
        return moves[-1]

    backend.next_turn = lose_two_answers
    with served(backend) as url:
        assert ask(url, "next_turn", KEY, HISTORY, None).turn.text == "two"
    assert [move.turn.text for move in moves] == ["two"] * 3


def test_a_server_that_keeps_failing_is_a_backend_error_that_quotes_no_eval(backend):
    async def fail(**arguments):
        raise KeyError("the expected answer")

    backend.score = fail
    with (
        served(backend) as url,
        pytest.raises(BackendError, match=r"attempt 3.*KeyError") as raised,
    ):
        ask(url, "score", KEY, PLAYED)
    assert "expected answer" not in str(raised.value)


@pytest.mark.parametrize(("listens", "cause"), [(False, "ConnectError"), (True, "ReadTimeout")])
def test_a_server_that_is_away_or_silent_is_a_backend_error(listens, cause):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if listens:
            own.listen()
        with pytest.raises(BackendError, match=f"attempt 1 .{cause}"):
            ask(f"http://127.0.0.1:{own.getsockname()[1]}", "setup", KEY, timeout=0.1, retry=0)


def test_the_wait_grows_and_follows_retry_after_up_to_a_limit():
    policy = RetryPolicy(first_delay=1, max_delay=30)
    assert 0.5 <= policy.delay(1) <= 1
    assert 4 <= policy.delay(4, "soon") <= 8
    assert (policy.delay(1, "7"), policy.delay(1, "3600"), policy.delay(5000)) == (7, 30, 30)


def test_a_key_is_checked(backend):
    with served(backend, "right") as url:
        assert ask(url, "setup", KEY, api_key="right\n").item.scenario_id == KEY.scenario_id
        assert httpx2.get(f"{url}/v1/health").json() == {"result": "ok"}
        for api_key in (None, "wrong", "é"):
            with pytest.raises(UsageError, match="BACKEND__API_KEY"):
                ask(url, "setup", KEY, api_key=api_key)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "bench.example"])
def test_any_address_but_loopback_needs_a_key(backend, host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it tried to bind"))
    with pytest.raises(UsageError, match="needs a key"):
        BackendServer(backend, host, 0, None)


def test_bad_requests_are_refused(backend, monkeypatch):
    monkeypatch.setattr(api, "MAX_BODY_BYTES", 10_000)
    with served(backend) as url, httpx2.Client(base_url=f"{url}/v1") as raw:
        for headers in ({"Origin": "null"}, {"Host": "bench.example"}):
            assert raw.post("catalog", json={"selection": {}}, headers=headers).status_code == 403
        for body in (b"", b"\xff", b"[]", b"[" * 9000, b'{"key": {"set_id": 1}}'):
            assert raw.post("setup", content=body).json()["error"].startswith("Malformed request")
        assert raw.post("setup", content=iter([b" " * 6000] * 2)).status_code == 413
        with pytest.raises(BackendError, match="over the limit"):
            ask(url, "shared_world", "x" * 20_000)
        with pytest.raises(UsageError, match="does not serve /v1"):
            ask(f"{url}/elsewhere", "setup", KEY)


def test_an_oversized_body_is_refused_before_it_is_sent(backend):
    with served(backend) as url:
        connection = http.client.HTTPConnection(url.removeprefix("http://"))
        with contextlib.closing(connection):
            connection.request("POST", "/v1/score", headers={"Content-Length": str(2**40)})
            assert connection.getresponse().status == 413


def test_an_oversized_trial_is_unscored_and_the_run_goes_on(monkeypatch):
    monkeypatch.setattr(api, "MAX_BODY_BYTES", 20_000)
    harness = "def invoke_agent(payload): return 'x' * int(payload['messages'][0]['content'])"
    long = scenario("long", ["30000"])
    longer = scenario("longer", ["30000", {"text": "1"}])
    bench = write_bench("bench", harness, [long, longer, scenario("short", ["1"])])
    with served(EmbeddedBackend(bench)) as url:
        monkeypatch.setenv("BACKEND__URL", url)
        run = play(bench)
    assert run.statuses == {"long": "not_valid", "longer": "not_valid", "short": "passed"}
    assert "over the limit" in run.transcript("long")["reason"]


def test_a_port_in_use_names_the_remedy(backend):
    with socket.create_server(("127.0.0.1", 0)) as own, pytest.raises(UsageError, match="--port"):
        BackendServer(backend, "127.0.0.1", own.getsockname()[1], None)


@pytest.mark.parametrize("url", ["", "localhost:8200", "http://", "http://localhost:port"])
def test_a_malformed_url_is_refused_at_once(url):
    with pytest.raises(UsageError, match="BACKEND__URL"):
        OrchestratorClient(url)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "plurai_observability.simulation.backend.server")
    with pytest.raises(UsageError, match=r"pip install .*\[server\]"):
        importlib.import_module("plurai_observability.simulation.backend.server")
