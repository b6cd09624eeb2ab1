"""An Environment's actions, under the names that the Agent knows them by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from plurai_observability.environments.apps.python import Action, App
from plurai_observability.environments.callables import tool_names
from plurai_observability.environments.checking import choices
from plurai_observability.environments.frames import ActionDescription
from plurai_observability.util.json import to_jsonable


@dataclass
class NamedAction:
    """An App's action, with the tool name that it has in one Environment."""

    name: str
    app: App[Any]
    action: Action

    def __str__(self) -> str:
        return f"The action {self.action.name} of the App {self.app.name!r}"


class ActionTable:
    def __init__(self, actions: Sequence[tuple[App[Any], Action]]) -> None:
        names = tool_names([(app.name, action.name) for app, action in actions])
        self._by_name = {
            name: NamedAction(name, *pair) for name, pair in zip(names, actions, strict=True)
        }

    def find(self, name: str) -> NamedAction:
        """Finds an action by its tool name, its own name or `app.action`. Raises LookupError."""
        if name in self._by_name:
            return self._by_name[name]
        found = [
            tool
            for tool in self._by_name.values()
            if name in (tool.action.name, f"{tool.app.name}.{tool.action.name}")
        ]
        if len(found) == 1:
            return found[0]
        if found:
            names = " or ".join(tool.name for tool in found)
            raise LookupError(f"Several Apps offer {name!r}. Call {names}.")
        raise LookupError(f"There is no action {name!r:.100}. {choices(name[:100], self._by_name)}")

    def describe(self) -> list[ActionDescription]:
        return [
            {
                "name": tool.name,
                "app": tool.app.name,
                "action": tool.action.name,
                "description": to_jsonable(tool.action.description),
                "parameters": to_jsonable(tool.action.parameters),
            }
            for tool in self._by_name.values()
        ]
