"""Past a limit comes a refusal, in a process that has little memory."""

import json
import os

from plurai_observability.simulation.files import limits
from tests.release.capped import under_a_cap
from tests.support.bench_files import load, one_set, refusal, write_files
from tests.support.benches import scenario

LOAD = """
import pathlib
from plurai_observability.simulation.files.loading import load_bench
load_bench(pathlib.Path("bench"))
"""


def test_each_oversized_file_is_refused_under_a_memory_cap():
    laughs = "a0: &a0 [x, x]\n" + "".join(
        f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)
    )
    chain = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))
    folder = write_files(
        {
            "plurai.config.yaml": "agent.io.input: [text, file]",
            "scenarios/laughs.yaml": laughs,
            "scenarios/echo.yaml": f"a: &a {'x' * 20_000}\nb: [{'*a,' * 3000}]",
            "scenarios/chain.yaml": chain,
            "scenarios/loop.yaml": "a: &a [*a]",
            "scenarios/brackets.yaml": "- " * 100_000,
            "scenarios/deep.json": "[" * 1_000_000,
            "scenarios/big.json": b"",
            "scenarios/large.yaml": b"",
            "scan.pdf": b"",
            **one_set(scenario(script=[{"files": ["../scan.pdf"]}])),
        }
    )
    for name in ("scenarios/big.json", "scenarios/large.yaml", "scan.pdf"):
        os.truncate(folder / name, 300 * limits.MEGABYTE)

    output = under_a_cap(200, LOAD)

    for name, cause in {
        "laughs.yaml": "aliases stand for more than 1,000,000 values",
        "echo.yaml": "50,000,000 characters",
        "chain.yaml": "nested more than 64",
        "loop.yaml": "no finished &a",
        "brackets.yaml": "nested more than 64",
        "deep.json": "nested more than 64",
        "big.json": "the limit is 100 MB",
        "large.yaml": "the limit is 5 MB",
        "scan.pdf": "the limit is 20 MB",
    }.items():
        assert any(name in line and cause in line for line in output.splitlines()), name


def test_json_and_yaml_nest_to_the_same_depth():
    def nested(levels):
        # The file, its list, the scenario and its context are four levels.
        value = json.loads("[" * (levels - 4) + "1" + "]" * (levels - 4))
        data = {"scenarios": [scenario(agent_context={"value": value})]}
        other = {"scenarios": [{**data["scenarios"][0], "id": "other"}]}
        return {"scenarios/a.json": data, "scenarios/b.yaml": other}

    assert list(load(nested(limits.NESTING)).sets) == ["a", "b"]
    assert refusal(nested(limits.NESTING + 1)).count("nested more than 64") == 2
