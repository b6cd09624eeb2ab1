"""The tools that one Harness is offered in one episode, and those that it is denied."""

from collections.abc import Mapping
from typing import Any

from plurai_observability.environments.naming import unused_name
from plurai_observability.harness.channel import Frame

_FINISH = {
    "description": "End the episode, when the task is done or cannot be done.",
    "parameters": {
        "type": "object",
        "properties": {"response": {"type": "string", "description": "Your final answer."}},
    },
}


class Offer:
    """An action always keeps its name, and can never be denied."""

    def __init__(
        self, actions: list[Frame], own_tools: list[Frame], removals: Mapping[str, str]
    ) -> None:
        self.removals = dict(removals)
        self._actions = actions
        self._by_name = {
            name: action
            for key in ("{action}", "{app}.{action}", "{name}")
            for action in actions
            if (name := key.format(**action))
        }
        self.finish = unused_name("finish", self._by_name)
        self.own: dict[str, Frame] = {}
        for tool in own_tools:
            taken = {*self._by_name, *self.own, self.finish}
            wanted = f"harness__{tool['method']}" if tool["method"] in taken else tool["method"]
            name = unused_name(wanted, taken)
            self.own[name] = tool | {"name": name, "denied": removals.get(tool["capability"])}
        offered = {*self._by_name, *self.own}
        self.unavailable = {name: why for name, why in removals.items() if name not in offered}
        self.unavailable |= {name: t["denied"] for name, t in self.own.items() if t["denied"]}

    def action(self, name: str) -> Frame | None:
        """For a step's record, which must be made even if the App never answers."""
        return self._by_name.get(name)

    def for_harness(self) -> dict[str, Any]:
        return {
            "actions": self._actions,
            "own_tools": list(self.own.values()),
            "finish": {"name": self.finish, **_FINISH},
            "unavailable": self.unavailable,
            "removals": self.removals,
        }
