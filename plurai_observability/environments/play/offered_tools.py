"""Names the tools of an episode: the Apps' actions, the Harness's own tools, and `finish`."""

from collections.abc import Mapping, Sequence

from plurai_observability.environments.callables import unused_name
from plurai_observability.environments.frames import (
    ActionDescription,
    DeclaredTool,
    HarnessTool,
    ToolDescription,
    ToolListing,
)

_FINISH_PARAMETERS = {
    "type": "object",
    "properties": {"response": {"type": "string", "description": "Your final answer."}},
}


class OfferedTools:
    """An action always keeps its name and can never be denied. Other tools give way to it."""

    def __init__(
        self,
        actions: Sequence[ActionDescription],
        own_tools: Sequence[DeclaredTool],
        removals: Mapping[str, str],
    ) -> None:
        self.removals = dict(removals)
        self._actions = list(actions)
        self._by_name = {
            name: action
            for key in ("{action}", "{app}.{action}", "{name}")
            for action in actions
            if (name := key.format(**action))
        }
        self.finish = unused_name("finish", self._by_name)
        self.own: dict[str, HarnessTool] = {}
        for tool in own_tools:
            taken = {*self._by_name, *self.own, self.finish}
            wanted = f"harness__{tool['method']}" if tool["method"] in taken else tool["method"]
            name = unused_name(wanted, taken)
            denied = removals.get(tool["capability"] or "")
            self.own[name] = {**tool, "name": name, "denied": denied}
        offered = {*self._by_name, *self.own}
        self.unavailable = {name: why for name, why in removals.items() if name not in offered}
        self.unavailable |= {name: t["denied"] for name, t in self.own.items() if t["denied"]}

    def action(self, name: str) -> ActionDescription | None:
        """Looks an action up in the runner, so that its step is recorded even if the App hangs."""
        action = self._by_name.get(name)
        if action is None or name == action["name"]:
            return action
        # An action's own name stands for it only if no other App has the same.
        return action if sum(name == each["action"] for each in self._actions) < 2 else None

    def listing(self) -> ToolListing:
        return ToolListing(
            actions=self._actions,
            own_tools=list(self.own.values()),
            finish=ToolDescription(
                name=self.finish,
                description="End the episode, when the task is done or cannot be done.",
                parameters=_FINISH_PARAMETERS,
            ),
            unavailable=self.unavailable,
            removals=self.removals,
        )
