"""docs/quick-start.md works as printed, from top to bottom."""

import json
import os
import re
import subprocess
from pathlib import Path

from tests.sinks.fake_collector import FakeCollector
from tests.support import REPOSITORY
from tests.support.benches import PLURAI
from tests.support.model_server import ModelServer, calls

PAGE = REPOSITORY / "docs/quick-start.md"


def model(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return f"It is {json.loads(last['content'])['status']}."
    return calls("get_order", order_id="o1") if "o1" in last["content"] else "I look orders up."


def run_command(line, environment):
    done = subprocess.run(line, shell=True, env=environment, capture_output=True, encoding="utf-8")
    expected = re.search(r"# exits with (\d)", line)
    assert done.returncode == (int(expected[1]) if expected else 0), (line, done)
    assert "Warning" not in done.stdout + done.stderr
    return done.stdout


def save(lead, code):
    path = Path(re.findall(r"`([\w/]+\.(?:py|yaml))`", lead)[-1])
    if path.exists():
        skeleton = re.escape(code.splitlines()[0]) + r"\n(?:.+\n)+"
        code, count = re.subn(skeleton, code, path.read_text(encoding="utf-8"))
        assert count == 1
    path.write_text(code, encoding="utf-8")


def test_the_page_works_as_printed():
    blocks = re.findall(r"(.*?)```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    with ModelServer(model) as server, FakeCollector() as collector:
        environment = os.environ | {
            "PATH": f"{Path(PLURAI).parent}{os.pathsep}{os.environ['PATH']}",
            "OPENAI_BASE_URL": server.url,
            "OTLP__HEADERS": collector.environment()["OTLP__HEADERS"],
        }
        Path(".env").write_text("OPENAI_API_KEY=test\n")
        output = ""
        for lead, language, code in blocks:
            if language == "sh":
                for line in code.replace("http://localhost:4318", collector.url).splitlines():
                    output = run_command(line, environment)
            elif language == "text":
                assert code in output
            else:
                save(lead, code)

    assert "1 of 1 scored trial passed" in output
    assert len({span.trace_id for span in collector.spans()}) == 2


def test_its_links_lead_somewhere():
    links = re.findall(r"\]\(([^)#]+)", PAGE.read_text(encoding="utf-8"))
    assert links
    assert [link for link in links if not (PAGE.parent / link).exists()] == []
