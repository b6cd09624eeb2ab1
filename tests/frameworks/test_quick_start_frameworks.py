"""The quick start catches its bug on each framework. The default group follows it on LangChain."""

import pytest

from tests.support.model_server import ModelServer
from tests.support.quick_start import PAGE, follow, model

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize("module", ["openai_desk", "pydantic_desk", "adk_desk", "strands_desk"])
def test_the_bug_is_caught_and_then_fixed(module):
    text = PAGE.read_text(encoding="utf-8").partition("## Start from your own agent")[2]
    with ModelServer(model) as server:
        variables = {
            "OPENAI_BASE_URL": server.url,
            "GOOGLE_GEMINI_BASE_URL": server.origin,
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": server.origin,
        }
        output = follow(text.replace("--from langchain_desk", f"--from {module}"), variables)

    assert "1 of 1 scored trial passed" in output
