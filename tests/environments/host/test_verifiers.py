import pytest

from plural import App, State, Verifier, action
from tests.environments.playing import Opened


class Purse(State):
    coins: int = 0
    looks: int = 0


class Bank(App[Purse]):
    @action
    def pay(self, coins: int):
        self.state.coins += coins
        return "paid"

    @action(read_only=True)
    def balance(self):
        self.state.looks += 1
        return {"coins": self.state.coins}

    def terminated(self):
        return self.state.coins >= 5


class Auditor(Bank):
    pass


def verdict(score, **options):
    episode = Opened(Bank(), verifiers=[Verifier("v", score=score, **options)])
    episode.see("pay", coins=2)
    return episode.score("v", "Done.", "replied")


def test_a_verifier_sees_the_steps_the_state_and_the_ending():
    seen = []
    assert verdict(lambda trial: seen.append(trial) or True).passed
    (trial,) = seen
    (step,) = trial.steps
    assert (step.app, step.action, step.arguments) == ("bank", "pay", {"coins": 2})
    assert (step.observation, trial.response, trial.stop_reason) == ("paid", "Done.", "replied")
    assert trial.state == trial.states["bank"] == Purse(coins=2)
    assert not hasattr(step, "reward")


async def slowly_true(trial):
    return trial.query("balance") == {"coins": 2}


def insists(trial):
    assert trial.state.coins == 3, "too few coins"


@pytest.mark.parametrize(
    ("score", "passed", "value", "said"),
    [
        (slowly_true, True, 1, ""),
        (lambda trial: False, False, 0, "returned False"),
        (lambda trial: 0.75, True, 0.75, ""),
        (lambda trial: 0.25, False, 0.25, "below the threshold of 0.5"),
        (insists, False, 0, "too few coins"),
        (lambda trial: None, None, None, "returned None"),
        (lambda trial: "no", None, None, "returned 'no'"),
        (lambda trial: 7, None, None, "from 0 to 1"),
        (lambda trial: float("nan"), None, None, "returned nan"),
        (lambda trial: 1 / 0, None, None, "ZeroDivisionError"),
        (lambda trial: trial.query("pay", {"coins": 1}), None, None, "is not read-only"),
    ],
)
def test_what_a_score_returns_decides_the_verdict(score, passed, value, said):
    found = verdict(score, threshold=0.5)
    assert (found.passed, found.score) == (passed, value)
    assert said in found.comment


def test_rewards_add_up_and_no_verifier_can_change_what_another_sees(capsys):
    def meddle(step, trial):
        trial.query("balance")
        trial.state.coins = step.arguments["coins"] = 99
        trial.steps.clear()
        return -3

    verifiers = [
        Verifier("meddler", reward=meddle),
        Verifier("coins", reward=lambda step, factor=0.5: step.arguments["coins"] * factor),
        Verifier(
            "intact",
            score=lambda t: (t.state, t.steps[0].arguments) == (Purse(coins=2), {"coins": 2}),
        ),
    ]
    episode = Opened(Bank(), verifiers=verifiers)
    result = episode.step("pay", {"coins": 2})
    assert (result.observation, result.reward) == ("paid", -2)
    assert result.info["rewards"] == {"meddler": -3, "coins": 1}
    assert episode.score("intact", "", "replied").score == 1


def test_on_step_runs_between_the_action_and_the_rewards_unseen_by_the_agent():
    def match_payment(step, apps):
        assert apps.call("auditor.pay", step.arguments) == "paid"
        apps["auditor"].state.coins += 1
        return "never shown"

    audited = Verifier("audited", reward=lambda step, trial: trial.states["auditor"].coins)
    steps = Verifier("steps", score=lambda trial: len(trial.steps) == 1)
    episode = Opened(Bank(), Auditor(), on_step=match_payment, verifiers=[audited, steps])
    assert episode.step("bank__pay", {"coins": 4})[:4] == ("paid", 5, True, False)
    assert episode.score("steps", "", "terminated").passed
    assert episode.state_changes()["changes"] == {"bank": {"coins": 4}, "auditor": {"coins": 5}}


@pytest.mark.parametrize(("coins", "ended"), [(1, (False, True)), (5, (True, False))])
def test_the_last_allowed_step_truncates_unless_it_terminates(coins, ended):
    episode = Opened(Bank(), limits={"max_steps": 2})
    assert episode.step("no_such_action", {})[2:4] == (False, False)
    assert episode.step("pay", {"coins": coins})[2:4] == ended
