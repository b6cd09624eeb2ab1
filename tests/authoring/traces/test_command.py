"""`plurai scenarios from-traces` on real exports, and running what it writes."""

from pathlib import Path

import pytest

from plurai_observability.simulation.files.loading import load_bench
from tests.authoring.traces.recordings import (
    FIRST_TURN,
    ORDER,
    SECOND_TURN,
    model_row,
    row,
    save,
)
from tests.support.benches import plurai, run_bench

# By the start of each file's name: the user's words, the tools that answered, and one answer.
REAL = {
    "btql-tool-call": ("What is the weather like in Paris, France?", 0, None),
    "long-tool-conversation": ("anon_4", 24, "anon_8"),
    "langgraph-python": ("Search the web for 'example' and summarize.", 1, "Example Result"),
    "microsoft-agent": ("What's the weather in Tokyo?", 1, "The weather in Tokyo, Japan is stormy"),
    "openai-agents-2025": ("What's the weather in Tokyo?", 1, "The weather in Tokyo is sunny."),
    "sql-agent-genres": ("Which 3 genres generated the most revenue?", 3, "no such table: genres"),
    "sql-agent-popular": ("What are the most popular artists by number of tracks?", 3, "SQL Error"),
    "sql-agent-revenue": ("What is the total revenue by country?", 3, ""),
    "openai-agents-openinference": ("What is 42 multiplied by 17, then divided by 3?", 4, "714"),
    "smolagents-research": ("what are the AI trends in 2025", 0, None),
    "kagent-helm": ("list all helm releases\n", 1, "NAMESPACE"),
    "pydantic-ai": ("What's the weather like in Seattle right now?", 1, "62°F, cloudy"),
    "strands-turn-1": (
        "What are the latest developments in artificial intelligence?",
        2,
        "[{'title",
    ),
}
# Makes each recorded call, and fails unless the mock engine gives the recorded result.
REPLAYING = """
import json, pathlib, plurai
lines = pathlib.Path(__file__).with_name("scenarios").joinpath("real.jsonl").read_bytes()
SCENARIOS = {s["id"]: s for s in map(json.loads, lines.splitlines())}

def invoke_agent(payload, config):
    for answer in SCENARIOS[config["configurable"]["scenario_id"]].get("mock_answers", ()):
        def tool(**args):
            raise AssertionError("the real tool ran")
        tool.__name__ = answer["tool"]
        assert plurai.mock_wrap(tool)(**answer.get("args", {})) == answer["result"]
    return "Done."
"""
RESUMING = """
import json, plurai
history = []

@plurai.mock_wrap
def get_order(order_id): raise AssertionError("the real tool ran")

@plurai.mock_wrap
def refund(order_id): raise AssertionError("the real tool ran")

def seed_state(context, world, resume_seed=None):
    history.extend(resume_seed)

def invoke_agent(payload, config):
    asked = json.loads(history[1]["tool_calls"][0]["function"]["arguments"])
    return f"{payload['messages'][-1]['content']} {get_order(**asked)} {refund(**asked)}"
"""


def from_traces(*args, **options):
    return plurai("scenarios", "from-traces", *args, **options)


def test_every_real_export_converts_and_runs(shared):
    files = [next(shared.glob(f"data/traces/*/{name}*")) for name in REAL]
    done = from_traces(*files, "--out", "b/scenarios/real.jsonl")
    assert done.returncode == 0, done.stderr
    unanswered = [line.partition("a call of ")[2] for line in done.stderr.splitlines()]
    assert [text.partition(".")[0] for text in unanswered] == ["get_weather", "anon_133"]

    scenarios = list(load_bench(Path("b")).sets["real"].scenarios.values())
    for scenario, (words, count, first) in zip(scenarios, REAL.values(), strict=True):
        answers = scenario.get("mock_answers", [])
        assert (scenario["user"], len(answers)) == ({"script": [words]}, count)
        assert "resume_seed" not in scenario
        assert first is None or first in str(answers[0]["result"])

    Path("b/simulate.py").write_text(REPLAYING)
    run = run_bench("b")
    # The first two recordings end in a call that has no result, which this agent never makes.
    statuses = [run.statuses[scenario["id"]] for scenario in scenarios]
    assert [status == "passed" for status in statuses] == [False] * 2 + [True] * 11, run.output


def test_a_scenario_resumes_the_conversation_and_its_tools_answer_from_the_recording():
    done = from_traces(save([model_row(FIRST_TURN + SECOND_TURN)]), "--out", "b/scenarios/new.yaml")
    assert done.stdout.splitlines() == [
        "refund-it-t1: turn 2 of 2, 2 mock answers: Refund it.",
        "Wrote 1 scenario to b/scenarios/new.yaml. Read the file, then run: "
        "plurai run b --scenario-set-id new",
    ]
    Path("b/simulate.py").write_text(RESUMING)
    run = run_bench("b")
    assert run.statuses == {"refund-it-t1": "passed"}, run.output
    assert run.transcript("refund-it-t1")["turns"][0]["reply"] == f"Refund it. {ORDER} done"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "Name an exported file"),
        (["missing.json"], "missing.json cannot be read: No such file"),
        (["export.json"], "trace t1, in export.json: it has no model call"),
        (["--since", "24h", "--tag", "web"], "none is enabled"),
        (["--since", "yesterday"], "Give a length such as 30m"),
    ],
)
def test_a_mistake_is_explained(args, message):
    save([row("root", "task", {"order": 7})])
    done = from_traces(*args, "--out", "new.yaml")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not Path("new.yaml").exists()
