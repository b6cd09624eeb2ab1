"""Follows docs/quick-start.md as a reader would."""

import os
import re
import subprocess
from pathlib import Path

from tests.support import REPOSITORY
from tests.support.benches import PLURAI
from tests.support.model_server import calls

PAGE = REPOSITORY / "docs/quick-start.md"


def model(request):
    """It refunds at once, unless its instructions say to look first."""
    if request.messages[-1]["role"] == "tool":
        return "That order is refunded."
    looks_first = "Look an order up first" in request.messages[0]["content"]
    return calls("get_order" if looks_first else "refund_order", order_id="o1")


def follow(text, variables):
    """Saves each file and runs each command. Returns what the last one printed."""
    path = f"{Path(PLURAI).parent}{os.pathsep}{os.environ['PATH']}"
    output = ""
    for lead, language, code in re.findall(r"(.*?)```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            for line in code.splitlines():
                output = run_command(line, os.environ | variables | {"PATH": path})
        elif language == "text":
            assert code in output
        else:
            save(lead, code)
    return output


def run_command(line, environment):
    done = subprocess.run(line, shell=True, env=environment, capture_output=True, encoding="utf-8")
    expected = re.search(r"# exits with (\d)", line)
    assert done.returncode == (int(expected[1]) if expected else 0), (line, done)
    assert "Warning" not in done.stdout + done.stderr
    return done.stdout


def save(lead, code):
    path = Path(re.findall(r"`([\w/]+\.(?:py|yaml))`", lead)[-1])
    if not path.exists():
        path.write_text(code, encoding="utf-8")
        return
    for piece in code.strip().split("\n\n\n"):
        old = re.escape(piece.splitlines()[0]) + r"\n(?:.+\n)+"
        text, count = re.subn(old, f"{piece}\n", path.read_text(encoding="utf-8"))
        assert count == 1
        path.write_text(text, encoding="utf-8")
