import pickle
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import pytest
from pydantic_settings import BaseSettings

from plurai.observability import (
    NoOpSink,
    Settings,
    create_observability_sink,
    swallowable_error_types,
)
from plurai_observability.bridge import SinkConfig
from tests.bridge.fake_platform import ToyConfig, ToySink

URL = "http://127.0.0.1:9"


@pytest.fixture(autouse=True)
def toy(install_sink):
    install_sink("toy", "toy_sink:ToySink", "from tests.bridge.fake_platform import ToySink")


def settings_from(*lines):
    Path(".env").write_text("\n".join(lines), encoding="utf-8")
    return Settings()


def test_credentials_alone_enable_nothing():
    settings = settings_from("TOY__API_KEY=k", f"TOY__ENDPOINT={URL}", "TOY__ENABLED=")
    assert isinstance(create_observability_sink(settings), NoOpSink)
    assert settings.warnings() == []


@pytest.mark.parametrize("word", ["True", "yes", "1", '"on"', "true  # for now"])
def test_a_file_saved_on_windows_loads(word):
    text = f"\ufeffTOY__ENABLED={word}\r\nexport TOY__ENDPOINT={URL}//\r\nTOYCO_API_KEY = abc \r\n"
    Path(".env").write_bytes(text.encode())
    sink = create_observability_sink(Settings())
    assert isinstance(sink, ToySink)
    assert (sink.config.endpoint, sink.config.api_key.get_secret_value()) == (URL, "abc")


def test_a_file_in_another_encoding_is_named():
    Path(".env").write_text("TOY__ENABLED=true", encoding="utf-16")
    with pytest.raises(ValueError, match=r"\.env is not UTF-8"):
        Settings()


def test_arguments_beat_the_environment_which_beats_the_file_and_the_vendor(monkeypatch):
    settings_from("TOY__PROJECT=file", "TOY__DATASET=file", f"TOYCO_URL={URL}", "TOY__API_KEY=own")
    monkeypatch.setenv("TOY__PROJECT", "environment")
    monkeypatch.setenv("TOYCO_API_KEY", "vendor")
    config = ToyConfig(dataset="argument")
    assert (config.project, config.dataset) == ("environment", "argument")
    assert config.sources() == {
        "project": ("TOY__PROJECT", "the environment"),
        "dataset": ("TOY__DATASET", "an argument"),
        "endpoint": ("TOYCO_URL", ".env"),
        "api_key": ("TOY__API_KEY", ".env"),
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("OTLP__ENABLED=true", r"OTLP__ENABLED.* and TOY__ENABLED"),
        ("TOY__ENABLED=maybe", r"TOY__ENABLED \(from .env\) must be true or false"),
        ("TOY__RECORD_CONTENT=hush", "TOY__RECORD_CONTENT.*true or false"),
        ("TOY__API_KEY=", "TOY__API_KEY is not set. Set it or TOYCO_API_KEY"),
        ("TOY__API_KEY=“hush”", "TOY__API_KEY.*outside ASCII"),
        ("TOY__ENDPOINT=hush:6006", "TOY__ENDPOINT.*must be a URL"),
        ("TOY__ENDPOINT=http://me:hush@localhost", "TOY__ENDPOINT.*no password"),
        ("SIMULATOR__MODEL=hush", "SIMULATOR__MODEL.*provider/model"),
        ("BACKEND__URL=http://localhost:hush", "BACKEND__URL.*must be a URL"),
    ],
)
def test_an_error_names_the_variable_and_never_its_value(line, message):
    with pytest.raises(ValueError, match=message) as raised:
        good = ["TOY__ENABLED=true", f"TOY__ENDPOINT={URL}", "TOY__API_KEY=hush"]
        create_observability_sink(settings_from(*good, line))
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("line", "right_name"),
    [
        ("TOY_ENABLED=true", "TOY__ENABLED"),
        ("TOY__ENABLE=true", "TOY__ENABLED"),
        ("TOYS__ENABLED=true", "TOY__ENABLED"),
        ("TOYCO__ENABLED=true", "TOY__ENABLED"),
        ("TOY__APIKEY=k", "TOY__API_KEY"),
        ("TOY__HOST=h", "TOY__ENDPOINT"),
        ("TOY__ZZZ=1", "TOY__PROJECT"),
        ("JUDGE__ENDPOINT=h", "JUDGE__BASE_URL"),
    ],
)
def test_a_wrong_name_draws_the_right_one(line, right_name, caplog):
    settings = settings_from(line, "CACHE__ENABLED=true", "DARK_MODE_ENABLED=1")
    create_observability_sink(settings)
    (warning,) = settings.warnings()
    assert warning.startswith(line.partition("=")[0]) and right_name in warning
    assert caplog.messages == [warning]


