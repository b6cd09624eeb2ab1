"""What a fresh trial costs on each framework. Run it with the Python of .venv-frameworks."""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.measuring import measure, play
from plurai_observability.testing.scripted_model import ScriptedModel

FRAMEWORKS = ("langgraph", "openai_agents", "pydantic_ai", "google_adk", "strands")
_FEW, _MANY = 3, 103
_OFFLINE = {
    "AWS_ACCESS_KEY_ID": "none",
    "AWS_SECRET_ACCESS_KEY": "none",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "GOOGLE_API_KEY": "none",
    "NO_GCE_CHECK": "true",
}


def _answer(request: Any) -> Any:
    """Three model calls and two tools."""
    done = sum(message["role"] == "tool" for message in request.messages)
    if done == 2:
        return "It is open."
    name = ("get_order", "add_note")[done]
    return {"tool_calls": [{"name": name, "arguments": {"order_id": "o1"}}]}


def _bench(folder: Path, trials: int) -> Path:
    (folder / "scenarios").mkdir(parents=True)
    shutil.copy(Path(__file__).parent / "harnesses/adapted.py", folder / "simulate.py")
    evals = [{"name": "noted", "tool_called": "add_note"}]
    made = [{"id": f"s{n}", "user": {"script": ["Hi"]}, "evals": evals} for n in range(trials)]
    (folder / "scenarios/main.json").write_text(json.dumps({"scenarios": made}))
    return folder


def frameworks(folder: Path) -> Iterator[str]:
    """FRAMEWORK chooses one of them."""
    if find_spec("strands") is None:
        yield "needs the Python of .venv-frameworks"
        return
    few, many = (_bench(folder / str(count), count) for count in (_FEW, _MANY))
    with ScriptedModel(_answer) as model:
        for name in os.environ.get("FRAMEWORK", "").split() or FRAMEWORKS:
            env = _OFFLINE | {"FRAMEWORK": name, "MODEL_URL": model.url}
            short, long = (
                play(bench, "--concurrency", 1, env=env, repeats=1).cpu for bench in (few, many)
            )
            trial = (long - short) / (_MANY - _FEW)
            importing = [sys.executable, "-c", "import simulate"]
            new = min(measure(importing, few, env).cpu for _ in range(3))
            yield (
                f"{name}: a further trial {trial * 1000:.0f} ms of CPU, a new interpreter "
                f"{new * 1000:.0f} ms, {new / trial:.1f} times as much"
            )


def replaying(folder: Path) -> Iterator[str]:
    """One trial at a time, so that waiting for the model cannot overlap."""

    def slowly(request: Any) -> Any:
        time.sleep(1)
        return _answer(request)

    bench = _bench(folder / "bench", 30)
    with ScriptedModel(slowly) as model:
        env = {"FRAMEWORK": "langgraph", "MODEL_URL": model.url}
        live, replayed = (
            play(bench, "--concurrency", 1, "--cache", mode, env=env, repeats=1).wall
            for mode in ("record", "replay")
        )
    yield f"30 trials: live {live:.1f} s, replayed {replayed:.1f} s, {live / replayed:.1f} times"
