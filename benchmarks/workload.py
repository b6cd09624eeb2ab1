"""Writes the benchmark's bench: 5 scripted turns, 2 tool calls a turn and one world eval."""

import json
import shutil
from pathlib import Path
from typing import Any

TURNS = 5
ORDERS = {f"o{n}": {"_entity_type": "order", "status": "open"} for n in range(TURNS)}


def scenario(number: int, turns: int, own_world: bool) -> dict[str, Any]:
    return {
        "id": f"s{number}",
        **({"world": ORDERS} if own_world else {}),
        "user": {"script": [f"Please check order o{turn % TURNS}" for turn in range(turns)]},
        "evals": [{"name": "noted", "world": {key: {"note": "open"} for key in ORDERS}}],
    }


def write_bench(
    folder: Path,
    scenarios: int,
    *,
    harness: str = "plain",
    suffix: str = "json",
    turns: int = TURNS,
    shared_world: dict[str, Any] | None = None,
) -> Path:
    """JSON Lines has no shared world, so there each scenario carries its own."""
    (folder / "scenarios").mkdir(parents=True)
    shutil.copy(Path(__file__).parent / "harnesses" / f"{harness}.py", folder / "simulate.py")
    made = (scenario(number, turns, suffix == "jsonl") for number in range(scenarios))
    with (folder / "scenarios" / f"main.{suffix}").open("w", encoding="utf-8") as file:
        if suffix == "jsonl":
            file.writelines(f"{json.dumps(each)}\n" for each in made)
            return folder
        whole = {"world": (shared_world or {}) | ORDERS, "scenarios": list(made)}
        if suffix == "json":
            json.dump(whole, file)
        else:
            from ruamel.yaml import YAML

            YAML(typ="safe").dump(json.loads(json.dumps(whole)), file)
    return folder