def test_secrets_are_long_credentials_and_our_own_of_any_length(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "from-the-environment")
    settings = settings_from(
        "SHOP_TOKEN=overridden-but-secret",
        "SHORT_KEY=short",
        "JUDGE__API_KEY=j1",
        "TOY__ENABLED=1",
        f"TOY__ENDPOINT={URL}",
        "TOYCO_API_KEY=v1",
    )
    assert {"from-the-environment", "overridden-but-secret", "j1", "v1"} <= settings.secrets()
    assert not {"short", URL} & settings.secrets()
    assert "j1" not in repr(settings)
    assert {"TOY__", "OTLP__", "JUDGE__", "BACKEND__"} <= set(settings.private_prefixes())


def test_the_judge_defaults_to_the_simulator_but_takes_no_key_to_another_provider():
    simulator = ["SIMULATOR__MODEL=openai/a", "SIMULATOR__API_KEY=k", f"SIMULATOR__BASE_URL={URL}"]
    assert settings_from(*simulator).judge.model == "openai/a"
    judge = settings_from(*simulator, "JUDGE__MODEL=openai/b").judge
    assert (judge.model, judge.base_url, judge.api_key.get_secret_value()) == ("openai/b", URL, "k")
    judge = settings_from(*simulator, "JUDGE__MODEL=anthropic/c").judge
    assert (judge.base_url, judge.api_key) == (None, None)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "cannot be loaded"),
        ("class Sink:\n  def flush(self): ...", r"prepare_run\(trial\).*flush\(timeout\)"),
        ("class Sink:\n  def __init__(self): 1 / 0", "cannot be built: ZeroDivisionError"),
    ],
)
def test_a_malformed_sink_fails_at_start_up_and_only_when_enabled(install_sink, source, message):
    install_sink("odd", "odd_sink:Sink", source)
    settings = settings_from("ODD__PROJECT=p")
    assert settings.warnings() == [] and "p" not in settings.secrets()
    with pytest.raises(ValueError, match=message):
        create_observability_sink(settings_from("ODD__ENABLED=true"))


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(ToySink, "requires", ["absent.module"])
    with pytest.raises(ValueError, match=r"pip install .*\[toy\]"):
        ToySink(ToyConfig(endpoint=URL, api_key="k"))


def test_swallowable_error_types_keeps_what_resolves():
    pairs = [("json", "JSONDecodeError"), ("absent", "Error"), ("json", "Nope"), ("json", "loads")]
    for found in (swallowable_error_types(*pairs), swallowable_error_types(pairs)):
        assert [kind.__name__ for kind in found] == ["JSONDecodeError"]
    assert swallowable_error_types(*pairs[1:]) == swallowable_error_types() == (OSError,)
    assert swallowable_error_types(pairs[1:], fallback=(KeyError,)) == (KeyError,)


