"""docs/quick-start.md works as printed, from top to bottom."""

import re
from pathlib import Path

from tests.sinks.fake_collector import FakeCollector
from tests.support.model_server import ModelServer
from tests.support.quick_start import PAGE, follow, model


def test_the_page_works_as_printed():
    with ModelServer(model) as server, FakeCollector() as collector:
        variables = {
            "OPENAI_BASE_URL": server.url,
            "OTLP__HEADERS": collector.environment()["OTLP__HEADERS"],
        }
        Path(".env").write_text("OPENAI_API_KEY=test\n")
        text = PAGE.read_text(encoding="utf-8").replace("http://localhost:4318", collector.url)
        output = follow(text, variables)

    assert "1 of 1 scored trial passed" in output
    assert len({span.trace_id for span in collector.spans()}) == 2


def test_its_links_lead_somewhere():
    links = re.findall(r"\]\(([^)#]+)", PAGE.read_text(encoding="utf-8"))
    assert links
    assert [link for link in links if not (PAGE.parent / link).exists()] == []
