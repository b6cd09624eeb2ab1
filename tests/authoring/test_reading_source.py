"""The checks that read a harness's code. None of this code runs."""

from pathlib import Path

import pytest

from plurai_observability.authoring.checking.history import why_forgetful
from plurai_observability.authoring.checking.source import Source
from plurai_observability.authoring.checking.traps import nested_loops
from tests.support import EXAMPLES

HOOK = "def invoke_agent(payload, config=None):\n    "
INVOKES = HOOK + "return graph.invoke(payload, config)"
THREAD = "config['configurable']['thread_id']"


def source(harness, agent=""):
    Path("simulate.py").write_text(harness, encoding="utf-8-sig", newline="\r\n")
    Path("agent.py").write_text(agent)
    return Source(Path("simulate.py"), ["agent.py", "gone.py"])


@pytest.mark.parametrize(
    ("harness", "agent", "cause"),
    [
        (HOOK + "return chat(payload['messages'])", "", "stores nothing"),
        (HOOK + "all = [SYSTEM]\n    all.extend(payload['messages'])", "", "stores nothing"),
        ("all = []\n" + HOOK + "all = list(payload)\n    all.append(1)", "", "stores nothing"),
        ("n = []\n@plurai.mock('t')\ndef t(): n.append(1)\n" + HOOK + "...", "", "stores nothing"),
        (INVOKES, "graph = StateGraph(State).compile()", "no checkpointer"),
        (INVOKES, "graph = create_agent(model, checkpointer=None)", "no checkpointer"),
        (
            INVOKES,
            "graph = create_agent(model)\nclass Db:\n    def open(self): self.ready = True",
            "no checkpointer",
        ),
        (
            "import agent\n" + HOOK + "return agent.build().invoke(payload, config)",
            "def build():\n    return create_agent(model, checkpointer=InMemorySaver())",
            "on every turn (agent.py, line 2)",
        ),
    ],
)
def test_a_harness_that_forgets(harness, agent, cause):
    assert cause in why_forgetful(source(harness, agent))


@pytest.mark.parametrize(
    ("harness", "agent"),
    [
        ("past = []\n" + HOOK + "past.extend(payload['messages'])", ""),
        ("past = []\n" + HOOK + "return chat(past, payload)", ""),
        ("past = ()\n" + HOOK + "global past\n    past += (payload,)", ""),
        (HOOK + f"return ask_server({THREAD}, payload)", ""),
        (HOOK + "return ask_server(plurai.active_session_id(), payload)", ""),
        (HOOK + "return bot.say(payload)", "class Bot:\n    def say(self, m): self.all.append(m)"),
        (INVOKES, ""),
        (INVOKES, "graph = StateGraph(State).compile(MemorySaver())"),
        (INVOKES, "graph = create_agent(model, checkpointer=saver)"),
        (
            "past = defaultdict(list)\n" + HOOK + f"mine = past[{THREAD}]\n    mine += payload",
            "graph = create_agent(model)",
        ),
        (
            HOOK + "return build().invoke(payload, config)",
            "@functools.cache\ndef build():\n    return builder.compile(InMemorySaver())",
        ),
        (
            HOOK + "return build(saver).invoke(payload, config)",
            "def build(saver=None):\n    return builder.compile(saver or InMemorySaver())",
        ),
        ("from agent import invoke_agent", "invoke_agent = Bot().answer"),
    ],
)
def test_a_harness_that_may_remember(harness, agent):
    assert why_forgetful(source(harness, agent)) is None


@pytest.mark.parametrize(
    ("harness", "agent", "levels"),
    [
        (HOOK + "asyncio.run(f())", "", ["warning"]),
        ("import asyncio as aio\nasync def reset(): aio.run(f())", "", ["error"]),
        ("from asyncio import run\nasync def reset(): run(f())", "", ["error"]),
        ("import agent\nasync def reset(): agent.go()", "def go(): asyncio.run(go())", ["error"]),
        ("async def reset(): await to_thread(lambda: asyncio.run(f()))", "", []),
        ("async def reset(): await to_thread(go)", "def go(): asyncio.run(f())", []),
        ("async def reset(): await bot.main()", "def main(): asyncio.run(f())", []),
        ("asyncio.run(f())\n" + HOOK + "subprocess.run('asyncio.run()')", "", []),
    ],
)
def test_asyncio_run_counts_only_where_a_hook_reaches_it(harness, agent, levels):
    assert [finding.level for finding in nested_loops(source(harness, agent))] == levels


def test_no_example_draws_an_alarm():
    harnesses = sorted(EXAMPLES.rglob("simulate.py"))
    assert len(harnesses) >= 6
    for harness in harnesses:
        code = Source(harness, map(str, harness.parent.glob("*.py")))
        assert (why_forgetful(code), list(nested_loops(code))) == (None, []), harness