def test_imports_load_no_more_than_they_need():
    code = """
import sys
from importlib.metadata import entry_points
import plurai.observability, plurai_observability.bridge
assert "pydantic" not in sys.modules
plurai.observability.create_observability_sink()
assert not {"plurai_otlp", "plurai_observability.bridge.sink.base"} & set(sys.modules)
for point in entry_points(group="plurai_observability.sinks"):
    __import__(point.module)
heavy = {"httpx2", "google.protobuf", "langsmith", "langfuse", "phoenix", "braintrust"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_settings_are_built_in_code_and_win_over_the_environment(monkeypatch):
    monkeypatch.setenv("TOY__PROJECT", "environment")
    monkeypatch.setenv("TOY__DATASET", "environment")
    settings = Settings(
        toy={"enabled": True, "endpoint": URL, "api_key": "k3y-in-code", "project": "code"},
        simulator={"model": "openai/a", "price": (1, 2.5)},
    )
    config = create_observability_sink(settings).config
    assert isinstance(settings, BaseSettings) and isinstance(config, BaseSettings)
    assert (config.project, config.dataset, settings.toy) == ("code", "environment", config)
    assert config.model_config["env_prefix"] == "TOY__"
    assert (settings.judge.model, settings.judge.price) == ("openai/a", (1, 2.5))
    assert settings.enabled_sinks == {"TOY": ("TOY__ENABLED", "an argument")}
    assert "k3y-in-code" in settings.secrets() and "k3y" not in repr(settings)
    assert create_observability_sink(Settings(toy=config)).config is config
    assert not Settings(toy={"enabled": False}).enabled_sinks


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"toys": {}}, "no group 'toys'. It has: simulator, .*toy"),
        ({"toy": {"host": URL}}, "ToyConfig has no field 'host'"),
        ({"toy": True}, "takes a dict"),
        ({"judge": {"timeout": -1}}, r"JUDGE__TIMEOUT \(from an argument\)"),
        ({"_env_file": "absent.env"}, "absent.env does not exist"),
    ],
)
def test_a_wrong_argument_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Settings(**arguments)


def test_another_env_file_takes_the_place_of_the_usual_one():
    Path(".env").write_text("TOY__DATASET=usual\nBACKEND__URL=http://usual")
    Path("ci.env").write_text(f"TOY__ENABLED=1\nTOY__ENDPOINT={URL}\nTOY__API_KEY=k")
    config = create_observability_sink(Settings(_env_file="ci.env")).config
    assert (config.dataset, config.sources()["endpoint"].origin) == (None, "ci.env")
    assert ToyConfig(_env_file=Path("ci.env")) == config
    assert ToyConfig(_env_file=[".env", "ci.env"]).dataset == "usual"
    assert Settings(_env_file=None).backend.url is None


def test_lists_and_maps_are_json(monkeypatch):
    class Labelled(SinkConfig):
        prefix: ClassVar[str] = "LABELLED"
        tags: list[str] | None = None
        weights: dict[str, int] = {}  # noqa: RUF012

    monkeypatch.setenv("LABELLED__TAGS", '["a", "b"]')
    monkeypatch.setenv("LABELLED__WEIGHTS", '{"a": 1}')
    monkeypatch.setenv("LABELLED__PROJECT", '["text"]')
    config = Labelled()
    assert (config.tags, config.weights, config.project) == (["a", "b"], {"a": 1}, '["text"]')
    monkeypatch.setenv("LABELLED__TAGS", "a,b")
    monkeypatch.setenv("LABELLED__WEIGHTS", "{a: 1}")
    with pytest.raises(ValueError, match=r"TAGS.*list in JSON.*\n.*WEIGHTS.*map in JSON"):
        Labelled()


def test_unrelated_variables_stay_out_of_whatever_settings_are_turned_into(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "foreign-0123456789")
    settings = settings_from("COLOUR=foreign", f"TOY__ENDPOINT={URL}", "TOY__API_KEY=k")
    for each in (settings, settings.toy):
        assert "foreign" not in f"{each!r} {vars(each)} {each.model_dump()} {pickle.dumps(each)}"
    assert pickle.loads(pickle.dumps(settings)).toy == settings.toy
