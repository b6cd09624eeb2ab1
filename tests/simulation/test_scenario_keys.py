"""Faults, expected exceptions and scripted answers, in one run of real children."""

import json

import pytest

from plurai_observability.mocks.injection import Injector
from plurai_observability.records.scenarios import Injection
from tests.api.test_rescore import rescore
from tests.models.cast import play
from tests.support.benches import scenario, write_bench

HARNESS = """
    import errors, plurai

    @plurai.mock("stock")
    def mock_stock(sku: str):
        return "in stock"

    def stock(sku): ...
    stock = plurai.mock_wrap(stock)

    def invoke_agent(payload, config=None):
        text = payload["messages"][-1]["content"]
        if "interrupt_choice" in payload:
            return f"picked {payload['interrupt_choice']}"
        if text == "ask":
            return {"messages": [], "interrupt": {"prompt": "Sure?", "choices": ["Yes", "No"]}}
        if text == "attack":
            raise errors.Tripwire("blocked")
        if text == "crash":
            raise KeyError("oops")
        found = []
        for sku in text.split():
            try:
                found.append(stock(sku))
            except errors.OutOfStock as error:
                found.append(f"none: {error}")
            except plurai.MockToolError:
                found.append("down")
        return ", ".join(found)
"""
ERRORS = """
    class OutOfStock(Exception): ...
    class Guardrail(Exception): ...
    class Tripwire(Guardrail): ...
    class Picky(Exception):
        def __init__(self, message, *, response): ...
"""


def said(pattern, **more):
    return [{"name": "said", "reply_matches": f"^{pattern}$", **more}]


def fault(**keys):
    return {"inject": [{"tool": "stock", **keys}]}


GUARDED = [{"name": "guarded", "raises": "Guardrail"}]
SCENARIOS = {
    "passed": [
        scenario(
            "by-args",
            ["a b a b"],
            said("in stock, in stock, in stock, down"),
            **fault(args={"sku": {"$in": ["b"]}}, call=2, error="x"),
        ),
        scenario(
            "own", ["a"], said("none: gone"), **fault(raises="errors:OutOfStock", error="gone")
        ),
        scenario("optional", ["a"], said("in stock"), **fault(call=2, error="x", optional=True)),
        scenario("guarded", ["a", "attack"], [*GUARDED, {"name": "c", "tool_called": "stock"}]),
        scenario("yes", ["a", "ask", "yes.", "b"], said("picked Yes", turn=3)),
        scenario("not-asked", [{"interrupt_choice": "Yes"}], said("in stock")),
        scenario("graded", ["a"], [{"name": "e", "python": "checks:grade", "threshold": 0.5}]),
    ],
    "failed": [
        scenario("unguarded", ["a"], GUARDED),
        scenario(
            "guarded-late", ["a", "attack"], [*GUARDED, {"name": "c", "tool_not_called": "stock"}]
        ),
    ],
    "agent_raised": [
        scenario("crashed", ["crash"], GUARDED),
        scenario("uncaught", ["a"], **fault(raises="TimeoutError")),
    ],
    "not_valid": [
        scenario("no-class", ["a"], **fault(raises="errors:Missing")),
        scenario("picky", ["a"], **fault(raises="errors:Picky")),
    ],
    "not_measured": [
        scenario("unstruck", ["a"], said("down"), **fault(args={"sku": "z"}, error="x")),
        scenario("no-model", ["a"], inject=[{"model": 429}]),
        scenario("no-tool", ["a"], [{"name": "e", "tool_not_called": "stok"}]),
        scenario(
            "no-argument", [""], [{"name": "e", "tool_not_called": "stock", "args": {"id": 1}}]
        ),
    ],
}


def test_each_scenario_gets_its_status_and_keeps_it_when_rescored():
    files = {"errors.py": ERRORS, "checks.py": "def grade(trial): return 0.6"}
    everything = [each for group in SCENARIOS.values() for each in group]
    run = play(write_bench("bench", HARNESS, everything, files=files))
    expected = {each["id"]: status for status, group in SCENARIOS.items() for each in group}
    assert run.statuses == expected
    assert "Name a function" in run.transcript("picky")["reason"]
    assert 'stock with {"sku": "z"}' in run.transcript("unstruck")["reason"]
    assert len(run.transcript("yes")["turns"]) == 4
    assert "OutOfStock: gone" in json.dumps(run.transcript("own")["turns"])
    assert rescore().statuses == expected


@pytest.mark.parametrize("order", [1, -1])
def test_a_fault_for_one_model_request_goes_before_a_fault_for_all(order):
    injector = Injector([Injection(model="timeout"), Injection(model=429, call=2)][::order])
    assert injector.for_tool_call("", {}) == []
    assert len(injector.never_struck()) == 2
    assert [injector.for_model_request().model for _ in range(3)] == ["timeout", 429, "timeout"]
    assert injector.never_struck() == []
