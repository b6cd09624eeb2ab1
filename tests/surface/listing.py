"""Lists what a program or a script may rely on, one fact a line.

A name is promised only if the user docs or the specifications in ../shared/seeds show it.
"""

import dataclasses
import inspect
import re
from importlib import import_module

import typer

from plurai_observability import cli
from plurai_observability.bridge.sink.base import BaseSink
from plurai_observability.bridge.sink.hooks import SinkHooks
from plurai_observability.settings.base import SettingsGroup
from plurai_observability.settings.settings import BackendSettings, JudgeSettings, SimulatorSettings
from plurai_observability.simulation.backend import api
from tests.support import REPOSITORY

MODULES = (
    *("plurai", "plurai.orchestrator", "plurai.observability", "plurai.testing"),
    *("plural", "plurai_observability.bridge"),
)
# Other folders call these, so they have no underscore. The manual does not offer them.
INTERNAL = {"Settings": ("private_prefixes", "secrets", "warnings")}
# What docs/writing-a-sink.md offers, and a class's own functions do not show.
OFFERED = {
    "BaseSink": (
        *("linking", "max_request_bytes", "max_request_spans", "max_value_characters"),
        *("read_back", "requires", "settle_seconds", "traces_per_score_call"),
    ),
    "SendError": ("from_exception", "from_status"),
    "SinkConfig": ("identity", "secrets_within", "variable_of", "vendor_variables"),
}


def surface():
    lines = [f"route {api.PREFIX}/{name}" for name in ("health", *api.OPERATIONS.values())]
    lines += _commands("plurai", typer.main.get_command(cli.application(cli.COMMANDS)))
    for group in (SimulatorSettings, JudgeSettings, BackendSettings):
        lines += _settings(group)
    for module in map(import_module, MODULES):
        for name in module.__all__:
            lines += _names(f"{module.__name__}.{name}", getattr(module, name))
    return sorted(set(lines))


def promised(shared):
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md"), *shared.glob("seeds/*")]
    for_users = (page for page in pages if page.stem not in ("architecture", "contributing"))
    shown = {word for page in for_users for word in re.findall(r"\w+", page.read_text("utf-8"))}
    return [line for line in surface() if shown.issuperset(_python_names(line))]


def _python_names(line):
    """Commands, routes and settings have none, and are always promised."""
    kind, _, fact = line.partition(" ")
    return re.findall(r"\w+", fact.partition(":")[0]) if kind in ("name", "parameter") else []


def _commands(path, command):
    yield f"command {path}"
    for parameter in command.params:
        yield from (f"command {path} {flag}" for flag in parameter.opts if flag.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", inner)


def _settings(group):
    return [f"setting {group.variable(field)}" for field in group.model_fields]


def _names(path, value):
    yield f"name {path}"
    for name in OFFERED.get(path.rpartition(".")[2], ()):
        yield from _names(f"{path}.{name}", getattr(value, name))
    if inspect.isroutine(value):
        yield from _parameters(path, value)
    elif inspect.isclass(value) and issubclass(value, SettingsGroup):
        yield from _settings(value) if hasattr(value, "prefix") else ()
    elif inspect.isclass(value) and BaseSink not in value.__mro__[1:]:
        if dataclasses.is_dataclass(value):
            fields = (field.name for field in dataclasses.fields(value))
            yield from (f"name {path}.{name}" for name in fields if _is_public(value, name))
        hooks = vars(SinkHooks) if value is BaseSink else {}
        for name, member in {**hooks, **vars(value)}.items():
            if name == "__init__" and inspect.isfunction(member):
                if not dataclasses.is_dataclass(value):
                    yield from _parameters(path, member)
            elif inspect.isfunction(member) or isinstance(member, property):
                yield from _names(f"{path}.{name}", member) if _is_public(value, name) else ()


def _is_public(owner, name):
    return not name.startswith("_") and name not in INTERNAL.get(owner.__name__, ())


def _parameters(path, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
            optional = ", optional" * (parameter.default is not parameter.empty)
            yield f"parameter {path}({parameter.name}): {place}{optional}"


if __name__ == "__main__":
    print("\n".join(promised(REPOSITORY.parent / "shared")))
