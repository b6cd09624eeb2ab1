"""`--resume` notices another version of a library, and a change in a service's code."""

import sys
from pathlib import Path

import pytest

from plurai_observability.api.run import run_bench
from plurai_observability.util.errors import UsageError
from tests.support.benches import write_bench

IMPORTS = """
import early

def invoke_agent(payload):
    import late.part
    return "Hello."
"""
STARTS_A_SERVICE = """
import sys
import plurai

command = [sys.executable, "app.py", "--prompt=prompt.md"]
invoke_agent = plurai.adapt_service(command, cwd="shop", request={"q": "{message}"}, reply="a")
"""
SERVICE = """
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

class Shop(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"a": "Hello."}')

HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Shop).serve_forever()
"""


def test_another_version_of_a_library_that_the_agent_imported_is_refused(monkeypatch):
    site = Path("env/site-packages").resolve()
    (site / "late").mkdir(parents=True)
    for name, file in {"early": "early.py", "late_sdk": "late/part.py", "idle": "idle.py"}.items():
        (site / file).touch()
        (site / f"{name}-1.0.dist-info").mkdir()
        (site / f"{name}-1.0.dist-info/RECORD").write_text(f"{file},,\n")
    monkeypatch.setattr(sys, "path", [*sys.path, str(site)])
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert run_bench(write_bench("bench", IMPORTS), out="out").counts["passed"] == 1
    for name in ("early", "late_sdk"):
        upgraded = (site / f"{name}-1.0.dist-info").rename(site / f"{name}-2.0.dist-info")
        with pytest.raises(UsageError, match=rf"began: the library {name} \(it was 1.0\)\."):
            run_bench(out="out", resume=True)
        upgraded.rename(site / f"{name}-1.0.dist-info")
    (site / "idle-1.0.dist-info").rename(site / "idle-2.0.dist-info")
    assert run_bench(out="out", resume=True).complete


def test_a_change_in_a_services_code_is_refused():
    code = {"shop/app.py": SERVICE, "shop/prompt.md": "Be brief.", "shop/src/tools.ts": "// 1"}
    others = dict.fromkeys(["shop/node_modules/a/a.js", "shop/dist/a.js", "shop/notes.json"], "1")
    bench = write_bench("bench", STARTS_A_SERVICE, files=code | others)
    assert run_bench(bench, out="out").counts["passed"] == 1
    for name, text in code.items():
        (bench / name).write_text("changed")
        with pytest.raises(UsageError, match=f"since this run began: the file {name}"):
            run_bench(out="out", resume=True)
        (bench / name).write_text(text)
    for name in others:
        (bench / name).write_text("2")
    assert run_bench(out="out", resume=True).complete
