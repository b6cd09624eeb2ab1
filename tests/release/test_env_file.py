"""A `.env` as people type and save it gives what was meant, or a message with the line."""

from pathlib import Path

import pytest

from plurai.observability import Settings
from plurai_observability.util.errors import UsageError


def settings_from(data):
    Path(".env").write_bytes(data if isinstance(data, bytes) else data.encode())
    return Settings()


@pytest.mark.parametrize(
    "text",
    [
        "OTLP__PROJECT=café #1",
        "\n\n  otlp__project = 'café'  \r\n\r\n",
        'A=1\rexport OTLP__PROJECT="café"\r',
        "\ufeffA=1\n\ufeffOTLP__PROJECT=café",
        "OTLP__PROJECT\u00a0=\u00a0café\u00a0",
        "START=caf\nOTLP__PROJECT=${START}${END:-é}",
        "OTHER=${UNSET}\nOTLP__PROJECT=old\nOTLP__PROJECT=café",
    ],
)
def test_a_value_reads_the_same_however_it_was_typed(text):
    settings = settings_from(text)
    assert (settings.variables.values["OTLP__PROJECT"], settings.warnings()) == ("café", [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("set OTLP__PROJECT=s3cret", "Write NAME=value"),
        ('$env:OTLP__PROJECT = "s3cret"', "Write NAME=value"),
        ("OTLP__PROJECT: s3cret", "Write NAME=value"),
        ("OTLP__PROJECT:s3cret", "Write NAME=value"),
        ("OTLP__ENABLED", "Write NAME=value"),
        ('OTLP__PROJECT="s3cret', "close any quote"),
        ('OTLP__PROJECT="s3cret\nOTLP__DATASET=b"', "Close its quote"),
        ('OTLP__PROJECT="s3cret\\team"', "single quotes around a backslash"),
        ("OTLP__PROJECT=\u201cs3cret\u201d", "Use straight quotes"),
        ("OTLP__PROJECT=$PROJECT", "write ${NAME}"),
        ("OTLP__PROJECT=%PROJECT%", "write ${NAME}"),
        ("OTLP__PROJECT=pa${s3cret}", "not set"),
    ],
)
def test_a_line_that_would_be_misread_is_named_without_its_value(line, cause):
    settings = settings_from(f"A=1\r\n\r\n{line}\r\nB=2\r\n")
    (warning,) = settings.warnings()
    assert warning.startswith(".env, line 3") and cause in warning and "s3cret" not in warning
    assert settings.variables.values["B"] == "2"


@pytest.mark.parametrize("encoding", ["utf-16-le", "cp1252"])
def test_a_line_appended_in_another_encoding_is_refused(encoding):
    line = "OTLP__PROJECT=" + ("café" if encoding == "cp1252" else "shop")
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        settings_from(b"A=1\n" + line.encode(encoding))


def test_the_name_that_notepad_gives_is_noticed():
    Path(".env.txt").write_text("OTLP__ENABLED=true")
    assert Settings().warnings() == [".env.txt is not read. Rename it to .env."]
