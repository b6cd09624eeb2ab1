"""Chooses the exception that a broken tool raises, since an agent may catch only that class."""

from collections.abc import Collection, Sequence

from plurai_observability.records.trials import DatasetItem
from plurai_observability.search.explore.faults import Fault
from plurai_observability.util.errors import UsageError
from plurai_observability.util.wording import suggest


class ToolExceptions:
    """`named` holds the values of `--raises`. The tools in `returning` fail with a value."""

    def __init__(
        self,
        named: Sequence[str],
        items: Sequence[DatasetItem],
        tools: Collection[str],
        returning: Collection[str],
    ) -> None:
        self._named: dict[str, str] = {}
        for each in sorted(named, key=lambda each: "=" in each):
            tool, _, exception = each.rpartition("=")
            if tool and tool not in tools:
                hint = suggest(tool, tools)
                raise UsageError(f"--raises names {tool!r}, which is no tool of the bench. {hint}")
            if not all(map(str.isidentifier, exception.replace(":", ".", 1).split("."))):
                raise UsageError(f"--raises is {each!r}. Write module:Class, or TOOL=module:Class.")
            chosen = [tool] if tool else [name for name in tools if name not in returning]
            self._named |= dict.fromkeys(chosen, exception)
        faults = (fault for item in items for fault in item.input.get("inject", ()))
        self._in_scenarios = {each["tool"]: each["raises"] for each in faults if each.get("raises")}

    def as_named(self, fault: Fault) -> Fault:
        exception = self._named.get(fault.target)
        return fault.raising(exception) if exception and fault.may_raise else fault

    def as_likely(self, fault: Fault) -> Fault:
        """For an agent that did not catch the mock's own exception."""
        return fault.raising(self._in_scenarios.get(fault.target))
