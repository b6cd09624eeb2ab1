"""What an integration tells `plurai init --from` about an agent's tools."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass
class ListedTool:
    name: str
    """As the model sees it, with any prefix that the framework adds."""
    description: str | None
    parameters: dict[str, Any]
    """The JSON Schema that the model is shown."""
    function: Any = None
    """The tool's real code, where it is a Python function."""


@dataclass
class ToolListing:
    tools: list[ListedTool] = field(default_factory=list)
    """Those that need a mock, which hand-offs and output tools do not."""
    leads_to: list[Any] = field(default_factory=list)
    """Further agents, and functions that may call some. Their tools are listed in turn."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the user."""

    @contextlib.contextmanager
    def asking(self, source: object) -> Iterator[None]:
        """A server that is down, or a toolset that needs a real run, costs only its own tools."""
        try:
            yield
        except Exception as error:
            self.notes.append(
                f"The tools of a {type(source).__name__} could not be listed "
                f"({type(error).__name__}: {error}). A run stops and names each that is called."
            )
