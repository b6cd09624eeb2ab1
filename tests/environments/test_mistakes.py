"""A mistake in a Benchmark's file is refused before anything runs, with its cause."""

import asyncio
import re

import pytest

from plurai_observability import Settings
from plurai_observability.api.players import defines_benchmark
from plurai_observability.environments.host.inspect import BenchmarkFile, inspect_benchmark
from plurai_observability.util.errors import UsageError
from plural import Agent, App, Benchmark, Environment, Harness, State, Task, Verifier, action, tool
from tests.environments.playing import refusal, write
from tests.support.benches import plurai


class Dial(State):
    position: int


class Safe(App[Dial]):
    pass


class Greeting(Safe):
    def reset(self, initial_state):
        return "A safe."


class Offset(Safe):
    def reset(self, initial_state):
        self.state = Dial(position=sum(initial_state[key] for key in ["positions"]))


class Loose(App):
    @action
    def anything(self, *values):
        pass


class Live(App):
    live = True

    @action(read_only=True)
    def look(self):
        pass


class LiveAndWriting(Live):
    @action
    def send(self):
        pass


class Impostor(Harness):
    name = "native"


class Boastful(Harness):
    capabilities = ("telepathy",)


def checked(app=None, initial_state=None, harness=None):
    task = Task("t", "Go.", Environment([app] if app else []), initial_state=initial_state)
    return inspect_benchmark(BenchmarkFile(Benchmark([task]), [Agent("openai/m", harness=harness)]))


def with_task(redact=(), **fields):
    task = Task("t", "Go.", Environment([Live()]), **fields)
    return inspect_benchmark(BenchmarkFile(Benchmark([task], redact=redact), [Agent("openai/m")]))


def with_eval(**spec):
    return with_task(evals=[{"name": "e", **spec}], verifiers=[Verifier("v", score=bool)])


def a_task(**fields):
    return Task("t", "Go.", Environment(), **fields)


MISTAKES = {
    "Pass an instance: Safe()": lambda: Environment([Safe]),
    "Two Apps are called 'safe'": lambda: Environment([Safe(), Safe()]),
    "Did you mean 'max_steps'": lambda: Environment(limits={"max_step": 3}),
    "max_steps is 0": lambda: Environment(limits={"max_steps": 0}),
    "max_seconds is '5'": lambda: Environment(limits={"max_seconds": "5"}),
    "Did you mean 'no-network'": lambda: Environment(runtime={"network": "no_network"}),
    "Use one of: local, sandbox, docker": lambda: Environment(runtime="vm"),
    "read_only_root is 'false'": lambda: Environment(runtime={"read_only_root": "false"}),
    "no effect without": lambda: Environment(runtime={"allowed_hosts": ["example.com"]}),
    "Write it as example.com": lambda: Environment(
        runtime={"network": "allowlist", "allowed_hosts": ["https://example.com/"]}
    ),
    "Did you mean 'web_search'": lambda: Environment(
        harness_policy={"denied_capabilities": ["websearch"]}
    ),
    "takes (step) or (step, apps)": lambda: Environment(on_step=lambda: None),
    "reset cannot be an action": lambda: action(App.reset),
    "timeout_seconds is -1": lambda: action(timeout_seconds=-1),
    "capability is 'web'": lambda: tool(capability="web"),
    "does nothing": lambda: Verifier("v"),
    "already has a score 'passed'": lambda: Verifier("passed", score=bool),
    "Two Verifiers": lambda: a_task(verifiers=[Verifier("v", score=lambda trial: 1)] * 2),
    "Give a list of Verifier objects": lambda: a_task(verifiers=[lambda trial: True]),
    "Two Tasks are called 't'": lambda: Benchmark([a_task(), a_task()]),
    "has no Tasks": lambda: Benchmark([]),
    "provider/model": lambda: Agent("gpt-4o"),
    "needs a model": Agent,
    "'codex' needs a model": lambda: Agent(harness="codex"),
    "Did you mean 'native'": lambda: Agent("a/m", harness="nativ"),
    "Rename Impostor": lambda: Agent("a/m", harness=Impostor()),
    "is 'telepathy'": lambda: checked(harness=Boastful()),
    "position: Field required": lambda: checked(Safe()),
    "position: Input should be a valid integer": lambda: checked(Safe(), {"position": "up"}),
    "Did you mean 'position'": lambda: checked(Safe(), {"positon": 1}),
    "has 'positon', which is no field": lambda: checked(Greeting(), {"positon": 1}),
    'no effect without "mode": "allowlist"': lambda: Environment(
        harness_policy={"allowed_harnesses": ["native"]}
    ),
    "names no tool: 'lok'. Did you mean 'look'": lambda: with_eval(tool_not_called="lok"),
    "names no App: 'lives'": lambda: with_eval(world={"lives": {"a": 1}}),
    "an episode is one turn": lambda: with_eval(reply_contains="a", turn=2),
    "evals[0].reply_has": lambda: with_eval(reply_has="a"),
    "has the name of a Verifier": lambda: with_eval(name="v", reply_contains="a"),
    "take only data": lambda: with_eval(reply_matches=re.compile("a")),
    "names no action: 'send'": lambda: with_task(inject=[{"tool": "send", "error": "No."}]),
    "cannot fail the Agent's model": lambda: with_task(inject={"model": 429}),
    "A pattern in redact is '('": lambda: with_task(redact=["("]),
    "holds a backspace": lambda: with_task(redact="\bpin"),
    "*values cannot be passed by name": lambda: checked(Loose()),
    "are not read-only: send": lambda: checked(LiveAndWriting()),
}


