"""What a harness has said about its tools."""

from dataclasses import dataclass, field

from plurai_observability.mocks.handlers import Handler, Observer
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
    replaced: dict[str, object] = field(default_factory=dict)
    """The real function of each tool that `apply_mocks` replaced on its module."""

    def default_mode(self, tool: str) -> ToolMode:
        """The mode of a tool for which the harness's code gives none."""
        if tool in self.config.tools:
            return self.config.tools[tool].mode
        return "observe" if tool in self.observers and tool not in self.handlers else "mock"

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
            if not handler.takes_any and handler.input_schema is None:
                # A handler may leave out a parameter for which the real function has a default.
                code = getattr(self.replaced.get(tool), "__code__", None)
                real = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
                own = {name: arg["type"] for name, arg in handler.described_args().items()}
                found[tool] = dict.fromkeys(real, "any") | own
        return found

    def is_mocked(self, tool: str) -> bool:
        if tool in self.routed:
            return self.routed[tool] in ("mock", "model")
        known = tool in self.handlers or tool in self.config.tools
        return known and self.default_mode(tool) in ("mock", "model")


registry = Registry()
"""This process's own, which the decorators fill."""
