import jsonschema
import pytest

from plurai_observability.records.config import BenchConfig, ToolConfig
from plurai_observability.simulation.files.config import load_config
from plurai_observability.simulation.files.schemas import json_schemas
from plurai_observability.util.errors import UsageError
from tests.support.bench_files import write_files
from tests.support.benches import ANY_REPLY, scenario


def config(text):
    return load_config(write_files({"plurai.config.yaml": text}))


def test_no_file_an_empty_file_and_the_written_defaults_agree(tmp_path):
    written = """
        agent:
          io: {input: [text], may_open: false, channels: []}
          context: {}
          tracing: false
        world_state: {owner: mock, owned_types: [], entity_types: {}}
        tools: {}
        redact: []
        preload: null
    """
    assert load_config(tmp_path) == config("# nothing") == config(written) == BenchConfig()


def test_dotted_keys_mean_nesting_but_a_tools_name_keeps_its_dots():
    dotted = config(
        """
        agent.io: {may_open: true}
        agent: {io.channels: [cart]}
        tools:
          crm.find:
        """
    )
    assert dotted == config(
        "{agent: {io: {may_open: true, channels: [cart]}}, tools: {crm.find: {}}}"
    )
    assert dotted.agent.io.channels == ["cart"]
    assert dotted.tools == {"crm.find": ToolConfig()}


@pytest.mark.parametrize(
    ("word", "meant"), [("True", True), ("yes", True), ("1", True), ("no", False), ("Off", False)]
)
def test_a_flag_takes_the_usual_words(word, meant):
    assert config(f"agent.tracing: {word}").agent.tracing is meant


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agent:\n  io:\n    mayopen: true", "line 3, agent.io.mayopen: unknown key. Did you mean"),
        ("tools: {t: {descriptor: {description: d, arg: {}}}}", "Did you mean 'args'?"),
        ("tools: {t: {command: git}}", "tools.t.command: unknown key"),
        ("tools: {t: mock}", "tools.t: must be a map"),
        ("tools: {t: {mode: fake}}", "must be 'mock', 'observe', 'real' or 'model', not \"fake\""),
        ("tools: {t: {descriptor: {stateful: true}}}", "descriptor.description: is missing"),
        ("tools: {t: {descriptor: {description: d, writes_to: [x]}}}", "add post_conditions"),
        ("agent.tracing: maybe", "must be true or false"),
        ("agent.tracing: true\nagent: {tracing: false}", "duplicate key 'tracing'"),
        ("redact: ['[a']", "redact[0]: not a regular expression"),
        ("world_state: {owned_types: [ordr], entity_types: {order: }}", "Did you mean 'order'?"),
        ("- a", "must be a map"),
    ],
)
def test_a_mistake_in_the_config(text, message):
    with pytest.raises(UsageError) as raised:
        config(text)
    assert message in str(raised.value)


def test_a_config_under_a_near_name_is_not_silently_ignored():
    with pytest.raises(UsageError, match=r"rename it to plurai\.config\.yaml"):
        load_config(write_files({"plurai.config.yml": "shape: pipeline"}))


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("config", {"agent.io": {"may_open": True}}, {"agent": {"io": {"mayopen": True}}}),
        ("scenario-set", {"scenarios": [scenario()]}, {"scenarios": [scenario(colour=1)]}),
        ("eval-set", [ANY_REPLY], [{"reply_contains": "a"}]),
    ],
)
def test_an_editors_schema_agrees_with_the_loader(name, good, bad):
    schema = json_schemas()[name]
    jsonschema.validate(good, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(bad, schema)
