import importlib.util
import json
import sys

import pytest

from plurai_observability.environments.agent import packing
from plurai_observability.environments.policy import CAPABILITIES, grant
from plural import Environment
from tests.environments.playing import ending, play, refusal, turn
from tests.support.model_server import ModelServer, calls

TEN = (
    "shell file_read file_edit code_execution web_search browser network_fetch mcp "
    "subagents persistence"
)


def removals(**fields):
    environment = Environment(**fields)
    return environment.harness_policy.removals(environment.runtime)


@pytest.mark.parametrize(
    ("fields", "removed"),
    [
        ({}, ""),
        ({"runtime": {"network": "no-network"}}, "web_search browser network_fetch mcp"),
        ({"runtime": {"network": "allowlist"}}, "web_search browser"),
        ({"runtime": {"read_only_root": True}}, "file_edit"),
        ({"harness_policy": {"denied_capabilities": ["mcp", "shell"]}}, "shell mcp"),
        ({"harness_policy": {"allowed_capabilities": TEN.split()[2:]}}, "shell file_read"),
        ({"harness_policy": {"allowed_capabilities": []}}, TEN),
    ],
)
def test_each_rule_removes_its_capabilities(fields, removed):
    assert list(removals(**fields)) == removed.split()


def test_a_policy_never_adds_a_capability_and_gives_every_reason():
    policy = {"allowed_capabilities": CAPABILITIES, "denied_capabilities": ["browser"]}
    ceiling = removals(harness_policy=policy, runtime={"network": "allowlist"})
    assert grant(["shell", "browser"], ceiling) == {
        "declared": ["shell", "browser"],
        "granted": ["shell"],
        "denied": {
            "browser": "Environment harness_policy lists it in denied_capabilities "
            "and Environment network=allowlist"
        },
    }


def test_an_allowlist_refuses_every_agent_before_the_first_plays():
    said = refusal("""
    class SupportLoop(ByTask): pass
    policy = {"mode": "allowlist", "allowed_harnesses": ["support-loop"]}
    benchmark = Benchmark([task("a", harness_policy=policy)])
    agent = [Agent(harness=SupportLoop()), Agent("openai/m", api_key="k")]
    """)
    assert "the Task 'a' does not allow the Harness 'native'" in said


def test_a_harness_keeps_its_own_tools_unless_they_are_denied(caplog):
    source = """
    class Searchable(Counter):
        @action
        def browser(self):
            return "an action, whatever its name"

    class Researcher(Harness):
        capabilities = ["shell", "browser"]
        instructions = "Search first."

        @tool
        def web_search(self, query: str):
            "Search the web."
            return {"hits": [query]}

        @tool(capability="file_read")
        def read(self, path: str):
            raise ValueError(f"No file {path}.")

        def run(self, task, agent, environment):
            if task.instructions == "direct":
                return json.dumps([self.web_search("x"), environment.step("shell")])
            return super().run(task, agent, environment)

    policy = {"mode": "allowlist", "allowed_harnesses": ["native", "researcher"]}
    closed = {"runtime": {"kind": "local", "network": "no-network"}, "apps": [Searchable()]}
    one_step = Verifier(name="one step", score=lambda trial: len(trial.steps) == 1)
    benchmark = Benchmark([
        task("open", [one_step], apps=[Searchable()], harness_policy=policy),
        task("closed", [one_step], **closed),
        task("direct", harness_policy={"denied_capabilities": ["shell"]}, **closed),
    ])
    agent = Agent("openai/m", harness=Researcher(), base_url=%r)
    """
    script = [
        calls("web_search", query="q"),
        calls("harness__read", path="p"),
        calls("browser"),
        "Bye.",
    ]
    with ModelServer(script * 2) as model:
        run = play(source % model.url, concurrency=1)
    assert run.statuses == {"open": "passed", "closed": "passed", "direct": "passed"}
    offered = [[tool["function"]["name"] for tool in model.requests[n]["tools"]] for n in (0, 4)]
    assert offered == [
        ["add", "read", "browser", "web_search", "harness__read", "finish"],
        ["add", "read", "browser", "harness__read", "finish"],
    ]
    assert model.requests[0]["messages"][0]["content"] == "Search first."
    assert "web_search is unavailable" in model.requests[4]["messages"][0]["content"]
    assert "browser" not in model.requests[4]["messages"][0]["content"]

    denied = {"error": "denied", "reason": "Environment network=none"}
    recorded = {
        task: [(c["result"], c["status"], "reward" in c) for c in turn(run, task)["tool_calls"]]
        for task in ("open", "closed")
    }
    rest = [("Error: No file p.", "error", False), ("an action, whatever its name", "ok", True)]
    assert recorded["open"] == [('{"hits": ["q"]}', "ok", False), *rest]
    assert recorded["closed"] == [(denied, "denied", False), *rest]
    searched, shelled = json.loads(turn(run, "direct")["reply"])
    assert searched == denied and json.loads(shelled)["error"] == "denied"
    assert ending(run, "closed") == ("passed", "replied")

    receipt = run.transcript("closed")["receipt"]
    assert receipt["declared"] == ["shell", "file_read", "web_search", "browser"]
    assert receipt["granted"] == ["shell", "file_read"]
    assert receipt["denied"] == dict.fromkeys(["web_search", "browser"], denied["reason"])
    assert receipt["content_hash"].startswith("sha256:")
    assert (receipt["harness"], receipt["runtime"]["isolated"]) == ("researcher", False)
    assert "The local Runtime isolates nothing" in caplog.text


def test_the_content_hash_follows_the_folder_and_the_configuration(tmp_path, monkeypatch):
    file = tmp_path / "loop.py"
    file.write_text("import plural\nclass Loop(plural.Harness): pass\n")
    spec = importlib.util.spec_from_file_location("loop", file)
    monkeypatch.setitem(sys.modules, "loop", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)

    def digest(**settings):
        harness = module.Loop()
        vars(harness).update(settings, client=object())
        return packing.content_hash(harness)

    first = digest(depth=1)
    for ignored in ("runs/a/run.sqlite", "runs/a/summary.json", ".env", "__pycache__/x.pyc"):
        (tmp_path / ignored).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / ignored).write_text("x")
    assert digest(depth=1) == first != digest(depth=2)
    (tmp_path / "prompt.md").write_text("Be bold.")
    with_prompt = digest(depth=1)
    (tmp_path / "prompt.md").write_text("Be calm.")
    assert len({first, with_prompt, digest(depth=1)}) == 3
    monkeypatch.setattr(packing, "MAX_FILES", 1)
    assert digest(depth=1) == (first[0], False)
