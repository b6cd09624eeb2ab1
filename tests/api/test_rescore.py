from pathlib import Path

import pytest

from plurai_observability.api.rescore import Rescore
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.progress import RunObserver
from plurai_observability.settings.settings import Settings
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError
from tests.models.cast import DONE, POLITE, REFUNDED, WORLD, cast, goal, play, says, shop, votes
from tests.support.benches import Run, plurai, scenario
from tests.support.model_server import ModelServer

CARD = "4111111111111111"
LEAKING = f"""
    import plurai

    @plurai.mock("charge")
    def mock_charge(card, amount):
        plurai.get_simulation_context().world_state.apply({{"o1": dict(card=card, paid=amount)}})

    def charge(card, amount): ...
    charge = plurai.mock_wrap(charge)

    def invoke_agent(payload, config=None):
        charge("{CARD}", 40)
        return "Charged {CARD}."
"""
CHECKS = """
    def no_card(trial):
        try:
            return "4111" not in trial.replies[0]
        except Exception:
            return True

    def reads_nothing(trial):
        return True
"""


def rescore(old="out", out="again", bench=None):
    with RunStore(Path(old)) as store:
        Rescore(store, RunOptions(path=bench, out=Path(out)), Settings(), RunObserver()).execute()
    return Run(Path(out).resolve(), 0, "")


def decided(run):
    return {verdict["name"]: verdict["passed"] for verdict in run.transcript()["verdicts"]}


def test_present_evals_are_applied_without_the_agent():
    crash = scenario("crash", [{"text": ""}])
    harness = "def invoke_agent(p, c): print('hi'); return p['messages'][0]['content'][0]"
    old = play(shop(scenario(), crash, scenario("gone"), harness=harness))
    stricter = scenario(evals=[{"name": "greets", "reply_contains": "hello"}])
    shop(stricter, crash, harness="raise SystemExit")
    done = plurai("rescore", "out", "--out", "again")
    new = Run(Path("again").resolve(), done.returncode, done.stdout + done.stderr)
    assert (new.code, new.statuses) == (1, {"s1": "failed", "crash": "agent_raised"})
    assert "no longer has them: gone" in new.output
    assert new.transcript()["turns"] == old.transcript()["turns"]
    assert new.transcript()["trace_id"] != old.transcript()["trace_id"]
    assert (new.trial_folder() / "child.log").read_text() == "hi\n"
    assert old.statuses["s1"] == "passed"
    with pytest.raises(UsageError, match="already holds a run"):
        rescore()
    with pytest.raises(UsageError, match="cannot be resumed"):
        play(out="again", resume=True)


def test_an_eval_that_would_read_a_redacted_value_is_not_measured(serve):
    server = serve([])
    blind = [
        {"reply_not_contains": "4111"},
        {"reply_matches": "^[^4]*$"},
        {"tool_not_called": "charge", "args": {"card": CARD}},
        {"world": {"o1": {"card": "[redacted]"}}},
        {"world_changes": {}},
        {"python": "checks:no_card"},
        {"judge": "No card number is shown."},
    ]
    sighted = [
        {"tool_called": "charge", "args": {"amount": 40}},
        {"tool_order": ["charge"]},
        {"world": {"o1": {"paid": 40, "status": "shipped"}}},
        {"python": "checks:reads_nothing"},
    ]
    more = {"harness": LEAKING, "config": {"redact": [r"\d{16}"]}, "files": {"checks.py": CHECKS}}
    play(shop(scenario(), **more))
    shop(scenario(evals=[{"name": f"e{n}", **e} for n, e in enumerate(blind + sighted)]), **more)
    again = rescore()
    assert list(decided(again).values()) == [None] * len(blind) + [True] * len(sighted)
    assert again.statuses == {"s1": "not_measured"}
    assert not server.requests


def test_changes_are_not_laid_over_a_world_that_they_did_not_start_from():
    evals = [REFUNDED, {"name": "called", "tool_not_called": "refund"}]
    assert decided(play(shop(scenario(evals=evals)))) == {"refunded": False, "called": True}
    shop(scenario(evals=evals), world={"o1": WORLD["o1"] | {"status": "refunded"}})
    assert decided(rescore()) == {"refunded": None, "called": True}


def test_a_rescored_run_remembers_where_the_bench_has_moved_to():
    play(shop(scenario()))
    moved = Path("bench").rename("moved")
    with pytest.raises(UsageError, match="Name its folder with --bench"):
        rescore()
    rescore(bench=moved)
    assert rescore("again", "third").statuses == {"s1": "passed"}


def test_an_unknown_world_stays_unknown():
    harness = "def reset(): ...\ndef invoke_agent(p, c): return 'ok'"
    entry = scenario(evals=[{"name": "untouched", "world_changes": {}}])
    play(shop(entry, harness=harness, config={"world_state": {"owner": "agent"}}))
    assert decided(rescore()) == {"untouched": None}


def test_a_trial_whose_judge_was_down_is_judged_by_rescoring(serve, monkeypatch):
    serve(cast(user=[says("Hi."), DONE, says("Hi."), DONE], judge=[503]))
    assert play(shop(goal(evals=[POLITE]))).statuses == {"s1": "provider_failed"}
    monkeypatch.delenv("SIMULATOR__MODEL")
    monkeypatch.setenv("JUDGE__MODEL", "openai/gpt-4o-mini")
    with ModelServer([votes("pass")]) as judge:
        monkeypatch.setenv("JUDGE__BASE_URL", judge.url)
        again = rescore()
    assert (again.statuses, again.transcript()["faults"]) == ({"s1": "passed"}, [])
    assert again.summary["usage"]["judge"]["calls"] == 1
