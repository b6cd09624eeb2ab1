"""The files of a bench around an agent that has been inspected."""

import io
import json
import keyword
import os
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
from ruamel.yaml import YAML

from plurai_observability.authoring.starting.agents import Agent, Holder, Tool
from plurai_observability.reports.text import counted, one_line
from plurai_observability.simulation.files.config import CONFIG_NAME
from plurai_observability.simulation.setup import HARNESS_FILE

FILES = (HARNESS_FILE, CONFIG_NAME, "scenarios/first.yaml")

_PYTHON_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
    "null": "None",
}
_PLACEHOLDERS = {"int": 0, "float": 0.0, "bool": True, "list": [], "dict": {}}
# A parameter with one of these names would hide it from the skeleton's body.
_NAMES_IN_USE = ("plurai", "placeholder")


def files(agent: Agent, folder: Path) -> dict[str, str]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates") / "existing"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        literal=_literal, yaml=_yaml, line=one_line, parameters=_parameters, held=_held
    )
    roots = agent.target.roots if agent.target else []
    values = {
        "agent": agent,
        "project": _path_from(folder, Path.cwd()),
        "roots": [_path_from(Path.cwd(), Path(root)) for root in roots],
        "mocks": dict(zip(_function_names(agent.tools), agent.tools, strict=True)),
        "tools": {tool.name: _tool_config(tool) for tool in agent.tools},
        "placeholders": {
            f"placeholder:{tool.name}": {
                "_entity_type": "placeholder",
                "result": _placeholder(tool.returns, f"the result of {tool.name}"),
            }
            for tool in agent.tools
        },
        "inputs": {name: _placeholder(kind, "Hello") for name, kind in agent.inputs.items()},
        "context": {n: _placeholder(agent.context[n], "example") for n in agent.required_context},
    }
    return {
        name: environment.get_template(f"{Path(name).name}.jinja").render(values) for name in FILES
    }


def notes(agent: Agent) -> Iterator[str]:
    yield from (one_line(note, 1000) for note in agent.notes)
    if agent.tools:
        names = one_line(", ".join(tool.name for tool in agent.tools), 1000)
        yield (
            f"Mocked {counted(len(agent.tools), 'tool')}: {names}. Each answers with a "
            f"placeholder until you write its mock in {HARNESS_FILE}."
        )
    else:
        yield "No tool was found. A run stops and names each tool that the model asks for."
    yield "Only tools are mocked. The model, and the rest of the agent's code, runs for real."
    if catching := [tool.name for tool in agent.tools if tool.returns_its_errors]:
        yield (
            f"These tools catch their own errors, so each has error_channel: returns in "
            f"{CONFIG_NAME}: {one_line(', '.join(catching), 1000)}."
        )
    for tool in agent.tools:
        if "Command" in (tool.returns or ""):
            yield (
                f"{one_line(tool.name)} steers the graph with a Command. If it does nothing else, "
                f"give it mode: real in {CONFIG_NAME}."
            )
    if agent.is_pipeline:
        yield "The graph's state has no messages, so the bench plays it as a pipeline."
    elif agent.inputs:
        yield (
            f"The graph's state also has {one_line(', '.join(agent.inputs))}. Give any that it "
            "needs at the start in each scenario's agent_context."
        )


def _tool_config(tool: Tool) -> dict[str, Any]:
    if tool.is_served:
        return {"mode": "mock"}
    required = tool.parameters.get("required", ())
    args = {
        name: {
            "type": _type_of(schema),
            **{key: schema[key] for key in ("description", "enum", "default") if key in schema},
            **({} if name in required else {"required": False}),
        }
        for name, given in tool.parameters.get("properties", {}).items()
        for schema in [given if isinstance(given, dict) else {}]
    }
    descriptor = {
        "description": tool.description,
        "original_module": tool.module,
        "original_function": tool.function,
        "args": args,
        "returns": tool.returns and {"type": tool.returns},
    }
    return {
        "mode": "mock",
        **({"error_channel": "returns"} if tool.returns_its_errors else {}),
        "descriptor": {k: v for k, v in descriptor.items() if v},
    }


def _type_of(schema: object) -> str:
    if not isinstance(schema, dict):
        return "any"
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(map(_type_of, options)))
    kinds = schema.get("type", "any")
    return " | ".join(_PYTHON_TYPES.get(k, k) for k in ([kinds] if type(kinds) is str else kinds))


def _placeholder(type_name: str | None, text: str) -> Any:
    outermost = re.split(r"\W", type_name or "")[0].lower()
    # A copy, or YAML would write an alias for each further one.
    return json.loads(json.dumps(_PLACEHOLDERS.get(outermost, text)))


def _function_names(tools: list[Tool]) -> list[str]:
    names: list[str] = []
    for tool in tools:
        name = "mock_" + re.sub(r"\W", "_", tool.name, flags=re.ASCII)
        while name in names:
            name += "_"
        names.append(name)
    return names


def _parameters(tool: Tool) -> str:
    names = tool.parameters.get("properties", {})
    if tool.parameters.get("additionalProperties") or not all(map(_is_plain_name, names)):
        return "**args"
    required = tool.parameters.get("required", ())
    optional = [f"{name}=None" for name in names if name not in required]
    return ", ".join([*(name for name in names if name in required), *optional])


def _is_plain_name(name: str) -> bool:
    """`__arg1` stands for the one text of a tool that has no schema."""
    reserved = keyword.iskeyword(name) or name.startswith("__") or name in _NAMES_IN_USE
    return name.isidentifier() and not reserved


def _held(holder: Holder) -> str:
    entry = "" if holder.key is None else f"[{_literal(holder.key)}]"
    return f"import_module({_literal(holder.module)}).{holder.variable}{entry}"


def _path_from(start: Path, path: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    except ValueError:
        # On another drive.
        return path.resolve().as_posix()


def _literal(value: object) -> str:
    """Python source, in double quotes where that needs no thought."""
    text = repr(value)
    return text if '"' in text or "\\" in text else text.replace("'", '"')


def _yaml(value: object, indent: int = 0) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 100_000
    yaml.dump(value, text)
    return textwrap.indent(text.getvalue(), " " * indent).removesuffix("\n")
