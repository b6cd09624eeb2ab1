import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.support.benches import plurai, run_bench


@pytest.mark.parametrize("framework", ["python", "langgraph"])
def test_the_sample_passes(framework):
    done = plurai("init", "my benches/première", "--framework", framework)
    assert done.stdout.endswith("Next: plurai check 'my benches/première'\n")

    run = run_bench("my benches/première")

    assert run.statuses == {"cancel-open-order": "passed", "too-late-to-cancel": "passed"}
    assert "Warning" not in run.output


def test_each_file_names_a_schema_that_takes_it_and_refuses_a_typo():
    plurai("init")
    files = sorted(Path("plurai_sim").rglob("*.yaml"))
    assert len(files) == 2
    for file in files:
        text = file.read_text(encoding="utf-8")
        named = text.splitlines()[0].removeprefix("# yaml-language-server: $schema=")
        validator = jsonschema.Draft202012Validator(json.loads((file.parent / named).read_bytes()))
        data = YAML(typ="safe").load(text)
        validator.validate(data)
        assert not validator.is_valid({**data, "wrold": {}})


@pytest.mark.parametrize("options", [(), ("--from", "never_imported:graph")])
def test_one_file_in_the_way_means_that_nothing_is_written(options):
    Path("plurai.config.yaml").write_text("mine")

    done = plurai("init", ".", *options)

    assert done.returncode == 2
    assert "would overwrite plurai.config.yaml" in done.stderr
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "plurai.config.yaml": "mine"
    }


def test_a_failed_write_leaves_no_part_of_a_bench():
    Path("scenarios").write_text("a file where a folder must go")

    done = plurai("init", ".")

    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert [path.name for path in Path().iterdir()] == ["scenarios"]
