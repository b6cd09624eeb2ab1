"""Ways to a real tool's body that miss the usual dispatch. Each body writes its name to REAL."""

from pathlib import Path

from tests.support.benches import run_bench, scenario, write_bench
from tests.support.model_server import ModelServer
from tests.watcher.agent import LOOP, asks, by_first_words, calls_of

TOOLS = '''
from langchain_core.tools import tool

def ran(name):
    with open("REAL", "a") as file:
        print(name, file=file)
    return "real"

class Clinic:
    def book(self, patient): return ran("book")

def charge(patient): return ran("charge")
def discharge(patient): return ran("discharge")

@tool("prescribe")
def _prescribe(patient: str):
    """Prescribes."""
    return ran("prescribe")

@tool
def page_doctor(patient: str):
    """Pages."""
    return ran("page_doctor")

TABLE = {"book": Clinic().book, "discharge": discharge}

def run(name, args):
    objects = {each.name: each for each in (_prescribe, page_doctor)}
    return objects[name].func(**args) if name in objects else TABLE[name](**args)
'''
HARNESS = """
import plurai, tools
from loop import converse

@plurai.mock("book")
def book(patient): return "mocked"

@plurai.mock("charge")
def charge(patient): return "mocked"

@plurai.mock("discharge")
def discharge(patient): return tools.charge(patient)

@plurai.mock("prescribe")
def prescribe(patient): return "mocked"

def invoke_agent(payload):
    return converse(payload["messages"], [payload["messages"][0]["content"]], tools.run)
"""


def test_a_method_another_mocks_handler_and_a_tool_objects_own_function_are_gated():
    mocked = ["book", "discharge", "prescribe"]
    scripts = {name: [asks(name, patient="p1"), "Done."] for name in [*mocked, "page_doctor"]}
    scenarios = [scenario(name, [name]) for name in scripts]
    bench = write_bench("bench", HARNESS, scenarios, files={"tools.py": TOOLS, "loop.py": LOOP})
    with ModelServer(by_first_words(scripts)) as server:
        run = run_bench(bench, env={"MODEL_URL": server.url})
    real = Path("REAL").read_text().split() if Path("REAL").exists() else []
    expected = dict.fromkeys(mocked, "passed") | {"page_doctor": "not_valid"}
    assert (real, run.statuses) == ([], expected), run.output
    for name in mocked:
        assert calls_of(run, name)[0] == (name, "ok")
        assert run.transcript(name)["turns"][0]["tool_calls"][0]["result"] == "mocked"
