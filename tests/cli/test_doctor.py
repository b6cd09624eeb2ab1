"""What `plurai doctor` says, and exits with."""

import os
import re
import socket
from pathlib import Path

import pytest

from tests.sinks.fake_collector import FakeCollector
from tests.sinks.fake_server import HTML, Reply
from tests.sinks.langfuse_platform.fake import PUBLIC_KEY, SECRET_KEY
from tests.sinks.langfuse_platform.views import LangfusePlatform
from tests.support.benches import plurai


@pytest.fixture
def collector():
    with FakeCollector() as collector:
        yield collector


def doctor(code, **env):
    done = plurai("doctor", env=env)
    output = done.stdout + done.stderr
    assert done.returncode == code and "Traceback" not in output, output
    return output


def settings_in(output):
    rows = [re.split(" {2,}", line.strip()) for line in output.splitlines()]
    return {row[0]: tuple(row[1:]) for row in rows if len(row) == 3}


def test_it_says_why_the_sink_is_on_and_where_each_setting_came_from(shared):
    with LangfusePlatform(shared) as langfuse:
        Path(".env").write_text(
            f"LANGFUSE__ENABLED=true\nLANGFUSE_SECRET_KEY={SECRET_KEY}\n"
            "LANGFUSE__ENVIRONMENT=local\nLANGFUSE__DATASET=old\n"
        )
        output = doctor(
            0,
            LANGFUSE_HOST=langfuse.url,
            LANGFUSE__PUBLIC_KEY=PUBLIC_KEY,
            LANGFUSE__ENVIRONMENT="ci",
            LANGFUSE__DATASET="",
        )
    assert output.startswith("Sink: langfuse, because LANGFUSE__ENABLED is true in .env\n")
    assert settings_in(output) == {
        "LANGFUSE__ENABLED": ("true", "from .env"),
        "LANGFUSE__ENDPOINT": (langfuse.url, "from LANGFUSE_HOST in the environment"),
        "LANGFUSE__PROJECT": ("(unset)", "default"),
        "LANGFUSE__DATASET": (
            "(unset)",
            "default; it is empty in the environment, overriding .env",
        ),
        "LANGFUSE__RECORD_CONTENT": ("true", "default"),
        "LANGFUSE__PUBLIC_KEY": ("(hidden)", "from the environment"),
        "LANGFUSE__SECRET_KEY": ("(hidden)", "from LANGFUSE_SECRET_KEY in .env"),
        "LANGFUSE__ENVIRONMENT": ("ci", "from the environment, overriding .env"),
        "LANGFUSE__LIVE_ENVIRONMENT": ("default", "default"),
    }
    assert "ok: the endpoint accepts the credentials" in output
    assert {request.method for request in langfuse.requests} == {"GET"}


def test_a_refused_key_is_named_and_no_secret_is_shown_wherever_it_turns_up(collector):
    key = "k3y-of-another-team"
    collector.fault = lambda request: Reply(401, f"{request.headers['authorization']}? \x1b[2J")
    settings = {"OTLP__HEADERS": f"authorization=Bearer {key}", "OTLP__PROJECT": f"\x1b[2J{key}"}
    output = doctor(2, **collector.environment() | settings)
    assert re.search(r"problem: HTTP 401.*Check OTLP__HEADERS", output)
    assert key not in output and "\x1b" not in output
    assert "1 problem found." in output


def test_a_web_page_or_a_closed_port_is_blamed_on_the_endpoint(collector):
    collector.fault = lambda request: Reply(200, "<html>Sign in</html>", HTML)
    assert "Sign in. Check OTLP__ENDPOINT." in doctor(2, **collector.environment())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        output = doctor(2, OTLP__ENABLED="1", OTEL_EXPORTER_OTLP_ENDPOINT=url)
    assert "Check OTEL_EXPORTER_OTLP_ENDPOINT" in output


def test_no_sink_is_no_problem_and_it_says_what_would_turn_one_on():
    Path(".env").write_text("OTLP__ENABLED=true\n")
    output = doctor(0, OTLP__ENABLED="no", LANGFUSE__PUBLIC_KEY=PUBLIC_KEY)
    assert output.startswith("Sink: none")
    assert "OTLP__ENABLED is false in the environment." in output
    assert "LANGFUSE__PUBLIC_KEY is set, but LANGFUSE__ENABLED is not." in output


@pytest.mark.parametrize(
    ("env", "messages"),
    [
        ({"LANGFUSE_ENABLED": "true"}, ["Write LANGFUSE__ENABLED", "Sink: none"]),
        (
            {"LANGFUSE__ENABLED": "true", "LANGFUSE__HOST": "http://127.0.0.1:3000"},
            [
                "Did you mean LANGFUSE__ENDPOINT?",
                "problem: LANGFUSE__PUBLIC_KEY is not set",
                "problem: LANGFUSE__SECRET_KEY is not set",
                "3 problems found.",
            ],
        ),
        ({"LANGFUSE__ENABLED": "1", "OTLP__ENABLED": "1"}, ["Only one sink can be enabled"]),
        ({"OTLP__ENABLED": "maybe"}, ["OTLP__ENABLED (from the environment) must be true or"]),
    ],
    ids=["one underscore", "missing keys", "two sinks", "bad switch"],
)
def test_every_mistake_in_the_settings_is_listed(env, messages):
    output = doctor(2, **env)
    assert [message for message in messages if message not in output] == []


PLAIN_SINKS = """
from plurai.observability import NoOpSink

class Quiet(NoOpSink):
    pass

class Broken(NoOpSink):
    def check(self, timeout):
        raise RuntimeError("cannot use k9Zq2VnT")
"""


def test_a_sink_without_a_check_is_not_called_tested_and_one_that_raises_is_a_problem():
    info = Path("site/plain-1.0.dist-info")
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: plain\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[plurai_observability.sinks]\nquiet = plain:Quiet\nbroken = plain:Broken\n"
    )
    Path("site/plain.py").write_text(PLAIN_SINKS)
    path = os.pathsep.join([os.environ["PYTHONPATH"], "site"])

    output = doctor(0, PYTHONPATH=path, QUIET__ENABLED="true")
    assert "not tested" in output and "accepts" not in output
    output = doctor(2, PYTHONPATH=path, BROKEN__ENABLED="true", BROKEN__KEY="k9Zq2VnT")
    assert "RuntimeError" in output and "cannot use [redacted]" in output
