import threading
from pathlib import Path

import pytest

from plurai_observability.records.metrics import agent_tokens
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.backend.embedded import EmbeddedBackend
from plurai_observability.simulation.backend.server import BackendServer
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError
from tests.models.cast import DONE, POLITE, REFUNDED, cast, goal, play, says, shop, votes
from tests.simulation.backend import test_played_tools as tools
from tests.support.benches import run_bench

OUR_CALL = (11 * 0.15 + 7 * 0.60) / 1e6
AGENT_CALL = (1000 * 2.5 + 100 * 10) / 1e6


def customer(request):
    return DONE if "Refunded." in request["messages"][1]["content"] else says("Yes, go ahead.")


def test_tokens_and_cost_are_kept_apart_by_role(serve):
    serve(cast(user=customer, judge=[votes("pass")]))
    run = play(shop(goal(evals=[POLITE | {"votes": 3}])))
    usage = run.summary["usage"]
    assert {role: used["calls"] for role, used in usage.items()} == {
        "agent": 1,
        "simulator": 2,
        "judge": 3,
    }
    assert (usage["judge"]["input_tokens"], usage["judge"]["output_tokens"]) == (33, 21)
    assert usage["judge"]["cost"] == pytest.approx(3 * OUR_CALL)
    assert usage["agent"]["cost"] == pytest.approx(AGENT_CALL)
    with RunStore(run.folder) as store:
        assert agent_tokens(store.trial(1).events) == 1100


def test_a_run_stops_at_its_cost_and_resumes(serve, caplog):
    serve(cast(user=customer))
    bench = shop(*(goal(name) for name in "abcd"))
    run = play(bench, max_cost=1.5 * AGENT_CALL, concurrency=1)
    assert (run.statuses, run.summary["complete"]) == ({"a": "passed", "b": "passed"}, False)
    assert "left 2 of its trials unplayed" in caplog.text
    assert len(play(bench, max_cost=1.5 * AGENT_CALL, resume=True).statuses) == 2
    assert play(bench, resume=True, max_cost=1).summary["counts"]["passed"] == 4


def test_a_cost_limit_needs_a_price(serve, monkeypatch):
    serve(cast(user=customer))
    monkeypatch.setenv("SIMULATOR__MODEL", "openai/home-made")
    bench = shop(goal())
    with pytest.raises(UsageError, match="Set SIMULATOR__PRICE"):
        play(bench, max_cost=1)
    unpriced = play(bench, out="free").summary["usage"]["simulator"]
    assert (unpriced["cost"], unpriced["unpriced_calls"]) == (None, 2)
    monkeypatch.setenv("SIMULATOR__PRICE", "1000,0")
    assert play(bench, max_cost=1).summary["usage"]["simulator"]["cost"] == pytest.approx(0.022)


def test_a_recording_replays_each_trial_with_no_server_and_no_key(serve, monkeypatch):
    def user(request, openings=iter([says("Yes, go ahead."), says("Never mind.")])):  # noqa: B008
        return DONE if "CONVERSATION" in request["messages"][1]["content"] else next(openings)

    serve(cast(user=user, judge=[votes("pass"), votes("fail"), votes("pass")]))
    bench = shop(goal(evals=[REFUNDED, POLITE | {"votes": 3}]))
    with pytest.raises(UsageError, match="--cache record"):
        play(bench, cache="replay")
    recorded = play(bench, out="recorded", trials=2, cache="record")
    monkeypatch.delenv("SIMULATOR__BASE_URL")
    replayed = run_bench(bench, "--trials", 3, "--cache", "replay")
    for trial in (1, 2):
        old, new = recorded.transcript(trial=trial), replayed.transcript(trial=trial)
        assert (new["turns"][0]["user"], new["verdicts"]) == (
            old["turns"][0]["user"],
            old["verdicts"],
        )
    assert replayed.transcript(trial=3)["status"] == "not_valid"
    assert replayed.summary["usage"]["simulator"]["cost"] == 0
    assert "Judge model: 6 calls, 66 tokens in, 42 out, $0.00" in replayed.output


def test_a_served_backend_plays_every_role_with_its_own_settings(serve, monkeypatch):
    user = [says("Refund."), DONE]
    model = serve(cast(user=user, judge=[votes("pass")], tool=[tools.GOOD], review=[tools.VALID]))
    config = {"tools": {"refund": {"mode": "model", "descriptor": tools.DESCRIPTOR}}}
    bench = shop(goal(evals=[REFUNDED, POLITE]), harness=tools.HARNESS, config=config)
    server = BackendServer(EmbeddedBackend(bench, Settings()), "127.0.0.1", 0, None)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        monkeypatch.delenv("SIMULATOR__MODEL")
        monkeypatch.setenv("BACKEND__URL", server.url)
        runs = [play(bench, out=mode, cache=mode, max_cost=1) for mode in ("record", "replay")]
    finally:
        server.stop()
        thread.join()
    for run in runs:
        assert run.statuses == {"s1": "passed"}
        assert list(run.summary["usage"]) == ["simulator", "judge", "tool"]
        assert POLITE["judge"] not in str(run.transcript())
    assert len(model.requests) == len(list(Path(bench, "model_cache").glob("*.json"))) == 5