@pytest.mark.parametrize("said", MISTAKES)
def test_a_mistake_is_named(said):
    with pytest.raises(UsageError) as raised:
        MISTAKES[said]()
    assert said in str(raised.value)


def test_a_key_that_reset_or_a_verifier_may_read_is_no_mistake():
    assert checked(Offset(), {"positions": 1})["tasks"][0].initial_state == {"positions": 1}
    assert (
        checked(Greeting(), {"position": 1, "answer": 2})["tasks"][0].initial_state["answer"] == 2
    )


def test_a_live_app_with_only_read_only_actions_may_enter_a_benchmark():
    assert [task.id for task in checked(Live())["tasks"]] == ["t"]


def test_the_command_gives_the_line_and_no_traceback(tmp_path):
    (tmp_path / "b.py").write_text('import plural\nplural.Agent("gpt-4o")\n')
    done = plurai("run", "b.py")
    assert done.returncode == 2
    assert done.stderr.startswith("Error: b.py, line 2: model is 'gpt-4o'. Write it as")
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("source", "options", "said"),
    [
        ("benchmark = Benchmark([task('a')])", {}, "It defines no `agent`"),
        ("import no_such_module", {}, "No module named 'no_such_module'"),
        (
            "benchmark, agent = Benchmark([task('alpha')]), Agent(harness=ByTask())",
            {"scenario_ids": ["alpa"]},
            "There is no Task 'alpa'. Did you mean 'alpha'?",
        ),
        ("benchmark, agent = Benchmark([task('a')]), Agent('openai/m')", {}, "needs a key"),
        ("", {"eval_set_id": "more"}, "--eval-set-id is for benches"),
    ],
)
def test_a_file_that_cannot_be_played_leaves_no_run(source, options, said):
    assert said in refusal(source, **options)


def test_a_benchs_harness_is_not_taken_for_a_benchmark(tmp_path):
    harness = tmp_path / "other.py"
    harness.write_text("# A benchmark of our agent.\ndef invoke_agent(payload): ...\n")
    assert is_benchmark(write("")) and not is_benchmark(harness)
    assert is_benchmark(write(WRAPS_A_HOOK))


WRAPS_A_HOOK = """
    def invoke_agent(payload): ...
    benchmark = Benchmark([task("t")])
"""


def is_benchmark(path):
    return asyncio.run(defines_benchmark(path, Settings()))
