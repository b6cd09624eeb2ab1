"""The examples in docs/scenarios.md work as printed."""

import asyncio
import re
import textwrap

import jsonschema
from ruamel.yaml import YAML

from plurai_observability.records.config import BenchConfig
from plurai_observability.records.events import ToolEvent
from plurai_observability.records.scenarios import Played, TrialKey
from plurai_observability.simulation.backend.embedded import EmbeddedBackend
from plurai_observability.simulation.files.schemas import json_schemas
from plurai_observability.util.json import to_jsonable
from tests.support import REPOSITORY
from tests.support.bench_files import write_files


def _data(text):
    return to_jsonable(YAML(typ="safe").load(text))


def test_the_manuals_set_config_and_python_eval_make_a_bench():
    page = (REPOSITORY / "docs/scenarios.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(?:yaml|python)\n(.*?)```", page, re.DOTALL)
    scenarios, cases, faults, evals, checks, config = blocks
    files = {
        "scenarios/refunds.yaml": scenarios,
        "scenarios/cases.yaml": cases,
        "scenarios/more.yaml": "scenarios:\n- id: more\n  user: {script: [Hi]}\n"
        + textwrap.indent(faults + evals, "  "),
        "checks.py": checks,
        "plurai.config.yaml": config,
        "evals/limit.yaml": "- " + re.search(r"`(\{name: within limit.*?)`", page)[1],
    }
    backend = EmbeddedBackend(write_files(files))
    key = TrialKey(set_id="refunds", scenario_id="late-order", eval_set_id="limit")
    events = [ToolEvent(turn=1, tool="refund_order", args={"amount": 60})]

    verdicts = asyncio.run(backend.score(key, Played(events=events, written={}))).verdicts

    assert backend.bench.config == BenchConfig(shape="dialog", unlisted_tools="stop")
    assert list(backend.bench.sets["cases"].scenarios) == ["refund-small", "refund-large"]
    editor = jsonschema.Draft202012Validator(json_schemas()["scenario-set"])
    for name in ("refunds", "cases", "more"):
        editor.validate(_data(files[f"scenarios/{name}.yaml"]))
    assert not editor.is_valid(_data(files["scenarios/more.yaml"].replace("$gt: 50", "$in: 50")))
    assert verdicts[-1].comment == "expected at most 50, got 60"
