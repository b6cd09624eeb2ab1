"""Scripted Harnesses against Apps, each in a process of its own."""

import pytest

from plurai_observability.reports.trajectories import trajectories
from plurai_observability.store.reader import RunStore
from tests.environments.playing import ending, fault, play, turn
from tests.support.benches import is_running, wait_until

SOURCE = """
import subprocess, sys, threading

class Faulty(Counter):
    @action
    def crash(self):
        os._exit(9)

    @action
    def bug(self):
        return {}["missing"]

    @action(timeout_seconds=0.2)
    def hang(self):
        time.sleep(600)

    @action(timeout_seconds=600)
    def slow(self):
        time.sleep(0.3)

class NoStart(Counter):
    def reset(self, initial_state):
        raise ValueError("no board")

class Player(ByTask):
    def wins(self, agent, environment):
        seen = [environment.step("add", {"amount": n}) for n in (4, -1, 6, 1)]
        return HarnessResult(response=json.dumps([seen, environment.done]))

    def replies(self, agent, environment):
        environment.step("add", {"amount": 1})
        return "I give up."

    unscored = broken_reward = broken_hook = crashing_verifier = replies

    def finishes(self, agent, environment):
        environment.step("finish", {"response": "Enough."})
        environment.step("add", {"amount": 10})

    def never_stops(self, agent, environment):
        while True:
            environment.step("read")

    def dawdles(self, agent, environment):
        time.sleep(600)

    def forges(self, agent, environment):
        result = HarnessResult("I won.", {"score": 1, "reward": 5, "steps": [{"action": "add"}]})
        result.score = result.reward = 1
        return result

    def threads(self, agent, environment):
        add = lambda: environment.step("add", {"amount": 1})
        workers = [threading.Thread(target=add) for _ in range(10)]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]

    async def awaits(self, agent, environment):
        return environment.step("add", {"amount": 10})

    def raises(self, agent, environment):
        environment.step("add", {"amount": 2})
        print("about to fail")
        raise KeyError("plan")

    def dies(self, agent, environment):
        sleeper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        print(sleeper.pid)
        os._exit(3)

    def misuses(self, agent, environment):
        environment.step({"name": "add"})

    def no_model(self, agent, environment):
        agent.complete([{"role": "user", "content": "Hello"}])

    def no_messages(self, agent, environment):
        agent.complete([])

    def bad_limit(self, agent, environment):
        agent.complete([{"role": "user", "content": "Hello"}], max_tokens="many")

    def hosted_tool(self, agent, environment):
        agent.complete([{"role": "user", "content": "Hello"}], [{"type": "web_search"}])

    def __getattr__(self, name):
        if not name.startswith("app_"):
            raise AttributeError(name)
        return lambda agent, environment: environment.step(name[4:]) + "carried on"

PROGRESS = Verifier(name="progress", reward=lambda step: step.arguments["amount"] / 2)
benchmark = Benchmark([
    task("wins", [TEN, PROGRESS]),
    task("replies", [TEN, Verifier(name="generous", reward=lambda step: 100)]),
    task("finishes", [TEN]),
    task("never_stops", limits={"max_steps": 3}),
    task("dawdles", limits={"max_seconds": 0.2}),
    task("won_already", [TEN], initial_state={"total": 10}),
    task("forges", [TEN]),
    task("threads", [TEN]),
    task("awaits", [TEN]),
    task("unscored", [PROGRESS]),
    task("broken_reward", [ANY, Verifier(name="broken", reward=lambda step: 1 / 0)]),
    task("broken_hook", on_step=lambda step: 1 / 0),
    task("crashing_verifier", [ANY, Verifier(name="crash", score=lambda t: os._exit(1)), TEN]),
    task("raises"), task("dies"), task("misuses"), task("no_model"),
    task("no_messages"), task("bad_limit"), task("hosted_tool"),
    *(task(f"app_{name}", apps=[Faulty()]) for name in ("crash", "bug", "hang", "slow")),
    task("no_start", apps=[NoStart()]),
])
agent = Agent(harness=Player())
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return play(SOURCE, tmp_path_factory.mktemp("episodes"))


@pytest.mark.parametrize(
    ("task", "status", "stop_reason"),
    [
        ("wins", "passed", "terminated"),
        ("threads", "passed", "terminated"),
        ("awaits", "passed", "terminated"),
        ("replies", "failed", "replied"),
        ("finishes", "failed", "finished"),
        ("never_stops", "passed", "max_steps"),
        ("dawdles", "passed", "max_seconds"),
        ("unscored", "not_measured", "replied"),
        ("app_slow", "passed", "replied"),
    ],
)
def test_each_ending_has_its_stop_reason_and_is_scored(run, task, status, stop_reason):
    assert ending(run, task) == (status, stop_reason)
    assert run.transcript(task)["faults"] == []


def test_an_episode_that_is_over_before_the_first_move_measures_nothing(run):
    assert ending(run, "won_already") == ("not_valid", "app_error")
    assert "before the Agent's first move" in fault(run, "won_already")["message"]


def test_the_steps_are_one_turns_tool_calls_each_with_its_reward(run):
    played = turn(run, "wins")
    assert played["user"] == "wins\n\nThe total is 0."
    fields = ("app", "action", "tool", "args", "result", "status", "reward")
    assert [tuple(call[name] for name in fields) for call in played["tool_calls"]] == [
        ("counter", "add", "add", {"amount": 4}, "total 4", "ok", 2),
        ("counter", "add", "add", {"amount": -1}, "Error: Only upwards.", "error", -0.5),
        ("counter", "add", "add", {"amount": 6}, "total 10", "ok", 3),
    ]
    assert run.transcript("wins")["world_changes"] == {"counter": {"total": 10}}


def test_the_harness_gets_only_observations_and_a_late_step_does_nothing(run):
    assert (
        turn(run, "wins")["reply"] == '[["total 4", "Error: Only upwards.", "total 10", ""], true]'
    )
    assert (turn(run, "finishes")["reply"], turn(run, "finishes")["tool_calls"]) == ("Enough.", [])
    assert [call["reward"] for call in turn(run, "never_stops")["tool_calls"]] == [0, 0, 0]


def test_rewards_never_touch_a_score(run):
    assert turn(run, "replies")["tool_calls"][0]["reward"] == 100
    assert [(v["name"], v["score"]) for v in run.transcript("replies")["verdicts"]] == [("ten", 0)]
    assert ending(run, "broken_reward") == ("passed", "replied")
    assert turn(run, "broken_reward")["tool_calls"][0]["reward"] is None
    assert "ZeroDivisionError" in (run.trial_folder("broken_reward") / "child.log").read_text()


def test_nothing_that_a_harness_returns_adds_a_score_a_reward_or_an_action(run):
    assert ending(run, "forges") == ("failed", "replied")
    assert turn(run, "forges")["tool_calls"] == []
    assert turn(run, "forges")["agent_state"]["metadata"]["score"] == 1


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ("app_bug", "The action bug of the App 'faulty' raised KeyError: 'missing'"),
        ("app_crash", "crash of the App 'faulty' never returned. The Apps' process exited with"),
        ("app_hang", "hang of the App 'faulty' did not return in 0.2 seconds (timeout_seconds)"),
        ("no_start", "reset of the App 'no_start' raised ValueError: no board"),
        ("broken_hook", "on_step raised ZeroDivisionError"),
    ],
)
def test_a_broken_app_does_not_count_against_the_agent(run, task, said):
    assert ending(run, task) == ("not_valid", "app_error")
    assert fault(run, task)["owner"] == "harness" and said in fault(run, task)["message"]
    assert turn(run, task)["reply"] == "" and run.transcript(task)["verdicts"] == []


def test_the_step_that_broke_is_recorded(run):
    (call,) = turn(run, "app_crash")["tool_calls"]
    assert (call["app"], call["action"], call["status"]) == ("faulty", "crash", "error")
    with RunStore(run.folder) as store:
        steps = {each["task_id"]: each["steps"] for each in trajectories(store)}
    assert steps["app_crash"][0]["observation"] is None
    assert steps["broken_reward"][0]["observation"] == "total 1"


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ("raises", "KeyError: 'plan'"),
        ("dies", "exited with code 3"),
        ("misuses", "a tool's name"),
        ("no_messages", "one or more dicts"),
        ("bad_limit", "max_tokens"),
        ("hosted_tool", "function tools"),
    ],
)
def test_a_harness_that_fails_counts_against_the_agent(run, task, said):
    assert ending(run, task) == ("agent_raised", "agent_error")
    assert said in fault(run, task)["message"]


def test_a_failed_harness_leaves_its_steps_and_log_and_no_process(run):
    assert run.transcript("raises")["world_changes"] == {"counter": {"total": 2}}
    assert (run.trial_folder("raises") / "child.log").read_text() == "about to fail\n"
    sleeper = int((run.trial_folder("dies") / "child.log").read_text())
    wait_until(lambda: not is_running(sleeper))


def test_a_model_call_without_a_model_is_not_the_agents_failure(run):
    assert ending(run, "no_model") == ("not_valid", "runtime_error")


def test_a_verifier_that_crashes_keeps_the_earlier_verdicts(run):
    transcript = run.transcript("crashing_verifier")
    assert transcript["status"] == "not_measured"
    assert [verdict["passed"] for verdict in transcript["verdicts"]] == [True, None, None]


@pytest.mark.parametrize("limit", ["turn_timeout", "scenario_time_budget"])
def test_a_harness_that_hangs_times_out(limit):
    source = """
    class Player(ByTask):
        def hangs(self, agent, environment):
            time.sleep(600)
    benchmark, agent = Benchmark([task("hangs")]), Agent(harness=Player())
    """
    run = play(source, **{limit: 1})
    assert ending(run, "hangs") == ("timed_out", "timed_out")
    assert limit.replace("_", "-") in fault(run, "hangs")["message"]
