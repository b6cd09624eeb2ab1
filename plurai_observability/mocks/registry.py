"""What a harness has said about its tools."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from plurai_observability.mocks.handlers import Handler, Observer
from plurai_observability.mocks.integration import owner_of
from plurai_observability.records.config import BenchConfig, ErrorChannel, ToolDescriptor, ToolMode


@dataclass
class Registry:
    config: BenchConfig = field(default_factory=BenchConfig)
    handlers: dict[str, Handler] = field(default_factory=dict)
    observers: dict[str, Observer] = field(default_factory=dict)
    descriptors: dict[str, ToolDescriptor] = field(default_factory=dict)
    routed: dict[str, ToolMode] = field(default_factory=dict)
    """The mode of each tool that was given to `mock_wrap`, `apply_mocks` or `MockToolNode`."""
    unreached: set[str] = field(default_factory=set)
    """Names that `apply_mocks` was given and did not find."""
    restores_history: bool = False
    """The harness has adapted an agent, which restores a `resume_seed` by itself."""
    real_tools: dict[str, Any] = field(default_factory=dict)
    """The agent's own function or tool object, where it has been found."""

    def default_mode(self, tool: str) -> ToolMode:
        """The mode of a tool for which the harness's code gives none."""
        if tool in self.config.tools:
            return self.config.tools[tool].mode
        return "observe" if tool in self.observers and tool not in self.handlers else "mock"

    def mode_of(self, tool: str) -> ToolMode:
        return self.routed.get(tool) or self.default_mode(tool)

    def error_channel(self, tool: str) -> ErrorChannel:
        return self.config.tools[tool].error_channel if tool in self.config.tools else "raises"

    def descriptor(self, tool: str) -> ToolDescriptor | None:
        """The config's, or else the one given with the tool's handler."""
        configured = self.config.tools.get(tool)
        return (configured and configured.descriptor) or self.descriptors.get(tool)

    def model_tools(self) -> list[str]:
        modes = {name: tool.mode for name, tool in self.config.tools.items()} | self.routed
        return [name for name, mode in modes.items() if mode == "model"]

    def known_tools(self) -> set[str]:
        return {*self.config.tools, *self.handlers, *self.observers, *self.routed}

    def parameters(self) -> dict[str, dict[str, str]]:
        """The type of each parameter, for the mocked tools that can take no others."""
        found = {}
        for tool, handler in self.handlers.items():
            # A handler may leave out any parameter of the real tool.
            real = _parameter_names(self.real_tools[tool]) if tool in self.real_tools else ()
            if real is not None and not handler.takes_any and handler.input_schema is None:
                own = {name: arg["type"] for name, arg in handler.described_args().items()}
                found[tool] = dict.fromkeys(real, "any") | own
        return found

    def is_mocked(self, tool: str) -> bool:
        if tool in self.routed:
            return self.routed[tool] in ("mock", "model")
        known = tool in self.handlers or tool in self.config.tools
        return known and self.default_mode(tool) in ("mock", "model")


def _parameter_names(tool: Any) -> Collection[str] | None:
    """None for a tool that takes any, or whose parameters cannot be read."""
    if owner := owner_of(tool):
        return owner[0].argument_names(tool)
    try:
        parameters = inspect.signature(tool).parameters
    except (TypeError, ValueError):
        return None
    is_open = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return None if is_open else parameters.keys() - {"self", "cls"}


registry = Registry()
"""This process's own, which the decorators fill."""
