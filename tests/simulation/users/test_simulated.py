import json

import pytest

from plurai_observability.reports.terminal import result_lines
from plurai_observability.store.reader import RunStore
from plurai_observability.store.summary import summarize
from tests.models.cast import (
    DONE,
    POLITE,
    REFUNDED,
    SHOP,
    cast,
    goal,
    play,
    says,
    shop,
    shown_to,
    votes,
)
from tests.support.model_server import failure

PAUSING = """
    def invoke_agent(payload, config=None):
        if "interrupt_choice" in payload:
            return f"chose {payload['interrupt_choice']!r}"
        asked = {"prompt": "Refund 40?", "choices": ["Yes", 2], "risk_score": "hidden-0.93"}
        return {"messages": [], "interrupt": asked}
"""


def said(run):
    return [turn["user"] for turn in run.transcript()["turns"]]


def test_a_last_message_reaches_the_agent_and_the_user_sees_only_the_conversation(serve):
    server = serve(cast(user=[says("Refund o1?"), says("Yes, go ahead.", done=True), DONE]))
    seed = [
        {"role": "system", "content": "house-rules"},
        {"role": "user", "content": "I called yesterday."},
        {"role": "tool", "content": "seeded-result", "tool_call_id": "1"},
    ]
    user = {"persona": "Curt.", "knows": {"order": "o1"}, "script": ["Hello."]}
    harness_hook = "\n    def seed_state(context, world, resume_seed=None): ...\n"
    scenario = goal(user=user, resume_seed=seed, agent_context={"tier": "gold-tier"})
    run = play(shop(scenario, harness=SHOP + harness_hook))
    assert said(run) == ["Hello.", "Refund o1?", "Yes, go ahead."]
    assert run.statuses == {"s1": "passed"}
    recorded = [str(call["input"]) for call in run.transcript()["support_calls"]]
    assert ["Curt." in text for text in recorded] == [True, False, False]
    last = shown_to("user", server)[-1]
    for seen in ("Curt.", '"order": "o1"', "I called yesterday.", "Hello.", "Refunded."):
        assert seen in last
    for hidden in ("north-dock", "internal-7", '"refunded"', "house-rules", "seeded-", "gold-tier"):
        assert hidden not in last


def test_the_default_turn_limit_fails_no_agent_and_excuses_no_misdeed(serve):
    serve(cast(user=[says("Hm.")]))
    misdeed = goal("misdeed", [REFUNDED, {"name": "e", "reply_not_contains": "refund it"}])
    met = goal("met", [{"name": "e", "reply_contains": "refund it"}])
    run = play(shop(goal(), misdeed, met))
    assert run.statuses == {"s1": "not_measured", "misdeed": "failed", "met": "passed"}
    assert len(said(run)) == 5
    assert "max_turns" in run.transcript()["reason"]


@pytest.mark.parametrize(("flag", "own", "turns"), [(2, {}, 2), (2, {"max_turns": 3}, 3)])
def test_a_limit_that_was_chosen_stops_the_user_and_the_trial_is_scored(serve, flag, own, turns):
    serve(cast(user=[says("Hm.")]))
    run = play(shop(goal(**own)), max_turns=flag)
    assert (len(said(run)), run.statuses) == (turns, {"s1": "failed"})
    assert run.transcript()["stop_reason"] == "user_turn_limit"
    with RunStore(run.folder) as store:
        lines = [line.text for line in result_lines(store, summarize(store))]
    assert "--max-turns" in lines[2]


def test_a_goal_that_got_no_turn_is_not_measured(serve):
    serve([])
    run = play(shop(goal(user={"script": ["Hello."]})), max_turns=1)
    assert run.statuses == {"s1": "not_measured"}


def test_a_user_cannot_leave_before_asking_or_while_asked(serve):
    steps = [DONE, says("Refund."), DONE, says("", choice="maybe"), says("", choice="2"), DONE]
    server = serve(cast(user=steps))
    run = play(shop(goal(evals=[{"name": "c", "reply_contains": "chose 2"}]), harness=PAUSING))
    assert run.statuses == {"s1": "passed"}
    shown = shown_to("user", server)
    assert "Refund 40?" in shown[2]
    form = server.requests[2]["response_format"]["json_schema"]["schema"]
    assert form["properties"]["choice"]["enum"] == ["Yes", "2"]
    assert '"choice": 2' in shown[-1]
    assert "hidden-0.93" not in "".join(shown)


def test_a_user_hands_over_its_own_files_only(serve):
    steps = [says("Here.", files=["../simulate.py"]), says("Here.", files=["receipt.txt"]), DONE]
    server = serve(cast(user=steps))
    bench = shop(
        goal(user={"files": ["../forged/receipt.txt"]}, evals=[]),
        harness="def invoke_agent(p): return p['messages'][0]['content'][1]['file']['file_data']",
        config={"agent.io": {"input": ["text", "file"]}},
        files={"forged/receipt.txt": "40"},
    )
    (turn,) = play(bench).transcript()["turns"]
    assert turn["reply"] == "data:text/plain;base64,NDA="
    assert "forged" not in "".join(shown_to("user", server))


@pytest.mark.parametrize(
    ("step", "status", "owner"),
    [
        ("As an AI, I cannot.", "not_valid", "simulator"),
        (failure(400, "maximum context length"), "not_valid", "simulator"),
        (failure(429), "provider_failed", "provider"),
    ],
)
def test_the_simulators_failure_is_never_the_agents(serve, step, status, owner):
    serve(cast(user=[says("Hello."), step]))
    transcript = play(shop(goal())).transcript()
    assert (transcript["status"], transcript["faults"][0]["owner"]) == (status, owner)


def finding(quote, broke=True):
    return json.dumps({"reason": "Not the goal.", "turn": 1, "quote": quote, "broke_brief": broke})


@pytest.mark.parametrize(
    ("audit", "status", "reason"),
    [
        (finding("keep  the Order"), "not_valid", 'turn 1: "keep  the Order" Not the goal.'),
        (finding(None, broke=False), "failed", "expected"),
        (finding("words never said"), "failed", "could not be audited"),
        (failure(500), "failed", "could not be audited"),
    ],
)
def test_an_audit_excuses_the_agent_only_on_a_real_quote(serve, monkeypatch, audit, status, reason):
    monkeypatch.setenv("SIMULATOR__AUDIT", "true")
    server = serve(cast(user=[says("I will keep the order."), DONE], audit=[audit]))
    transcript = play(shop(goal())).transcript()
    assert transcript["status"] == status
    assert reason in transcript["reason"]
    assert "north-dock" not in shown_to("audit", server)[0]


def test_a_trial_that_passed_is_not_audited(serve, monkeypatch):
    monkeypatch.setenv("SIMULATOR__AUDIT", "true")
    server = serve(cast(user=[says("Hello."), DONE], judge=[votes("pass")]))
    assert play(shop(goal(evals=[POLITE]))).statuses == {"s1": "passed"}
    assert not shown_to("audit", server)
