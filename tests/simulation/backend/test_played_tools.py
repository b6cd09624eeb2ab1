import json
import time

import pytest

from plurai_observability.mocks.model_tools import check_writes, rows_to_show
from plurai_observability.mocks.world import WorldWriteError
from plurai_observability.records.config import ToolDescriptor
from plurai_observability.records.metrics import agent_seconds
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError
from tests.models.cast import REFUNDED, WORLD, cast, play, shop, shown_to
from tests.support.benches import scenario
from tests.support.model_server import failure

HARNESS = """
    import plurai

    @plurai.mock_wrap
    def refund(order_id):
        raise SystemExit("the real tool ran")

    def invoke_agent(payload, config=None):
        try:
            return str(refund("o1"))
        except Exception as error:
            return f"failed: {error}"
"""
DESCRIPTOR = {
    "description": "Refunds an order.",
    "writes_to": ["order"],
    "business_rules": ["Only shipped orders."],
    "post_conditions": ["The order's status is refunded."],
}
CUSTOMER = {"c1": {"_entity_type": "customer", "credit": 0}}
GOOD = json.dumps({"result": {"ok": True}, "writes": {"o1": {"status": "refunded"}}})
STRAY = json.dumps({"result": 1, "writes": {"o1": {"status": "x"}, "c1": {"credit": 9}}})
LAZY = json.dumps({"result": {"ok": True}})
VALID, INVALID = (json.dumps({"reason": "Still shipped.", "valid": v}) for v in (True, False))


def bench(harness=HARNESS, descriptor=DESCRIPTOR):
    config = {"tools": {"refund": {"mode": "model", "descriptor": descriptor}}}
    return shop(scenario(evals=[REFUNDED]), harness=harness, config=config, world=WORLD | CUSTOMER)


def test_wrong_answers_are_sent_back_until_one_keeps_the_descriptor(serve):
    server = serve(cast(tool=[STRAY, LAZY, GOOD], review=[INVALID, VALID]))
    run = play(bench())
    transcript = run.transcript()
    (call,) = transcript["turns"][0]["tool_calls"]
    assert transcript["status"] == "passed"
    assert (call["mode"], call["result"]) == ("model", {"ok": True})
    assert call["world_changes"] == transcript["world_changes"] == {"o1": {"status": "refunded"}}
    assert run.summary["usage"]["tool"]["calls"] == 5
    first, _, third = shown_to("tool", server)
    assert "Only shipped orders." in first
    assert "north-dock" in first
    assert "Still shipped." in third


@pytest.mark.parametrize(
    ("tool", "review", "status", "reason"),
    [
        (
            json.dumps({"result": 1, "writes": {"c2": CUSTOMER["c1"]}}),
            VALID,
            "not_valid",
            "writes_to",
        ),
        (json.dumps({"result": 1, "writes": {"c1": WORLD["o1"]}}), VALID, "not_valid", "refused"),
        (LAZY, INVALID, "not_valid", "Still shipped"),
        (failure(500), VALID, "provider_failed", "refund could not be played"),
        (json.dumps({"error": "Too late."}), VALID, "failed", "expected"),
    ],
    ids=["outside", "unseen", "post-condition", "outage", "the tool's own error"],
)
def test_an_answer_that_is_not_a_success_writes_nothing(serve, tool, review, status, reason):
    serve(cast(tool=[tool], review=[review]))
    transcript = play(bench()).transcript()
    assert (transcript["status"], transcript["world_changes"]) == (status, {})
    assert reason in transcript["reason"]
    assert transcript["turns"][0]["reply"].startswith("failed: ")


@pytest.mark.parametrize("answer", [{"error": "The database is down."}, {"result": "o1 is lost"}])
def test_an_answer_that_the_model_made_up_does_not_count_against_the_agent(serve, answer):
    serve(cast(tool=[json.dumps(answer)], review=[INVALID]))
    assert play(bench(descriptor={"description": "Refunds."})).statuses == {"s1": "not_valid"}


def test_the_judges_model_checks_what_an_answer_really_changes(serve, monkeypatch):
    restated = json.dumps({"result": "Refunded.", "writes": WORLD})
    server = serve(cast(tool=[restated, GOOD], review=[INVALID, VALID]))
    monkeypatch.setenv("JUDGE__MODEL", "openai/stronger")
    assert play(bench()).statuses == {"s1": "passed"}
    assert [request["model"] for request in server.requests] == ["gpt-4o-mini", "stronger"] * 2
    assert shown_to("review", server)[0].endswith('"writes": {}}')


def test_parallel_calls_each_get_their_own_answer(serve):
    harness = """
        import asyncio, plurai

        @plurai.mock_wrap
        async def refund(order_id): ...

        async def invoke_agent(payload, config=None):
            return str(await asyncio.gather(*map(refund, "abcd")))
    """

    def echo(request):
        arguments = json.loads(request["messages"][1]["content"].splitlines()[-1])
        return json.dumps({"result": arguments["order_id"]})

    serve(cast(tool=echo, review=[VALID]))
    transcript = play(bench(harness, {"description": "Echoes."})).transcript()
    assert transcript["turns"][0]["reply"] == str(list("abcd"))


def test_our_models_time_is_not_the_agents(serve):
    serve(cast(tool=lambda _: (time.sleep(3.2), GOOD)[1], review=[VALID]))
    run = play(bench(), scenario_time_budget=3)
    assert run.statuses == {"s1": "passed"}
    with RunStore(run.folder) as store:
        call, turn = events = store.trial(1).events
    whole, played = turn.ended_at - turn.started_at, call.ended_at - call.started_at
    assert agent_seconds(events) == pytest.approx(whole - played, abs=1e-5)


def test_an_agent_that_loops_on_a_played_tool_still_times_out(serve):
    serve(cast(tool=[LAZY], review=[VALID]))
    looping = HARNESS.replace('return str(refund("o1"))', 'while True: refund("o1")')
    run = play(bench(looping, {"description": "Refunds."}), scenario_time_budget=0.5)
    assert run.statuses == {"s1": "timed_out"}


def test_a_model_tool_needs_a_model_and_a_descriptor_unless_the_code_overrides_it():
    with pytest.raises(UsageError, match=r"'refund'.*Set SIMULATOR__MODEL"):
        play(bench())
    with pytest.raises(UsageError, match=r"tools\.refund\.descriptor"):
        play(bench(descriptor=None))
    real = """
        import plurai
        def refund(): return "real"
        refund = plurai.mock_wrap(refund, mode="real")
        def invoke_agent(payload, config=None): return refund()
    """
    assert play(bench(real)).transcript()["turns"][0]["reply"] == "real"


def test_of_a_large_world_the_rows_that_a_call_names_are_shown_first():
    rows = {f"o{n}": {"_entity_type": "order", "owner": f"c{n}"} for n in range(5000)} | CUSTOMER
    descriptor = ToolDescriptor(description="", reads_from=["order"])
    shown, left_out = rows_to_show(rows, descriptor, {"id": "o4999", "also": ["C4000"]})
    assert list(shown)[:2] == ["o4999", "o4000"]
    assert left_out == 5000 - len(shown) > 0


def test_writes_to_can_name_single_fields():
    check_writes({"o1": WORLD["o1"] | {"status": "x"}}, ["order.status"], WORLD.get)
    for writes in ({"o1": {"warehouse": "x"}}, {"o1": None}, {"o2": WORLD["o1"]}):
        with pytest.raises(WorldWriteError, match="outside writes_to"):
            check_writes(writes, ["order.status"], WORLD.get)
