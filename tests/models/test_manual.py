"""The examples in docs/models.md work as printed."""

import re

from plurai_observability.simulation.files.loading import load_bench
from tests.support import REPOSITORY
from tests.support.bench_files import write_files

PAGE = (REPOSITORY / "docs/models.md").read_text(encoding="utf-8")


def test_the_manuals_scenario_and_config_make_a_bench():
    scenarios, config = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    bench = load_bench(write_files({"scenarios/s.yaml": scenarios, "plurai.config.yaml": config}))
    (scenario,) = bench.sets["s"].scenarios.values()
    assert scenario["evals"][1]["votes"] == 3
    assert bench.config.tools["refund_order"].mode == "model"


def test_the_scripted_model_answers_a_real_client():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert len(names["model"].requests) == 1
