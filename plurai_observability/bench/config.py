"""Reads `plurai.config.yaml`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plurai_observability.bench import hints
from plurai_observability.bench.code_actions import check_code_actions
from plurai_observability.bench.files import UNREADABLE, read_data
from plurai_observability.bench.mistakes import FileMistake, Place, Steps, refuse, suggest
from plurai_observability.bench.validation import Format
from plurai_observability.world.config import BenchConfig

if TYPE_CHECKING:
    from plurai_observability.bench.yaml_nodes import Node

CONFIG_NAME = "plurai.config.yaml"
CONFIG = Format[BenchConfig](BenchConfig, extra="forbid")
_MISNAMED = ("plurai.config.yml", "plurai.config.json", "plurai.config.yaml.txt")


def load_config(folder: Path) -> BenchConfig:
    """The defaults when the folder has no config. Raises `UsageError` for any mistake."""
    place = Place([], folder / CONFIG_NAME)
    config = None
    if place.file.exists():
        data = read_data(place, BenchConfig, {}, lambda root: _nest_dotted(root, BenchConfig))
        if data is not UNREADABLE:
            config = CONFIG.check({} if data is None else data, place)
    else:
        for name in _MISNAMED:
            if (folder / name).exists():
                Place(place.found, folder / name).report((), f"rename it to {CONFIG_NAME}.")
    if config:
        _check(config, place)
    refuse(place.found)
    return config or BenchConfig()


def check_regex(pattern: str, place: Place, steps: Steps) -> None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        place.report(
            steps, f"not a regular expression: {error}. Put \\ before a symbol that means itself."
        )
    if "\b" in pattern:
        place.report(steps, "in double quotes, \\b is a backspace. Write \\\\b.")


def _check(config: BenchConfig, place: Place) -> None:
    for index, pattern in enumerate(config.redact):
        check_regex(pattern, place, ("redact", index))
    check_code_actions(config.tools, place)
    declared = config.world_state.entity_types
    for index, name in enumerate(config.world_state.owned_types):
        if declared and name not in declared:
            place.report(
                ("world_state", "owned_types", index),
                f"{name!r} is not in world_state.entity_types. {suggest(name, declared)}",
            )


def _nest_dotted(node: "Node", hint: Any) -> None:
    """Makes `agent.io: x` into `agent: {io: x}`. Names that the user chose keep their dots."""
    if not isinstance(node.value, dict):
        return
    keys = hints.keys_of(hint)
    for dotted in [key for key in node.value if "." in key and key.partition(".")[0] in keys]:
        child = node.value.pop(dotted)
        first, *rest = dotted.split(".")
        for key in reversed(rest):
            child = type(node)({key: child}, child.line)
        node.value = _joined(node.value, {first: child})
    for key, child in node.value.items():
        if (child_hint := hints.inside(hint, key)) is not Any:
            _nest_dotted(child, child_hint)


def _joined(left: dict[str, "Node"], right: dict[str, "Node"]) -> dict[str, "Node"]:
    joined = left | right
    for key in left.keys() & right.keys():
        first, second = left[key], right[key]
        if not (isinstance(first.value, dict) and isinstance(second.value, dict)):
            raise FileMistake(
                f"duplicate key {key!r}, also on line {first.line}. Keep one of them.", second.line
            )
        joined[key] = type(first)(_joined(first.value, second.value), first.line)
    return joined
